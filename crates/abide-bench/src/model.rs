//! The model and tool of a run: a 100-byte input, two calls of an unsafe tool, two 200-byte results and a 400-byte
//! answer.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide::{
    Tool,
    message::{Block, Content, Message, Reply, Stop, ToolCall},
    models::{Model, ModelError, ModelLimits, ModelRequest, Piece, Usage},
};
use async_trait::async_trait;

pub(crate) const STREAMED_PIECES: usize = 250;

pub(crate) fn input() -> String {
    "u".repeat(100)
}

pub(crate) fn arguments() -> String {
    format!(r#"{{"key":"{}"}}"#, "k".repeat(20))
}

pub(crate) fn tool_result() -> String {
    "t".repeat(200)
}

pub(crate) fn answer() -> String {
    "a".repeat(400)
}

/// What really happened, to be checked against what a workload asked for.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) call_ids: AtomicUsize,
    executions: AtomicUsize,
    pub(crate) summaries: AtomicUsize,
}

impl Counts {
    pub(crate) fn executions(&self) -> usize {
        self.executions.load(Ordering::Relaxed)
    }
}

pub(crate) fn lookup(counts: Arc<Counts>) -> Tool {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Lookup {
        key: String,
    }
    Tool::new("lookup", "Look up a key", |args: Lookup, _| async move {
        anyhow::ensure!(args.key.len() == 20, "the arguments were changed on the way");
        counts.executions.fetch_add(1, Ordering::Relaxed);
        Ok(tool_result())
    })
}

/// A model that costs nothing, so that the harness alone is measured.
pub(crate) struct Instant {
    pub(crate) counts: Arc<Counts>,
    pub(crate) streams: bool,
    /// With a window, it reports the context's real size and writes summaries.
    pub(crate) window: Option<u64>,
    pub(crate) sizes: Sizes,
}

#[async_trait]
impl Model for Instant {
    fn limits(&self, _: &str) -> ModelLimits {
        ModelLimits { context_window: self.window.unwrap_or(1_000_000_000), max_output: 4096 }
    }

    async fn respond(
        &self,
        request: &ModelRequest,
        stream: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Reply, ModelError> {
        let call = || {
            let id = format!("call_{}", self.counts.call_ids.fetch_add(1, Ordering::Relaxed));
            Block::Call(ToolCall { id, name: "lookup".into(), arguments: arguments() })
        };
        let is_summary = request.prompt.tools.is_empty();
        let (blocks, stop) = if self.streams {
            for _ in 0..STREAMED_PIECES {
                tokio::time::sleep(Duration::from_millis(20)).await;
                stream(Piece::Text("word"));
            }
            (vec![Block::Text("word".repeat(STREAMED_PIECES))], Stop::End)
        } else if is_summary {
            self.counts.summaries.fetch_add(1, Ordering::Relaxed);
            (vec![Block::Text("s".repeat(2000))], Stop::End)
        } else if request.follows_tools() {
            (vec![Block::Text(answer())], Stop::End)
        } else {
            (vec![call(), call()], Stop::ToolUse)
        };
        let input = match self.window {
            None => 100,
            Some(_) if is_summary => tokens(request.messages.iter().map(bytes).sum()),
            Some(_) => tokens(self.sizes.of(request)),
        };
        let usage = Usage { input, output: 100, ..Usage::default() };
        Ok(Reply { model: request.model.clone(), api: "bench".into(), blocks, stop, usage })
    }
}

fn tokens(bytes: usize) -> u64 {
    (bytes as u64 * 2).div_ceil(7)
}

fn bytes(message: &Message) -> usize {
    let content = |content: &[Content]| {
        content.iter().map(|part| if let Content::Text(text) = part { text.len() } else { 0 }).sum()
    };
    match message {
        Message::User(parts) => content(parts),
        Message::ToolResult(result) => content(&result.content),
        Message::Assistant(reply) => reply.text().len() + reply.calls().map(|call| call.arguments.len()).sum::<usize>(),
        Message::System(_) => 0,
    }
}

/// For each conversation, how many messages its last request had and their bytes. Requests only grow between
/// compactions, so the model adds up just the new messages and stays free.
#[derive(Default)]
pub(crate) struct Sizes(Mutex<HashMap<String, (usize, usize)>>);

impl Sizes {
    fn of(&self, request: &ModelRequest) -> usize {
        let mut sizes = self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let (counted, total) = sizes.entry(request.cache_key.clone()).or_default();
        if *counted >= request.messages.len() {
            *counted = 0;
            *total = 0;
        }
        *total += request.messages[*counted..].iter().map(bytes).sum::<usize>();
        *counted = request.messages.len();
        *total
    }
}
