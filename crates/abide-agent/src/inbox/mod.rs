//! The inbox: a conversation's queued submissions, and the boundaries at which they land.

mod boundary;
mod input;
mod notes;
mod requests;
mod withdrawn;
mod write;

use abide_core::{
    EntryId, Error, Json, NewEntry, NewSubmission, Reader, Request, SubmissionId, SubmissionState, Task, Tx,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::{
    boundary::{RunScope, after_round, end_run, has_queued_start, has_queued_summary, queued, start_run},
    notes::RunNotes,
    requests::{AbortConversation, AbortTask, Continue, Withdraw},
};
pub use self::{
    input::{Input, WhenBusy},
    withdrawn::Withdrawn,
    write::Write,
};
use crate::{entry::Body, generation::Generation, kind, settings::Configure};

/// Whether the conversation at hand has a run.
pub(crate) fn is_busy(reader: &Reader<'_>) -> bool {
    reader.foreground_tasks().rev().any(|task| task.kind == Generation::KIND && task.state.outcome().is_none())
}

/// What a queued submission will place.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) role: Role,
    pub(crate) kind: String,
    pub(crate) body: Json,
    /// How an input changes the settings as it is placed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    configure: Option<Configure>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    FollowUp,
    Steer,
    /// An entry that starts no run, and may make context start at an earlier entry.
    Write(Option<EntryId>),
    /// A write at which context starts.
    Reset,
}

impl Item {
    fn new(role: Role, kind: &str, body: &Body) -> Result<Self, Error> {
        Ok(Self { role, kind: kind.into(), body: Json::new(body)?, configure: None })
    }

    fn entry(&self, author: Option<String>) -> NewEntry {
        let entry = NewEntry::new(&self.kind, &self.body).author(author);
        match self.role {
            Role::Write(Some(start)) => entry.head(start),
            Role::Reset => entry.own_head(),
            _ => entry,
        }
    }

    fn place_input(&self, tx: &mut Tx<'_>, author: Option<String>) -> Result<SubmissionState, Error> {
        // The settings come first, so that a fork at this entry has them.
        self.configure.iter().try_for_each(|configure| configure.admit(tx))?;
        Ok(SubmissionState::Placed { entry: tx.append(self.entry(author))? })
    }

    fn digest(&self) -> Result<String, Error> {
        // How an input queues is no part of its content, but a write with the same text is something else.
        let role = if self.role == Role::Steer { Role::FollowUp } else { self.role };
        Ok(crate::digest::of(Json::new(&(&self.kind, &self.body, role))?.as_str()))
    }

    /// Fills in the digest, and finds the submission that this one repeats.
    fn original(&self, tx: &Tx<'_>, new: &mut NewSubmission) -> Result<Option<SubmissionId>, Error> {
        if new.request_id.is_some() && new.digest.is_none() {
            new.digest = Some(self.digest()?);
        }
        tx.repeated_submission(new)
    }

    fn queue(&self, tx: &mut Tx<'_>, new: NewSubmission) -> Result<SubmissionId, Error> {
        tx.create_submission(new, SubmissionState::Queued { item: Json::new(self)? })
    }
}

/// An application may not pass its own entries off as the harness's, whose content others rely on.
fn check_own_kind(name: &str) -> Result<(), Error> {
    if name != kind::USER && kind::BUILT_IN.contains(&name) {
        return Err(Error::invalid(format!("entries of kind {name:?} are written only by the harness")));
    }
    Ok(())
}
