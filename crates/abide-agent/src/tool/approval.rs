//! Calls that wait for a person. The question is the task's stored state, so it holds across restarts whether or not
//! the hook that raised it is still installed.

use abide_core::{
    ConversationId, Delivery, Document, Error, NewEntry, Request, Result, Sleep, Step, Task, TaskContext, TaskId,
    TaskRecord, TaskState, Timestamp, Tx, Wait, is_default,
};
use abide_vocabulary::{Body, CallError, Caller, Limits, Place, kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Ending, ToolTask, result::End, task::Intent};
use crate::{
    inbox::wake_round,
    news::{self, News},
    notices::{self, Notice},
    policy::{Grant, Stored},
    scene::Scene,
    task_kind,
    troubles::AwaitsApproval,
};

const SIGNAL: &str = "abide.approval";

/// A call that waits for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// The task by which it is decided. That is the call's own, unless the call is being asked about again.
    pub id: TaskId,
    /// The conversation that made the call.
    pub conversation: ConversationId,
    /// The tool's name.
    pub tool: String,
    /// Exactly the arguments that it will run with.
    pub arguments: Value,
    /// Where it will run. If that changes, it waits again, under another id.
    #[serde(default, skip_serializing_if = "abide_core::is_default")]
    pub place: Place,
    /// Why it waits.
    pub reason: String,
    /// When it expires, and the call is given up.
    pub expires_at: Timestamp,
    /// What allowing it [for the conversation](Decision::for_conversation) would cover. A hook's question, and a
    /// command that is more than plain words, can only be decided once.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grant: Option<Box<Grant>>,
    /// The call that made it, unless the model did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub caller: Option<Box<Caller>>,
}

/// What a person is asked about a call.
#[derive(Serialize, Deserialize)]
pub(crate) struct Question {
    pub(super) reason: String,
    pub(super) grant: Option<Grant>,
}

/// The state of a task that waits for a person.
#[derive(Serialize, Deserialize)]
pub(crate) struct Asking {
    pub(super) intent: Intent,
    reason: String,
    expires_at: Timestamp,
    /// What is stored if they allow it for the rest of the conversation, where they can.
    #[serde(default, skip_serializing_if = "is_default")]
    grant: Option<Box<Grant>>,
}

/// Asks about a call that has been approved before. Its output is the decision, if one came in time.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LaterApproval {
    Ask(Intent, Question),
    /// Stored just as a call's own question is.
    Approve(Asking),
}

impl Task for LaterApproval {
    const KIND: &str = task_kind::APPROVAL;
    type Output = Option<Decision>;

    fn is_effect_free(&self) -> bool {
        true
    }

    fn follows_delay(&self) -> bool {
        matches!(self, Self::Approve(_))
    }

    async fn step(self, task: &mut TaskContext) -> Result<Step<Self>> {
        Ok(match self {
            Self::Ask(intent, question) => {
                let (sleep, asking) = Asking::begin(task, intent, question)?;
                Step::sleep(sleep, Self::Approve(asking))
            }
            Self::Approve(asking) => Step::done(asking.answer(task)?),
        })
    }
}

impl Approval {
    /// The approval that a task waits for, if any.
    pub fn of(task: &TaskRecord) -> Option<Self> {
        let checkpoint = task.checkpoint.as_ref().filter(|_| awaited_signal(task).is_some())?;
        let LaterApproval::Approve(Asking { intent, reason, expires_at, grant }) = checkpoint.parse().ok()? else {
            return None;
        };
        // The engine moves the deadline if the clock was ahead.
        let expires_at = if let TaskState::Sleeping(sleep) = &task.state { sleep.until? } else { expires_at };
        let arguments = intent.arguments.parse().ok()?;
        let place = intent.place();
        Some(Self {
            id: task.id,
            conversation: task.conversation,
            tool: intent.tool,
            arguments,
            place,
            reason,
            expires_at,
            grant,
            caller: intent.caller,
        })
    }
}

fn awaited_signal(task: &TaskRecord) -> Option<&String> {
    match &task.state {
        TaskState::Sleeping(sleep) if [task_kind::TOOL, task_kind::APPROVAL].contains(&&*task.kind) => {
            sleep.signals.first().filter(|key| key.starts_with(SIGNAL))
        }
        _ => None,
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
    /// Whether an approval also covers later calls like it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_conversation: bool,
}

impl Decision {
    /// Lets the call run.
    pub fn approve(by: impl Into<String>) -> Self {
        Self { allow: true, by: by.into(), note: None, for_conversation: false }
    }

    /// Keeps the call from running, and tells the model who did.
    pub fn deny(by: impl Into<String>) -> Self {
        Self { allow: false, by: by.into(), note: None, for_conversation: false }
    }

    /// Makes an approval hold for the rest of the conversation and its subagents, for what [`Approval::grant`] names.
    pub fn for_conversation(self) -> Self {
        Self { for_conversation: true, ..self }
    }

    /// Adds a remark.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.note = Some(note.into());
        self
    }
}

/// Decides the approval that a call waits for.
#[derive(Serialize, Deserialize)]
pub struct Decide(pub TaskId, pub Decision);

