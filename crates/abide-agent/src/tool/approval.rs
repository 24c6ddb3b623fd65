//! Calls that wait for a person. The question is the task's stored state, so it holds across restarts whether or not
//! the hook that raised it is still installed.

use abide_core::{
    ConversationId, Delivery, Document, Error, NewEntry, Request, Result, Sleep, Step, Task, TaskContext, TaskId,
    TaskRecord, TaskState, Timestamp, Tx,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Ending, ToolTask, task::Intent};
use crate::{CallError, Invocation, News, attention::AwaitsApproval, entry::Body, kind, news};

const SIGNAL: &str = "abide.approval";

/// A call that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// The call's task, by which it is decided.
    pub id: TaskId,
    /// The conversation that made the call.
    pub conversation: ConversationId,
    /// The tool's name.
    pub tool: String,
    /// Exactly the arguments that it will run with.
    pub arguments: Value,
    /// Why it waits.
    pub reason: String,
    /// When it expires, and the call is given up.
    pub expires_at: Timestamp,
}

impl Approval {
    /// The approval that a task waits for, if any.
    pub fn of(task: &TaskRecord) -> Option<Self> {
        let waits = matches!(&task.state, TaskState::Sleeping(sleep) if sleep.signals == [SIGNAL]);
        let checkpoint = task.checkpoint.as_ref().filter(|_| waits && task.kind == ToolTask::KIND)?;
        let ToolTask::Approve { intent, reason, expires_at } = checkpoint.parse().ok()? else { return None };
        let arguments = intent.arguments.parse().ok()?;
        Some(Self { id: task.id, conversation: task.conversation, tool: intent.tool, arguments, reason, expires_at })
    }
}

/// A person's answer to an [`Approval`]. It stays on record as an `approval` entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// Whether the call may run.
    pub allow: bool,
    /// Who decided.
    pub by: String,
    /// A remark, which the model is given with a denial.
    pub note: Option<String>,
}

impl Decision {
    /// Lets the call run.
    pub fn approve(by: impl Into<String>) -> Self {
        Self { allow: true, by: by.into(), note: None }
    }

    /// Keeps the call from running, and tells the model who did.
    pub fn deny(by: impl Into<String>) -> Self {
        Self { allow: false, by: by.into(), note: None }
    }

    /// Adds a remark.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.note = Some(note.into());
        self
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Decide(pub(crate) TaskId, pub(crate) Decision);

impl Request for Decide {
    const KIND: &str = "abide.decide";
    type Verdict = Approval;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Approval, Error> {
        let Self(id, decision) = self;
        let gone = || Error::NotFound(format!("pending approval {id}"));
        let approval = tx.task(*id)?.and_then(|task| Approval::of(task)).ok_or_else(gone)?;
        if tx.signal(*id, SIGNAL, decision)? != Delivery::Delivered {
            return Err(gone());
        }
        let entry = record(*id, &approval.tool, &approval.arguments, Some(decision));
        tx.within(approval.conversation, |tx| tx.append(entry))?;
        Ok(approval)
    }
}

/// The entry that records a decision, or that none came in time.
fn record(task: TaskId, tool: &str, arguments: &Value, decision: Option<&Decision>) -> NewEntry {
    let outcome = decision.map_or("expired", |decision| if decision.allow { "approved" } else { "denied" });
    let note = decision.and_then(|decision| decision.note.as_ref());
    let data = json!({ "id": task, "tool": tool, "arguments": arguments, "outcome": outcome, "note": note });
    NewEntry::new(kind::APPROVAL, &Body { data, ..Body::default() })
        .author(decision.map(|decision| decision.by.clone()))
}

pub(super) fn ask(task: &mut TaskContext, invocation: &Invocation, intent: Intent, reason: String) -> Step<ToolTask> {
    task.stage(|tx| tx.edit(AwaitsApproval::doc(), |_| {}));
    let id = task.id();
    task.stage(move |tx| tx.within(id.tree.root(), |tx| news::announce(tx, || News::ApprovalAsked(id))));
    let expires_at = invocation.now() + invocation.harness().agent.limits.approval_expiry;
    Step::sleep(Sleep::signal(SIGNAL).or_until(expires_at), ToolTask::Approve { intent, reason, expires_at })
}

pub(super) async fn step(task: &mut TaskContext, invocation: &Invocation, intent: Intent) -> Result<Step<ToolTask>> {
    let call = intent.tool_use();
    task.stage(|tx| tx.retire(AwaitsApproval::doc()).map(drop));
    let text = match task.signal::<Decision>()? {
        Some(Decision { allow: true, .. }) => return Ok(Step::next(ToolTask::Execute(intent))),
        Some(Decision { by, note: Some(note), .. }) => format!("The call was denied by {by}: {note}"),
        Some(Decision { by, .. }) => format!("The call was denied by {by}."),
        None => {
            task.append(record(task.id(), &call.tool, &call.arguments, None));
            "The call needed approval, and nobody gave it in time.".into()
        }
    };
    Ending::error(call, CallError::Blocked, text).finish(task, invocation).await
}
