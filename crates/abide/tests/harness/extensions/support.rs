//! Small tools and models that many tests share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide::{
    Conversation, EntryRange, Extension, Tool, ToolOutput, Watch,
    message::{CallError, ToolResult},
    testing::{Latch, Script, ScriptedModel},
    view::View,
};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::world::{Process, World};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Nothing {}

/// What has happened, in order, in any process.
#[derive(Clone, Default)]
pub(super) struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub(super) fn push(&self, event: impl ToString) {
        self.0.lock().push(event.to_string());
    }

    pub(super) fn all(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

/// The tool `echo`, which logs its arguments and returns them.
pub(super) fn echo(log: &Log) -> Tool {
    let log = log.clone();
    Tool::new("echo", "", |arguments: Value, _| async move {
        log.push(&arguments);
        Ok(arguments.to_string())
    })
}

/// The tool `slow`, which logs its arguments, streams a line and waits at the latch.
pub(super) fn slow(log: &Log, latch: &Latch) -> Tool {
    let (log, latch) = (log.clone(), latch.clone());
    Tool::new("slow", "", |arguments: Value, call: abide::Call| async move {
        log.push(arguments);
        call.write("working\n");
        latch.pass().await;
        Ok(())
    })
}

pub(super) fn returning(name: &str, output: ToolOutput) -> Tool {
    Tool::new(name, "", |_: Nothing, _| async move { Ok(output) })
}

pub(super) fn kit(tools: impl IntoIterator<Item = Tool>) -> Extension {
    tools.into_iter().fold(Extension::new("kit"), Extension::tool)
}

/// A reply that calls these tools without arguments.
pub(super) fn calls<'a>(tools: impl IntoIterator<Item = &'a str>) -> Script {
    tools.into_iter().fold(Script::default(), |script, tool| script.and_call(tool, json!({})))
}

/// A model that makes one round of calls for each input, and then says `done`.
pub(super) fn calling(round: Script) -> ScriptedModel {
    ScriptedModel::new(move |request| if request.follows_tools() { "done".into() } else { round.clone() })
}

/// A model that calls this tool for ever, each time with a new number.
pub(super) fn counting(tool: &'static str) -> ScriptedModel {
    let count = AtomicUsize::new(0);
    ScriptedModel::new(move |_| Script::call(tool, json!({ "n": count.fetch_add(1, Ordering::Relaxed) })))
}

pub(super) async fn start(
    world: &World,
    model: &ScriptedModel,
    extensions: impl IntoIterator<Item = Extension>,
) -> (Process, Conversation) {
    let process =
        world.start(model, |builder| extensions.into_iter().fold(builder, abide::HarnessBuilder::install)).await;
    let chat = process.chat().await;
    (process, chat)
}

/// The results of one round, after which the run must go on to its answer.
pub(super) async fn round(round: Script, extensions: impl IntoIterator<Item = Extension>) -> Vec<ToolResult> {
    let (_process, chat) = start(&World::new(), &calling(round), extensions).await;
    assert_eq!(chat.ask("go").await.unwrap().text, "done");
    results(&chat).await
}

/// The stored results, in the order of their calls. Every call must have exactly one.
pub(super) async fn results(chat: &Conversation) -> Vec<ToolResult> {
    let entries = chat.entries(EntryRange::ALL).await.unwrap();
    let calls = entries.iter().filter_map(|entry| entry.reply()).flat_map(|reply| reply.calls());
    let results = calls.map(|call| {
        let mut own = entries.iter().filter_map(|entry| entry.result()).filter(|result| result.call == call.id);
        let result = own.next().unwrap_or_else(|| panic!("a call of {} has no result", call.name));
        assert!(own.next().is_none(), "a call of {} has two results", call.name);
        result.clone()
    });
    results.collect()
}

pub(super) fn errors(results: &[ToolResult]) -> Vec<Option<CallError>> {
    results.iter().map(|result| result.error).collect()
}

pub(super) fn texts(results: &[ToolResult]) -> Vec<String> {
    results.iter().map(ToolResult::text).collect()
}

/// Fails a wait that would never end. Tokio's clock is paused, so this costs no time.
pub(super) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it never happened")
}

/// The first view that meets the condition.
pub(super) async fn until(chat: &Conversation, condition: impl Fn(&View) -> bool + Send) -> View {
    soon(chat.watch().until(condition)).await.unwrap()
}

/// Moves Tokio's clock past the second within which streamed output is stored.
pub(super) async fn let_output_be_stored() {
    tokio::time::sleep(Duration::from_secs(1)).await;
}

#[track_caller]
pub(super) fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in {:?}", text.as_ref());
}