impl Request for Decide {
    const KIND: &str = "abide.decide";
    type Verdict = Approval;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Approval, Error> {
        let Self(id, decision) = self;
        let gone = || Error::NotFound(format!("pending approval {id}"));
        let approval = tx.task(*id)?.and_then(|task| Approval::of(task)).ok_or_else(gone)?;
        if !deliver(tx, &approval, decision)? {
            return Err(gone());
        }
        if decision.allow && decision.for_conversation {
            let once =
                || Error::invalid("this call can only be approved once, as a hook asks or its command is not plain");
            let grant = approval.grant.as_ref().ok_or_else(once)?;
            Stored::add_grant(tx, grant)?;
            let waiting = tx.live_tasks_of_tree().filter(|task| task.id != *id).filter_map(|task| Approval::of(task));
            for alike in Vec::from_iter(waiting.filter(|other| other.grant.as_ref() == Some(grant))) {
                deliver(tx, &alike, decision)?;
            }
        }
        Ok(approval)
    }
}

/// Returns whether the call was still waiting.
fn deliver(tx: &mut Tx<'_>, approval: &Approval, decision: &Decision) -> Result<bool, Error> {
    let Some(key) = tx.task(approval.id)?.and_then(|task| awaited_signal(task)).cloned() else { return Ok(false) };
    if tx.signal(approval.id, &key, decision)? != Delivery::Delivered {
        return Ok(false);
    }
    let entry = record(approval.id, &approval.tool, &approval.arguments, Some(decision));
    tx.within(approval.conversation, |tx| tx.append(entry)).map(|_| true)
}

/// The entry that records a decision, or that none came in time.
fn record(task: TaskId, tool: &str, arguments: &Value, decision: Option<&Decision>) -> NewEntry {
    let outcome = decision.map_or("expired", |decision| if decision.allow { "approved" } else { "denied" });
    let note = decision.and_then(|decision| decision.note.as_ref());
    let mut data = json!({ "id": task, "tool": tool, "arguments": arguments, "outcome": outcome, "note": note });
    if decision.is_some_and(|decision| decision.allow && decision.for_conversation) {
        data["for_conversation"] = true.into();
    }
    NewEntry::new(kind::APPROVAL, &Body { data, ..Body::default() })
        .author(decision.map(|decision| decision.by.clone()))
}

impl Asking {
    fn begin(task: &mut TaskContext, intent: Intent, question: Question) -> Result<(Sleep, Self), Error> {
        task.stage(|tx| tx.edit(AwaitsApproval::doc(), |_| {}));
        let id = task.id();
        task.stage(move |tx| tx.within(id.tree.root(), |tx| news::announce(tx, || News::ApprovalAsked(id))));
        let notice = Notice::ApprovalAsked { id, conversation: task.conversation(), tool: intent.tool.clone() };
        task.stage(move |tx| notices::give(tx, |_| notice.clone()));
        task.stage(wake_round);
        let expires_at = task.now() + task.service::<Limits>()?.approval_expiry;
        // A key that nobody can guess leaves `Decide` as the only way to answer.
        let key = format!("{SIGNAL}.{:x}", task.random());
        let Question { reason, grant } = question;
        Ok((Sleep::signal(key).or_until(expires_at), Self { intent, reason, expires_at, grant: grant.map(Box::new) }))
    }

    /// What was decided, unless the question has expired.
    pub(super) fn answer(&self, task: &mut TaskContext) -> Result<Option<Decision>, Error> {
        task.stage(|tx| tx.retire(AwaitsApproval::doc()).map(drop));
        let decision = task.signal()?;
        if decision.is_none() {
            let call = self.intent.tool_use();
            task.append(record(task.id(), &call.tool, &call.arguments, None));
        }
        Ok(decision)
    }
}

pub(super) fn ask(task: &mut TaskContext, intent: Intent, question: Question) -> Result<Step<ToolTask>> {
    let (sleep, asking) = Asking::begin(task, intent, question)?;
    Ok(Step::sleep(sleep, ToolTask::Approve(asking)))
}

/// Asks under a new id, since a second answer to the first question would otherwise approve what nobody has read.
pub(super) fn ask_again(task: &mut TaskContext, intent: Intent, question: Question) -> Step<ToolTask> {
    let question = task.spawn(LaterApproval::Ask(intent.clone(), question));
    Step::wait(Wait::all_settled([question]), ToolTask::ApproveAgain { intent, question })
}

pub(super) async fn go_on(
    task: &mut TaskContext,
    scene: &Scene,
    intent: Intent,
    decision: Option<Decision>,
) -> Result<Step<ToolTask>> {
    let text = match decision {
        Some(Decision { allow: true, .. }) => {
            return Ok(Step::next(ToolTask::Execute(Intent { approved: true, ..intent })));
        }
        Some(Decision { by, note: Some(note), .. }) => format!("The call was denied by {by}: {note}"),
        Some(Decision { by, .. }) => format!("The call was denied by {by}."),
        None => "The call needed approval, and nobody gave it in time.".into(),
    };
    Ending::error(intent.tool_use(), CallError::Blocked, text).end(task, scene, End::Completed).await
}
