//! A model and tools that do what an input says, and short ways to look at the result.

use std::time::Duration;

use abide::{
    Conversation, EntryId, EntryRange, Error, Extension, HarnessBuilder, Submission, Tool, Write,
    message::{Block, Content, Message, Reply, Stop, ToolCall, ToolResult},
    models::{ModelRequest, Usage},
    record::SubmissionState,
    storage::{Fate, Faults},
    testing::{Latch, Script, ScriptedModel},
    view::Retry,
};
use serde_json::{Value, json};

use crate::world::{Process, World};

/// A tenth of the window that the default limits are meant for. Turns wait above 11,162 tokens, background
/// compactions start above 7,886, and 2,000 are kept.
pub(super) const SMALL_WINDOW: u64 = 12_800;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct NoArguments {}

/// A world with a model that echoes, except that `hold…` waits for `replies` and `call…` calls the tool `work`,
/// which waits for `tools`. Summaries wait for `summaries`.
pub(super) struct Stage {
    pub(super) world: World,
    pub(super) model: ScriptedModel,
    pub(super) replies: Latch,
    pub(super) tools: Latch,
    pub(super) summaries: Latch,
}

impl Stage {
    pub(super) fn new() -> Self {
        Self::summarizing(|| Script::text("gist"))
    }

    pub(super) fn summarizing(summary: impl Fn() -> Script + Send + Sync + 'static) -> Self {
        let [replies, tools, summaries] = [Latch::new(), Latch::new(), Latch::new()];
        let (held, held_summary) = (replies.clone(), summaries.clone());
        let model = ScriptedModel::new(move |request| match short(&request.last_text()) {
            _ if asks_for_summary(request) => summary().and_wait(&held_summary),
            text if text.starts_with("hold") => Script::text(format!("re {text}")).and_wait(&held),
            text if text.starts_with("call") => call(),
            text => Script::text(format!("re {text}")),
        });
        Self { world: World::new(), model: model.context_window(SMALL_WINDOW), replies, tools, summaries }
    }

    /// With these replies instead, and a tool that does not wait.
    pub(super) fn replying(replies: impl IntoIterator<Item: Into<Script>>) -> Self {
        Self::with(ScriptedModel::replies(replies))
    }

    pub(super) fn with(model: ScriptedModel) -> Self {
        let stage = Self { model: model.context_window(SMALL_WINDOW), ..Self::new() };
        stage.tools.open();
        stage
    }

    pub(super) async fn start(&self) -> (Process, Conversation) {
        self.start_with(|builder| builder).await
    }

    pub(super) async fn start_with(
        &self,
        configure: impl FnOnce(HarnessBuilder) -> HarnessBuilder,
    ) -> (Process, Conversation) {
        let latch = self.tools.clone();
        let work = Tool::new("work", "Works", |_: NoArguments, _| async move {
            latch.pass().await;
            Ok("worked")
        });
        let tools = Extension::new("tools").tool(work.replay_safe());
        let process = self.world.start(&self.model, |builder| configure(builder.install(tools))).await;
        let chat = process.chat().await;
        (process, chat)
    }

    /// Starts a run that stays in its request until `replies` opens.
    pub(super) async fn hold(&self, chat: &Conversation) -> Submission {
        let submission = chat.submit("hold").await.unwrap();
        self.replies.reached(1).await;
        submission
    }

    /// Starts a run that stays in its tool round until `tools` opens.
    pub(super) async fn call(&self, chat: &Conversation) -> Submission {
        let submission = chat.submit("call").await.unwrap();
        self.tools.reached(1).await;
        submission
    }

    pub(super) fn last_request(&self) -> ModelRequest {
        self.model.requests().pop().unwrap()
    }

    /// What the last request held, apart from the prompt.
    pub(super) fn last_sent(&self) -> Vec<String> {
        spoken(&self.last_request().messages)
    }

    pub(super) fn summary_requests(&self) -> Vec<ModelRequest> {
        self.model.requests().into_iter().filter(asks_for_summary).collect()
    }

    /// Waits until the run backs off, and gives the delay that is left.
    pub(super) async fn backoff(&self, chat: &Conversation) -> Option<(Retry, Duration)> {
        chat.harness().quiet().await.unwrap();
        let retry = chat.view().await.unwrap().status.run?.retry?;
        let delay = retry.at.since(chat.harness().now());
        Some((retry, delay))
    }
}

pub(super) fn asks_for_summary(request: &ModelRequest) -> bool {
    request.last_text().starts_with("<transcript>")
}

pub(super) fn call() -> Script {
    Script::call("work", json!({}))
}

/// A label, padded to an even number of estimated tokens.
pub(super) fn long(label: &str, tokens: usize) -> String {
    format!("{label}{}", "~".repeat(tokens * 7 / 2 - label.len()))
}

/// A text without its padding, or a summary without its preamble.
pub(super) fn short(text: &str) -> String {
    text.trim_end_matches('~').trim_start_matches("The conversation so far, in summary:\n\n").into()
}

