//! What is asked of a conversation from outside. Each request reaches its tree in whichever process runs that.

mod asker;
mod input;
mod spawn;

use abide_core::{Abort, Error, Failure, NewSubmission, Request, SubmissionId, SubmissionState, TaskId, Tx};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    asker::Asker,
    input::{Input, WhenBusy},
    spawn::{Spawn, create_subagent},
};
use crate::{
    generation::start_first_turn,
    inbox::{begin_run, is_busy},
    last_failure::nothing_to_answer,
    policy::Stored,
};

/// Aborts a conversation's work.
#[derive(Serialize, Deserialize)]
pub struct AbortConversation(pub Abort);

impl Request for AbortConversation {
    const KIND: &str = "abide.abort";
    const RUNS_TREE: bool = true;
    /// The tasks whose end completes the abort.
    type Verdict = Vec<TaskId>;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Vec<TaskId>, Error> {
        tx.abort_conversation(&self.0)
    }
}

/// Aborts a task, and the foreground work below it.
#[derive(Serialize, Deserialize)]
pub struct AbortTask(pub TaskId);

impl Request for AbortTask {
    const KIND: &str = "abide.abort_task";
    const RUNS_TREE: bool = true;
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        tx.abort_task(self.0)
    }
}

/// Takes a submission out of the inbox.
#[derive(Serialize, Deserialize)]
pub struct Withdraw(pub SubmissionId);

/// What came of withdrawing a submission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    /// It was queued, and is now unanswered.
    Withdrawn,
    /// A run is working on it. Nothing changed.
    AlreadyPlaced,
    /// It was done or unanswered. Nothing changed.
    AlreadySettled,
}

impl Request for Withdraw {
    const KIND: &str = "abide.withdraw";
    type Verdict = Withdrawal;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Self::Verdict, Error> {
        Ok(match tx.withdraw(self.0)? {
            SubmissionState::Queued { .. } => Withdrawal::Withdrawn,
            SubmissionState::Placed { .. } => Withdrawal::AlreadyPlaced,
            _ => Withdrawal::AlreadySettled,
        })
    }
}

/// Withdraws the input with a request id, or takes that id so that the input is refused when it comes.
#[derive(Serialize, Deserialize)]
pub struct Recall {
    /// That of the input.
    pub request_id: String,
    /// Who recalls it.
    pub author: Option<String>,
}

impl Request for Recall {
    const KIND: &str = "abide.recall";
    type Verdict = SubmissionId;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<SubmissionId, Error> {
        if let Some(id) = tx.submission_by_request(&self.request_id)?.map(|arrived| arrived.id) {
            return tx.withdraw(id).map(|_| id);
        }
        let request_id = Some(self.request_id.clone());
        let author = self.author.clone();
        let reason = Failure::new("recalled", "it was recalled before it arrived");
        let new = NewSubmission { request_id, author, ..NewSubmission::default() };
        tx.create_submission(new, SubmissionState::Unanswered { entry: None, reason })
    }
}

/// Starts a run without a new message. Its receipt points at the newest entry.
#[derive(Serialize, Deserialize)]
pub struct Continue(pub Option<Asker>);

impl Request for Continue {
    const KIND: &str = "abide.continue";
    const RUNS_TREE: bool = true;
    type Verdict = SubmissionId;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<SubmissionId, Error> {
        if is_busy(tx) {
            return Err(Error::Busy);
        }
        let entry = tx.newest_entry()?.ok_or_else(|| Error::Unanswered(nothing_to_answer()))?;
        let id = tx.create_submission(NewSubmission::default(), SubmissionState::Placed { entry })?;
        let asker = self.0.clone().unwrap_or_default();
        let (sender, host) = asker.resolve(tx, None)?;
        if let Some(host) = host {
            Stored::take_host(tx, &host, true)?;
            if asker.person.is_none() {
                Stored::drop_copied_list(tx)?;
            }
        }
        let run = begin_run(tx, &sender, id, None)?;
        start_first_turn(tx, run)?;
        Ok(id)
    }
}
