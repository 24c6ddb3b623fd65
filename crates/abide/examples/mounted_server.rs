//! An application mounts the API and the inspector beside its own routes, and lets a customer into one conversation.

use abide::{
    Harness, Result,
    server::{
        Server, Tokens, generate_secret,
        wire::{NewToken, Role, Submission},
    },
    storage::Memory,
    testing::{Script, ScriptedModel},
};
use axum::{Router, routing::get};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    let model = ScriptedModel::new(|_| Script::text("It ships tomorrow."));
    let harness = Harness::builder(Memory::new()).scripted(model).open().await?;
    harness.resume();

    let server = Server::builder(harness.clone()).operator_token(&generate_secret()?).build();
    let app = Router::new().route("/", get("The shop")).nest_service("/agent", server.router());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let agent = format!("http://{}/agent", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());

    harness.conversation("order-17").await?;
    let new = NewToken { name: "customer".into(), role: Role::Member, conversations: Some(vec!["order-17".into()]) };
    let token = Tokens::new(&harness).add(&new).await?.token;
    println!("The customer's link is {agent}/#token={token}");

    // What the customer's own program would do.
    #[expect(deprecated, reason = "reqwest needs a provider, though nothing here uses TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let http = reqwest::Client::builder().no_proxy().build()?;
    let submissions = format!("{agent}/v1/conversations/order-17/submissions");
    let question = http.post(&submissions).bearer_auth(&token).json(&json!({ "text": "Where is my order?" }));
    let receipt: Submission = question.send().await?.json().await?;
    let wait = http.get(format!("{submissions}/{}?wait=30", receipt.id)).bearer_auth(&token);
    let receipt: Submission = wait.send().await?.json().await?;
    assert_eq!(receipt.author.as_deref(), Some("customer"));
    assert_eq!(receipt.answer.map(|answer| answer.text).as_deref(), Some("It ships tomorrow."));

    // Open watches never end by themselves, so this comes before an application's own graceful shutdown.
    server.stop();
    Ok(harness.close().await?)
}