/// The texts of the messages that are not changes to the prompt.
pub(super) fn spoken(messages: &[Message]) -> Vec<String> {
    let show = |message: &Message| match message {
        Message::System(_) => None,
        Message::Assistant(reply) if reply.calls().next().is_some() => Some("(calls)".into()),
        Message::ToolResult(ToolResult { error: Some(error), .. }) => Some(format!("({error:?})")),
        message => Some(short(&message.text())),
    };
    messages.iter().filter_map(show).collect()
}

/// The texts of all entries, whether in context or not.
pub(super) async fn history(chat: &Conversation) -> Vec<String> {
    chat.entries(EntryRange::ALL).await.unwrap().iter().flat_map(|entry| spoken(&entry.messages)).collect()
}

/// What a model would see now.
pub(super) async fn seen(chat: &Conversation) -> Vec<String> {
    spoken(chat.context(newest(chat).await).await.unwrap().messages())
}

pub(super) async fn kinds(chat: &Conversation) -> Vec<String> {
    chat.entries(EntryRange::ALL).await.unwrap().into_iter().map(|entry| entry.kind).collect()
}

pub(super) async fn replies(chat: &Conversation) -> Vec<Reply> {
    chat.entries(EntryRange::ALL).await.unwrap().iter().filter_map(|entry| entry.reply().cloned()).collect()
}

pub(super) async fn newest(chat: &Conversation) -> EntryId {
    chat.entries(EntryRange::ALL.last(1)).await.unwrap()[0].id
}

/// Writes to an idle conversation.
pub(super) async fn put(chat: &Conversation, write: Write) -> EntryId {
    chat.write(write).await.unwrap().record().await.unwrap().state.entry().unwrap()
}

/// Writes the notes `n0`, `n1` and so on, of 1,000 tokens each.
pub(super) async fn fill(chat: &Conversation, notes: usize) -> Vec<EntryId> {
    let mut entries = Vec::new();
    for index in 0..notes {
        entries.push(put(chat, Write::note(long(&format!("n{index}"), 1000))).await);
    }
    entries
}

/// `queued`, `placed`, `done`, or the reason why it is unanswered.
pub(super) async fn state(submission: &Submission) -> String {
    match &submission.record().await.unwrap().state {
        SubmissionState::Unanswered { reason, .. } => reason.code.clone(),
        state => state.name().into(),
    }
}

/// The answer's text, or `code: message`.
pub(super) async fn end(submission: &Submission) -> String {
    match submission.answer().await {
        Ok(answer) => answer.text,
        Err(Error::Unanswered(reason)) => format!("{}: {}", reason.code, reason.message),
        Err(error) => panic!("{error}"),
    }
}

pub(super) async fn ask(chat: &Conversation, text: &str) -> String {
    end(&chat.submit(text).await.unwrap()).await
}

pub(super) fn usage(input: u64, output: u64) -> Usage {
    Usage { input, output, ..Usage::default() }
}

/// An application's entry that holds a reply with these call ids.
pub(super) fn written_calls(ids: &[&str], stop: Stop) -> Write {
    let call = |id: &&str| Block::Call(ToolCall { id: (*id).into(), name: "work".into(), arguments: "{}".into() });
    let (model, blocks) = ("scripted/model".parse().unwrap(), ids.iter().map(call).collect());
    let reply = Reply { model, api: String::new(), blocks, stop, usage: Usage::default() };
    Write::new("imported").message(Message::Assistant(reply))
}

/// An application's entry that holds the result of a call.
pub(super) fn written_result(call: &str, text: &str) -> Write {
    let content = vec![Content::Text(text.into())];
    let result = ToolResult { call: call.into(), tool: "work".into(), content, error: None, details: Value::Null };
    Write::new("imported").message(Message::ToolResult(result))
}

pub(super) fn crash_at(faults: &Faults, mut writes_left: u32, fate: Fate) {
    faults.on_write(move |_| writes_left.checked_sub(1).map(|left| writes_left = left).map_or(fate, |()| Fate::Pass));
}

/// Just before and just after each of so many writes.
pub(super) fn crash_points(writes: u32) -> impl Iterator<Item = (u32, Fate)> {
    (0..writes).flat_map(|write| [(write, Fate::CrashBefore), (write, Fate::CrashAfter)])
}

/// Kills a process at a write of `work`, or else after it. Returns whether it came to that write.
pub(super) async fn crashes_during(process: Process, write: u32, fate: Fate, work: impl Future) -> bool {
    crash_at(&process.faults, write, fate);
    let crashed = tokio::select! {
        biased;
        () = process.faults.crashed() => true,
        _ = work => false,
    };
    process.kill().await;
    crashed
}

/// Checks what every provider demands: each call is directly followed by its result, and there are no others.
#[track_caller]
pub(super) fn assert_paired(messages: &[Message]) {
    let mut open = Vec::new();
    for message in messages {
        if let Message::ToolResult(result) = message {
            assert_eq!(open.pop(), Some(&result.call), "{:?}", spoken(messages));
            continue;
        }
        assert!(open.is_empty(), "{:?}", spoken(messages));
        if let Message::Assistant(reply) = message {
            open.extend(reply.calls().map(|call| &call.id));
            open.reverse();
        }
    }
    assert!(open.is_empty(), "{:?}", spoken(messages));
}
