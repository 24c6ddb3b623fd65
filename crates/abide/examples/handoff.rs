//! The agent hands its work over to an empty context, and then searches its history for a detail that it left out.

use abide::{
    Harness, Result,
    storage::Memory,
    testing::{Script, ScriptedModel},
    tools::extensions,
};
use serde_json::json;

#[tokio::main]
async fn main() -> Result<()> {
    let model = ScriptedModel::new(|request| match request.last_text() {
        text if text.starts_with("The door code") => Script::text("Noted."),
        text if text.starts_with("Wrap up") => {
            Script::call("handoff", json!({ "note": "Tell the user how to get in." }))
        }
        text if text.ends_with("how to get in.") => Script::call("search_history", json!({ "query": "door code" })),
        found => Script::text(format!("I looked it up. {found}")),
    });
    let harness = Harness::builder(Memory::new())
        .scripted(model.clone())
        .install(extensions::handoff())
        .install(extensions::search_history())
        .open()
        .await?;

    let chat = harness.conversation("chat").await?;
    chat.ask("The door code is 4711.").await?;
    let answer = chat.ask("Wrap up, and tell me what I need.").await?;
    println!("{}", answer.text);

    let after_handoff = &model.requests()[2];
    assert!(after_handoff.messages.iter().all(|message| !message.text().contains("4711")));
    assert!(answer.text.ends_with("The door code is 4711."));
    Ok(harness.close().await?)
}
