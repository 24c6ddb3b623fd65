//! Telling an application's task of what happens in a conversation, whatever caused it and whichever process ran it.

use abide_core::{EntryId, Error, Failure, Json, TaskId, Tx};
use serde::{Deserialize, Serialize};

use crate::inbox::RunNotes;

/// Something that a conversation [announces](crate::AgentTx::announce_to).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    /// A run ended with this entry as its answer.
    Answered(EntryId),
    /// A run ended without an answer, as after an abort.
    Unanswered(Failure),
    /// This call has begun to wait for [approval](crate::Approval). Only a tree's root hears of it.
    ApprovalAsked(TaskId),
}

/// The code that a conversation announces to. It is kept in the notes that every run reads anyway, so a conversation
/// without one pays nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Listener {
    pub(crate) kind: String,
    pub(crate) version: u32,
}

/// Starts the listener of the conversation at hand, if it has one.
pub(crate) fn announce(tx: &mut Tx<'_>, news: impl FnOnce() -> News) -> Result<(), Error> {
    let notes = RunNotes::of(tx)?;
    let Some(Listener { kind, version }) = &notes.listener else { return Ok(()) };
    tx.spawn_background_of_kind(kind, *version, Json::new(&news())?).map(drop)
}
