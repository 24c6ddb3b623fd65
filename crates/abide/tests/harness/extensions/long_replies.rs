//! A reply with more calls than its checkpoint holds.

use abide::{
    ToolOutput,
    message::CallError,
    testing::{Latch, Script},
};
use serde_json::json;

use super::support::*;
use crate::world::World;

const CALLS: usize = 400;

/// Numbered calls of `echo`, except that these positions call another tool.
fn reply(others: &[(usize, &str)]) -> Script {
    let tool = |at| others.iter().find(|(place, _)| *place == at).map_or("echo", |(_, tool)| tool);
    (0..CALLS).fold(Script::default(), |reply, at| reply.and_call(tool(at), json!({ "n": at })))
}

#[tokio::test(start_paused = true)]
async fn each_call_runs_once_and_in_order_across_a_kill() {
    let (world, log, latch) = (World::new(), Log::default(), Latch::new());
    let model = calling(reply(&[(150, "slow"), (300, "absent")]));
    let tools = || [kit([echo(&log).sequential(), slow(&log, &latch)])];
    let (process, chat) = start(&world, &model, tools()).await;
    chat.submit("go").await.unwrap();
    latch.reached(1).await;
    process.kill().await;

    let (_process, chat) = start(&world, &model, tools()).await;
    soon(chat.idle()).await.unwrap();
    let made = (0..CALLS).filter(|at| *at != 300).map(|at| json!({ "n": at }).to_string());
    assert_eq!(log.all(), Vec::from_iter(made));
    let failed = errors(&results(&chat).await).into_iter().enumerate().filter_map(|(at, error)| Some((at, error?)));
    assert_eq!(Vec::from_iter(failed), [(150, CallError::Interrupted), (300, CallError::ToolUnavailable)]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_gives_a_result_to_every_call_that_never_started() {
    let (log, latch) = (Log::default(), Latch::new());
    let tools = [kit([echo(&log).sequential(), slow(&log, &latch)])];
    let (_process, chat) = start(&World::new(), &calling(reply(&[(100, "slow")])), tools).await;
    chat.submit("go").await.unwrap();
    latch.reached(1).await;
    chat.abort().await.unwrap();
    assert_eq!(errors(&results(&chat).await)[101..], [Some(CallError::Aborted); CALLS - 101]);
}

#[tokio::test(start_paused = true)]
async fn what_an_early_call_asks_for_counts_at_the_end() {
    let stop = || returning("echo", ToolOutput::text("Stop.").terminate());
    let (_process, chat) = start(&World::new(), &calling(reply(&[])), [kit([stop()])]).await;
    assert_eq!(chat.ask("go").await.unwrap().text, "Stop.");

    let hand_off = |name| returning(name, ToolOutput::text("").handoff(format!("note of {name}")));
    let model = calling(reply(&[(1, "first"), (2, "second")]));
    let (_process, chat) = start(&World::new(), &model, [kit([stop(), hand_off("first"), hand_off("second")])]).await;
    chat.submit("go").await.unwrap();
    model.wait_for_requests(2).await;
    assert_has(model.requests()[1].last_text(), "note of second");
}
