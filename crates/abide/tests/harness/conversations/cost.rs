//! What a turn costs the harness.

use std::sync::Arc;

use abide::{
    Input,
    message::{Block, Reply, Stop},
    models::{Model, ModelError, ModelRequest, Models, Piece, Usage},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;

use super::support::*;

#[tokio::test(start_paused = true)]
async fn an_input_answered_after_two_parallel_calls_takes_four_flushes() {
    let turn = || [call().and_call("work", json!({})), "ok".into()];
    let (process, chat) = Stage::replying(turn().into_iter().chain(turn())).start().await;
    for _ in 0..2 {
        let before = process.faults.counts().writes;
        assert_eq!(ask(&chat, "a").await, "ok");
        process.harness.quiet().await.unwrap();
        assert_eq!(process.faults.counts().writes - before, 4);
    }
}

/// Notes where each request's messages lie, without keeping them alive as a scripted model does.
#[derive(Clone, Default)]
struct Addresses(Arc<Mutex<Vec<usize>>>);

#[async_trait]
impl Model for Addresses {
    async fn respond(
        &self,
        request: &ModelRequest,
        _: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Reply, ModelError> {
        let mut addresses = self.0.lock();
        addresses.push(Arc::as_ptr(&request.messages).addr());
        assert_eq!(request.images.len(), addresses.len().div_ceil(2));
        let (block, stop) = match request.follows_tools() {
            true => (Block::Text("ok".into()), Stop::End),
            false => {
                let call = abide::message::ToolCall { id: String::new(), name: "work".into(), arguments: "{}".into() };
                (Block::Call(call), Stop::ToolUse)
            }
        };
        let usage = Usage { input: 1, ..Usage::default() };
        Ok(Reply { model: request.model.clone(), api: String::new(), blocks: vec![block], stop, usage })
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_neither_copies_the_context_nor_reads_more_as_the_conversation_grows() {
    let (stage, addresses) = (Stage::new(), Addresses::default());
    stage.tools.open();
    let models = Models::new().with("scripted", addresses.clone());
    let (process, chat) = stage.start_with(|builder| builder.models(models)).await;
    let mut records = Vec::new();
    for turn in 0..200u8 {
        let before = process.faults.counts().records;
        let image = super::strict::png(1, 1, turn);
        chat.ask(Input::text("look").image(image)).await.unwrap();
        records.push(process.faults.counts().records - before);
    }
    assert!(records[100..].iter().max() <= records[..20].iter().max(), "{records:?}");
    let addresses = addresses.0.lock();
    assert!(addresses.iter().all(|address| *address == addresses[0]));
}

#[tokio::test(start_paused = true)]
async fn a_restart_reads_the_active_context_and_not_the_history_before_it() {
    let mut records = Vec::new();
    for turns in [2, 60] {
        let stage = Stage::new();
        let (process, chat) = stage.start().await;
        for _ in 0..turns {
            ask(&chat, "old").await;
        }
        put(&chat, abide::Write::reset()).await;
        process.kill().await;
        let (process, chat) = stage.start().await;
        ask(&chat, "new").await;
        records.push(process.faults.counts().records);
    }
    assert_eq!(records[0], records[1]);
}
