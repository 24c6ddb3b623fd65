//! A tool that hands a review to a subagent, which can only read and runs on a cheaper model.

use abide::{
    Call, Extension, Harness, Input, Result, Tool,
    models::{ModelId, Models},
    storage::Memory,
    testing::{Script, ScriptedModel},
    tools::{InMemory, extensions},
};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Review {
    /// The file to review.
    path: String,
}

async fn review(args: Review, call: Call) -> Result<String> {
    let cheap: ModelId = "cheap/small".parse()?;
    let reviewer = call
        .subagent("reviewer", |settings| {
            settings.model = Some(cheap.clone());
            settings.tools = Some(vec!["read".into()]);
            settings.instructions = Some("Review code. Change nothing.".into());
        })
        .await?;
    // After a crash, the key finds the same subagent and the request id the same run.
    Ok(reviewer.ask(Input::text(args.path).request_id("review")).await?.text)
}

#[tokio::main]
async fn main() -> Result<()> {
    let author = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("review", json!({ "path": "/app/main.rs" })),
        true => Script::text(format!("The reviewer says: {}", request.last_text())),
    });
    let reviewer = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("read", json!({ "path": request.last_text() })),
        true => Script::text(format!("`{}` can panic.", request.last_text())),
    });
    let harness = Harness::builder(Memory::new())
        .models(Models::new().with("cheap", reviewer.clone()))
        .scripted(author)
        .environments(InMemory::new().with_file("/app/main.rs", "port.unwrap()"))
        .install(extensions::files())
        .install(Extension::new("review").tool(Tool::new("review", "Get a second opinion", review).replay_safe()))
        .open()
        .await?;

    let answer = harness.conversation("chat").await?.ask("Have main.rs reviewed.").await?;
    println!("{}", answer.text);
    assert_eq!(answer.text, "The reviewer says: `port.unwrap()` can panic.");
    let offered: Vec<_> = reviewer.requests()[0].prompt.tools.iter().map(|tool| tool.name.clone()).collect();
    assert_eq!(offered, ["read"]);
    Ok(harness.close().await?)
}
