//! The flat stream of events.

use std::time::Duration;

use abide::{
    Decision, Write,
    hooks::{BeforeTool, Trigger},
    models::{ModelError, ModelErrorKind},
    testing::{Latch, Script, ScriptedModel},
    view::{Event, Events},
};
use serde_json::json;
use tokio::time::timeout;

use super::support::*;
use crate::world::World;

/// The events until no more come, with runs of text joined. Most of its waits are cancelled.
async fn told(events: &mut Events) -> Vec<String> {
    let mut told: Vec<String> = Vec::new();
    for _ in 0..1000 {
        let Ok(event) = timeout(Duration::from_millis(2), events.next()).await else { continue };
        let event = serde_json::from_str(&serde_json::to_string(&event.unwrap()).unwrap()).unwrap();
        match (event, told.last_mut()) {
            (Event::Text { text }, Some(last)) if last.starts_with("text ") => last.push_str(&text),
            (event, _) => told.push(match event {
                Event::Text { text } => format!("text {text}"),
                Event::Thinking { text } => format!("thinking {text}"),
                Event::Entry { entry } => entry.kind,
                Event::Call { call } => format!("call {}", call.tool),
                Event::Output { text, .. } => format!("output {text}"),
                Event::Approval { approval } => format!("approval {}", approval.tool),
                Event::Retry { .. } => "retry".into(),
                Event::Unanswered { reason } => format!("unanswered {}", reason.code),
                other => format!("{other:?}"),
            }),
        }
    }
    told
}

#[tokio::test(start_paused = true)]
async fn a_run_is_told_in_order_with_each_piece_of_text_once() {
    let (world, latch, pause) = (World::new(), Latch::new(), Duration::from_millis(150));
    let model = ScriptedModel::replies([
        Script::text("Hm").and_pause(pause).and_fail(ModelError::new(ModelErrorKind::Transient, "overloaded")),
        Script::default()
            .and_thinking("why")
            .and_text("我")
            .and_pause(pause)
            .and_text("看看")
            .and_call("slow", json!({})),
        "done".into(),
    ]);
    let tools = kit([slow(&Log::default(), &latch)]).before_tool(|_, _| async { Ok(BeforeTool::Ask("sure?".into())) });
    let (process, chat) = start(&world, &model, [tools]).await;
    process.faults.delay(Duration::from_millis(1));
    let mut events = chat.events().await.unwrap();
    chat.submit("go").await.unwrap();
    assert_eq!(told(&mut events).await, ["user", "system", "text Hm", "assistant", "retry"]);
    world.clock.advance(Duration::from_secs(5));
    assert_eq!(told(&mut events).await, ["thinking why", "text 我看看", "assistant", "call slow", "approval slow"]);
    process.harness.decide(chat.approvals().await.unwrap()[0].id, Decision::approve("ada")).await.unwrap();
    assert_eq!(told(&mut events).await, ["approval", "output working\n"]);
    latch.open();
    assert_eq!(told(&mut events).await, ["tool_result", "text done", "assistant"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_listener_first_hears_what_is_in_progress() {
    let (reply, tool) = (Latch::new(), Latch::new());
    let model = calling(calls(["slow"]).and_text("so far").and_wait(&reply));
    let (_process, chat) = start(&World::new(), &model, [kit([slow(&Log::default(), &tool)])]).await;
    chat.submit("go").await.unwrap();
    reply.reached(1).await;
    assert_eq!(told(&mut chat.events().await.unwrap()).await, ["text so far"]);
    reply.open();
    tool.reached(1).await;
    assert_eq!(told(&mut chat.events().await.unwrap()).await, ["call slow", "output working\n"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_told_even_if_the_last_was_just_the_same() {
    let model = ScriptedModel::new(|_| Script::error(ModelErrorKind::Quota, "no credit"));
    let (_process, chat) = start(&World::new(), &model, []).await;
    chat.ask("before").await.unwrap_err();
    let mut events = chat.events().await.unwrap();
    for _ in 0..2 {
        chat.ask("go").await.unwrap_err();
        assert_eq!(told(&mut events).await, ["user", "assistant", "unanswered model_error"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_compaction_shows_while_it_runs_and_its_failed_hook_is_only_reported() {
    let (world, latch) = (World::new(), Latch::new());
    let model = ScriptedModel::replies([Script::text("summary").and_wait(&latch)]);
    let extension = kit([]).before_compaction(|_, _| async { anyhow::bail!("broken") });
    let (_process, chat) = start(&world, &model, [extension]).await;
    for _ in 0..4 {
        chat.write(Write::note("word ".repeat(10_000))).await.unwrap();
    }
    let mut events = chat.events().await.unwrap();
    let (compacted, ()) = tokio::join!(chat.compact(None), async {
        assert!(matches!(soon(events.next()).await, Ok(Event::Compaction { trigger: Trigger::Manual, .. })));
        assert_eq!(chat.view().await.unwrap().status.compactions.len(), 1);
        latch.open();
    });
    compacted.unwrap();
    assert_eq!(told(&mut events).await, ["compaction"]);
    assert_eq!((chat.view().await.unwrap().entries.len(), world.reports().len()), (5, 1));
}
