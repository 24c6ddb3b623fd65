//! What one run leaves for the next to know.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use abide_core::{
    Document, EntryId, Error, Failure, ForkPolicy, Reader, SubmissionState, TaskId, Timestamp, Tx, is_default,
};
use serde::{Deserialize, Serialize};

use crate::{ModelError, ModelId, Usage, generation::RefusedTools, news::Listener};

/// For how long a stated window is believed. A server may be given a larger one, and never says so.
const WINDOW_MEMORY: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RunNotes {
    /// Why the last run went unanswered, until a later commit starts another.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) failure: Option<Failure>,
    /// The task that ended that run.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) failed_turn: Option<TaskId>,
    /// No background compaction starts before this time, since the last one came to nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) compaction_paused_until: Timestamp,
    /// The newest record of an erasure.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) erased_at: Option<EntryId>,
    /// How many commits have erased records of the tree, in its root.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) rewrites: u64,
    /// What providers have stated when they refused a request as too long.
    #[serde(skip_serializing_if = "is_default")]
    stated_windows: BTreeMap<ModelId, StatedWindow>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) refused_tools: BTreeMap<ModelId, RefusedTools>,
    /// The entries of the latest inputs that may be answered with nothing.
    #[serde(skip_serializing_if = "is_default")]
    optional_inputs: BTreeSet<EntryId>,
    /// What the whole tree has spent, in the root of one that has ever had a budget.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) tree_spent: Option<Usage>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) listener: Option<Listener>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct StatedWindow {
    tokens: u64,
    at: Timestamp,
}

impl RunNotes {
    pub(crate) fn of(reader: &Reader<'_>) -> Result<Arc<Self>, Error> {
        Ok(reader.document(Self::doc())?.unwrap_or_default())
    }

    pub(crate) fn allow_silence(tx: &mut Tx<'_>, input: EntryId) -> Result<(), Error> {
        let placed: BTreeSet<_> = placed_inputs(tx).collect();
        tx.edit(Self::doc(), |notes| {
            notes.optional_inputs.retain(|earlier| placed.contains(earlier));
            notes.optional_inputs.insert(input);
        })
    }

    /// Whether nobody is waiting for the run at hand to say something.
    pub(crate) fn allows_silence(reader: &Reader<'_>) -> Result<bool, Error> {
        let notes = Self::of(reader)?;
        Ok(placed_inputs(reader).all(|input| notes.optional_inputs.contains(&input)))
    }

    /// Remembers the window that an error states, if it states one.
    pub(crate) fn learn_window(tx: &mut Tx<'_>, model: &ModelId, error: &ModelError) -> Result<(), Error> {
        let Some(size) = error.overflow else { return Ok(()) };
        let stated = StatedWindow { tokens: size.context_window, at: tx.now() };
        tx.edit(Self::doc(), |notes| notes.stated_windows.insert(model.clone(), stated)).map(drop)
    }

    /// The window that a model's provider has stated lately.
    pub(crate) fn stated_window(&self, model: &ModelId, now: Timestamp) -> Option<u64> {
        self.stated_windows.get(model).filter(|stated| now < stated.at + WINDOW_MEMORY).map(|stated| stated.tokens)
    }
}

fn placed_inputs(reader: &Reader<'_>) -> impl Iterator<Item = EntryId> {
    reader.open_submissions().filter_map(|input| match input.state {
        SubmissionState::Placed { entry } => Some(entry),
        _ => None,
    })
}

impl Document for RunNotes {
    const KIND: &str = "abide.run";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
}
