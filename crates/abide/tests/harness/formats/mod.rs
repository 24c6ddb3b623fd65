//! What the agent has stored must open in every later version: its entries, settings, queued items and checkpoints.
//!
//! `agent-1.jsonl` was written by the first format's code, which was then killed. Never edit it. It has a conversation
//! `history` with one entry of each kind, and one conversation for each way in which work can be unfinished.

use std::time::Duration;

use abide::{
    Decision, EntryRange, Extension, Harness, Tool,
    message::{CallError, Content},
    models::Thinking,
    storage::Jsonl,
    testing::{ManualClock, ScriptedModel},
    tools::extensions,
};

use crate::world::transcript;

async fn open(dir: &tempfile::TempDir, clock: &ManualClock) -> Harness {
    std::fs::write(dir.path().join("log.jsonl"), include_str!("agent-1.jsonl")).unwrap();
    let tool = Tool::new("act", "Acts", |_: serde_json::Value, _| async { Ok("acted") });
    Harness::builder(Jsonl::open(dir.path()).await.unwrap())
        .scripted(ScriptedModel::new(|request| format!("after {}", request.last_text().lines().next().unwrap())))
        .clock(clock.clone())
        .install(Extension::new("test").tool(tool))
        .install(extensions::subagent())
        .open()
        .await
        .unwrap()
}

#[tokio::test]
async fn the_first_formats_history_reads_whole() {
    let dir = tempfile::tempdir().unwrap();
    let harness = open(&dir, &ManualClock::default()).await;
    let chat = harness.find("history").await.unwrap();

    let entries = chat.entries(EntryRange::ALL).await.unwrap();
    let kinds: Vec<_> = entries.iter().map(|entry| entry.kind.as_str()).collect();
    assert_eq!(kinds.join(" "), "user system assistant approval tool_result assistant note compaction reset");
    assert_eq!((entries[0].text().as_str(), entries[0].author.as_deref()), ("ask", Some("member")));
    assert_eq!(entries[2].reply().unwrap().calls().next().unwrap().arguments, r#"{"how":"ask"}"#);
    assert_eq!(entries[3].data["outcome"], "denied");
    let refused = entries[4].result().unwrap();
    assert_eq!(refused.error, Some(CallError::Blocked));
    assert_eq!(refused.content, [Content::Text("The call was refused by operator.".into())]);
    assert_eq!((entries[6].edits[0].target, entries[7].head), (entries[0].id, Some(entries[5].id)));

    let settings = chat.settings().await.unwrap();
    assert_eq!((settings.thinking, settings.instructions.as_deref()), (Some(Thinking::Low), Some("Be brief.")));
    assert_eq!(settings.budget, abide::Budget::tokens(1_000_000));
    assert_eq!(chat.usage().await.unwrap().total().input, 20);
    let repeat = abide::Input::text("ask").request_id("first");
    assert_eq!(chat.ask(repeat).await.unwrap().id, entries[5].id);
}

#[tokio::test]
async fn the_first_formats_unfinished_work_finishes() {
    let (dir, clock) = (tempfile::tempdir().unwrap(), ManualClock::default());
    let harness = open(&dir, &clock).await;
    let approval = harness.find("approval").await.unwrap().approvals().await.unwrap().remove(0);
    harness.decide(approval.id, Decision::approve("operator")).await.unwrap();
    clock.advance(Duration::from_mins(5));
    harness.resume();
    harness.quiet().await.unwrap();

    for (name, last) in [
        ("approval", "assistant: after acted"),
        ("executing", "assistant: after so far"),
        ("streaming", "assistant: after queued"),
        ("retrying", "assistant: after fail"),
        ("subagent", "assistant: after after stream"),
    ] {
        assert_eq!(transcript(&harness.find(name).await.unwrap()).await.last().unwrap(), last, "{name}");
    }
    assert!(transcript(&harness.find("streaming").await.unwrap()).await.contains(&"assistant: half".into()));
}
