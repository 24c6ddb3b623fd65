//! What an import leaves in a store. The marks are ordinary records, so they hold in every process and backend, and go
//! along when the store's file is copied.

use serde::{Deserialize, Serialize};

use crate::{Document, DocumentScope, Error, Failure, ForkPolicy, Json, TaskRecord, Timestamp};

/// The [code](Failure::code) of work that was stopped because the original may have done it. A task that can safely go
/// on starts a successor when it is [abandoned](crate::Task::abandoned) with this.
pub const RESTORED: &str = "restored";

/// Why a held task is blocked.
pub(crate) const HELD: &str = "it is from before the store was restored, and waits for the operator's decision";

/// The memo that holds a task back. Its value is whether the task had been told to abort by then.
pub(super) const HOLD: &str = "abide.restored";

/// Whether a task is from before a restoration that is not decided yet.
pub fn is_held(task: &TaskRecord) -> bool {
    task.memos.contains_key(HOLD)
}

pub(crate) fn was_aborted_while_held(task: &TaskRecord) -> bool {
    task.aborting && task.memos.get(HOLD).is_some_and(|memo| memo.as_str() == "false")
}

pub(super) fn hold(task: &mut TaskRecord) -> Result<(), Error> {
    let memo = Json::new(&task.aborting)?;
    task.memos.entry(HOLD.into()).or_insert(memo);
    Ok(())
}

impl Failure {
    pub(crate) fn restored() -> Self {
        Self::new(RESTORED, "the store was restored from a copy, and the original may have done this already")
    }
}

/// The store-wide document of a store that is a copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restoration {
    /// The moment that the copy is of.
    pub taken_at: Timestamp,
    /// How far it has come.
    pub stage: Stage,
    /// What came from outside before this time may have been handled by an original, and must not be handled again.
    pub handled_until: Option<Timestamp>,
}

/// How far a [`Restoration`] has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its import is under way, or was cut short. The store must not be used.
    Incomplete,
    /// Nothing from before runs until the operator has decided.
    Undecided,
    /// Nothing is held back, as in a store that was never copied.
    #[default]
    Decided,
}

impl Document for Restoration {
    const KIND: &str = "abide.restoration";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

impl Restoration {
    /// Whether work from before the copy is held back.
    pub fn is_pending(&self) -> bool {
        self.stage != Stage::Decided
    }

    /// Whether an original may have handled something that happened at this time.
    pub fn may_have_handled(&self, at: Timestamp) -> bool {
        self.handled_until.is_some_and(|until| at < until)
    }
}

/// Mail that was pending, kept on its tree's root where nothing admits it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct HeldMail {
    pub(super) body: String,
}

impl Document for HeldMail {
    const KIND: &str = "abide.held_mail";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
    const LISTED: bool = true;
}

/// On a tree's root: how many numbers decisions have skipped. A commit that changed only the counter would not be stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Gap {
    pub(super) numbers: u64,
}

impl Document for Gap {
    const KIND: &str = "abide.gap";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
}
