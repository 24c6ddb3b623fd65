//! A harness with a few tools, and a model that uses them as an input says.

use std::{sync::Arc, time::Duration};

use abide::{
    Approval, Call, Conversation, Decision, EntryRange, Error, Extension, Harness, HarnessBuilder, Input,
    NewConversation, Page, Submission, Tool,
    models::{ModelRequest, Usage},
    testing::{Latch, Script, ScriptedModel},
    tools::extensions,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::world::{Process, World};

/// What each request of the usual model costs.
pub(super) const USAGE: Usage = Usage { input: 100, output: 0, cache_read: 0, cache_write: 0, cost: 0.25 };

/// The tools are `look` and `hold`, which are harmless, `act`, and `shell`, which takes a command.
pub(super) struct Office {
    pub(super) world: World,
    pub(super) model: ScriptedModel,
    /// What `hold` waits for.
    pub(super) latch: Latch,
    ran: Arc<Mutex<Vec<String>>>,
}

/// What became of a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Ran,
    Waited,
    Refused,
}

/// `use A B` calls those tools in turn, `run C` gives the shell a command, and `delegate T` and `background T` start a
/// subagent. The answer is the last result, or `ok`.
fn obey(request: &ModelRequest) -> Script {
    let is_input = |message: &&abide::message::Message| matches!(message, abide::message::Message::User { .. });
    let input = request.messages.iter().rfind(is_input).unwrap().text();
    let rounds = request.messages.iter().rev().take_while(|message| !is_input(message));
    let done = rounds.filter(|message| matches!(message, abide::message::Message::ToolResult(_))).count();
    let call = match input.split_once(' ') {
        Some(("use", tools)) => tools.split(' ').nth(done).map(|tool| Script::call(tool, json!({}))),
        _ if done > 0 => None,
        Some(("run", command)) => Some(Script::call("shell", json!({ "command": command }))),
        Some(("delegate", task)) => Some(Script::call("subagent", json!({ "task": task }))),
        Some(("background", task)) => Some(in_background(Script::default(), task)),
        _ => None,
    };
    call.unwrap_or_else(|| Script::text(if done > 0 { request.last_text() } else { "ok".into() })).usage(USAGE)
}

pub(super) fn in_background(script: Script, task: &str) -> Script {
    script.and_call("subagent", json!({ "task": task, "background": true }))
}

impl Office {
    pub(super) fn new() -> Self {
        Self::with(ScriptedModel::new(obey))
    }

    pub(super) fn with(model: ScriptedModel) -> Self {
        Self { world: World::new(), model, latch: Latch::new(), ran: Arc::default() }
    }

    pub(super) async fn start(&self) -> (Process, Conversation) {
        self.start_with(|builder| builder).await
    }

    pub(super) async fn start_with(
        &self,
        configure: impl FnOnce(HarnessBuilder) -> HarnessBuilder,
    ) -> (Process, Conversation) {
        let tool = |name: &'static str| {
            let (ran, latch) = (self.ran.clone(), self.latch.clone());
            Tool::new(name, "", move |_: Value, _: Call| async move {
                ran.lock().push(name.into());
                if name == "hold" {
                    latch.pass().await;
                }
                Ok("it ran")
            })
        };
        let looking = Extension::new("looking").tool(tool("look").harmless()).tool(tool("hold").harmless());
        let acting = Extension::new("acting").tool(tool("act")).tool(tool("shell").runs_command("command"));
        let install =
            |builder: HarnessBuilder| builder.install(looking).install(acting).install(extensions::subagent());
        let process = self.world.start(&self.model, |builder| configure(install(builder))).await;
        let chat = process.chat().await;
        (process, chat)
    }

    /// How often a tool has run, in any process.
    pub(super) fn runs_of(&self, tool: &str) -> usize {
        self.ran.lock().iter().filter(|name| *name == tool).count()
    }

    /// Has the model make one call, and denies it if it waits.
    pub(super) async fn fate(&self, chat: &Conversation, input: &str) -> Fate {
        let before = self.ran.lock().len();
        let submission = chat.submit(input).await.unwrap();
        let approval = waiting(chat).await;
        if let Some(approval) = &approval {
            chat.harness().decide(approval.id, Decision::deny("operator")).await.unwrap();
        }
        submission.answer().await.unwrap();
        match (approval, self.ran.lock().len() > before) {
            (None, true) => Fate::Ran,
            (None, false) => Fate::Refused,
            (Some(_), false) => Fate::Waited,
            (Some(_), true) => panic!("{input:?} ran although it was denied"),
        }
    }
}

/// Waits until nothing is left to do but for the clock or a person.
pub(super) async fn settle(harness: &Harness) {
    // Tokio's clock is paused, so this returns only once all else has stopped.
    tokio::time::sleep(Duration::from_secs(1)).await;
    harness.quiet().await.unwrap();
}

/// The approval that the conversation comes to wait for, if any.
pub(super) async fn waiting(chat: &Conversation) -> Option<Approval> {
    settle(chat.harness()).await;
    chat.approvals().await.unwrap().pop()
}

pub(super) async fn subagents(harness: &Harness) -> Vec<Conversation> {
    let records = harness.conversations(Page::ALL).await.unwrap();
    let owned = records.iter().filter(|record| record.owner.is_some());
    owned.map(|record| harness.conversation_by_id(record.id)).collect()
}

/// A fork at the first entry, which is older than any limit that a test sets.
pub(super) async fn fork(chat: &Conversation, new: NewConversation) -> Conversation {
    chat.fork(chat.entries(EntryRange::ALL).await.unwrap()[0].id, new).await.unwrap()
}

pub(super) fn names(names: &[&str]) -> Option<Vec<String>> {
    Some(names.iter().map(|name| (*name).into()).collect())
}

/// The answer's text, or `code: message`.
pub(super) async fn end(submission: &Submission) -> String {
    match submission.answer().await {
        Ok(answer) => answer.text,
        Err(Error::Unanswered(reason)) => format!("{}: {}", reason.code, reason.message),
        Err(error) => panic!("{error}"),
    }
}

pub(super) async fn ask(chat: &Conversation, input: impl Into<Input>) -> String {
    end(&chat.submit(input).await.unwrap()).await
}

#[track_caller]
pub(super) fn assert_starts(text: impl AsRef<str>, start: &str) {
    assert!(text.as_ref().starts_with(start), "{:?} does not start with {start:?}", text.as_ref());
}
