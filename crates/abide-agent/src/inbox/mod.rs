//! The inbox: a conversation's queued submissions, and the boundaries at which they land.

mod boundary;
mod held_up;
mod silence;
mod typed;
mod unplaced;
mod write;

use std::sync::Arc;

use abide_core::{
    EntryId, Error, Json, NewEntry, NewSubmission, Reader, Request, SubmissionId, SubmissionState, Tx, is_default,
};
use abide_vocabulary::{Body, kind};
use serde::{Deserialize, Serialize};

pub use self::{
    boundary::queued,
    held_up::wake_round,
    unplaced::{Queued, Withdrawn},
    write::Write,
};
pub(crate) use self::{
    boundary::{
        AfterRound, NextRun, RunScope, after_round, begin_run, end_run, has_queued_reset, has_queued_start,
        has_queued_summary,
    },
    held_up::has_held_up_input,
    silence::{NO_REPLY, OptionalInputs},
    typed::TypedInput,
};
use crate::{
    cause::Sender,
    configure::Configure,
    policy::{Layer, Stored},
    task_kind,
    trace::{self, TraceParent},
};

/// Whether the conversation at hand has a run.
pub fn is_busy(reader: &Reader<'_>) -> bool {
    reader.foreground_tasks().rev().any(|task| task.kind == task_kind::GENERATION && task.state.outcome().is_none())
}

/// What a queued submission will place.
#[derive(Clone, Serialize, Deserialize)]
pub struct Item {
    pub(crate) role: Role,
    /// The kind of the entry.
    pub kind: String,
    /// The entry's [`Body`].
    pub body: Json,
    /// How an input changes the settings as it is placed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) configure: Option<Configure>,
    /// What an input follows from. Format 1 has only its author.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) sender: Option<Sender>,
    /// The policy of the host through which a person's input came.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) host: Option<Arc<Layer>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_report: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) allows_silence: bool,
    /// Whether its data holds a schema for the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_typed: bool,
    /// The digest of the late call whose result it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) result_of: Option<String>,
    /// The span that its run belongs under.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) trace_parent: Option<TraceParent>,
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
    pub(crate) fn new(role: Role, kind: &str, body: &Body) -> Result<Self, Error> {
        Ok(Self {
            role,
            kind: kind.into(),
            body: Json::new(body)?,
            configure: None,
            sender: None,
            host: None,
            is_report: false,
            allows_silence: false,
            is_typed: false,
            result_of: None,
            trace_parent: None,
        })
    }

    fn entry(&self, author: Option<String>) -> NewEntry {
        let entry = NewEntry::new(&self.kind, &self.body).author(author);
        match self.role {
            Role::Write(Some(start)) => entry.head(start),
            Role::Reset => entry.own_head(),
            _ => entry,
        }
    }

    /// Queues an input, or begins a run with it.
    pub(crate) fn submit(
        mut self,
        tx: &mut Tx<'_>,
        new: NewSubmission,
        sender: Sender,
    ) -> Result<(SubmissionId, NextRun), Error> {
        if self.trace_parent.is_none() && !matches!(sender, Sender::Person(_)) {
            self.trace_parent = trace::calling_span(tx)?;
        }
        if is_busy(tx) {
            self.sender = Some(sender);
            let id = self.queue(tx, new)?;
            return wake_round(tx).map(|()| (id, NextRun(None)));
        }
        let placed = self.place_input(tx, new.author.clone(), true)?;
        let id = tx.create_submission(new, placed)?;
        let run = begin_run(tx, &sender, id, self.trace_parent)?;
        if run.0.is_some() {
            TypedInput::set(tx, self.is_typed.then_some(id))?;
        }
        Ok((id, run))
    }

    fn place_input(&self, tx: &mut Tx<'_>, author: Option<String>, starts_run: bool) -> Result<SubmissionState, Error> {
        // The settings come first, so that a fork at this entry has them.
        self.configure.iter().try_for_each(|configure| configure.admit(tx))?;
        if let Some(host) = &self.host {
            Stored::take_host(tx, host, starts_run)?;
            if starts_run && author.is_none() {
                Stored::drop_copied_list(tx)?;
            }
        }
        let entry = tx.append(self.entry(author))?;
        if self.allows_silence || self.is_report {
            OptionalInputs::add(tx, entry, self.is_report)?;
        }
        Ok(SubmissionState::Placed { entry })
    }

    pub(crate) fn digest(&self) -> Result<String, Error> {
        // How an input queues is no part of its content, but a write with the same text is something else.
        let role = if self.role == Role::Steer { Role::FollowUp } else { self.role };
        Ok(crate::digest::of(Json::new(&(&self.kind, &self.body, role))?.as_str()))
    }

    /// Fills in the digest, and finds the submission that this one repeats.
    pub(crate) fn original(&self, tx: &Tx<'_>, new: &mut NewSubmission) -> Result<Option<SubmissionId>, Error> {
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
pub(crate) fn check_own_kind(name: &str) -> Result<(), Error> {
    if name != kind::USER && kind::BUILT_IN.contains(&name) {
        return Err(Error::invalid(format!("entries of kind {name:?} are written only by the harness")));
    }
    Ok(())
}

/// How many submissions an author has queued in the conversation at hand.
pub(crate) fn queued_by(reader: &Reader<'_>, author: Option<&str>) -> usize {
    let own = reader.open_submissions().filter(|open| open.author.as_deref() == author);
    own.filter(|open| matches!(open.state, SubmissionState::Queued { .. })).count()
}
