//! What [`transact`](super::transact) decides around each run of a body. Nothing here changes anything.

use super::{access::Access, load::Lookups};
use crate::{
    Tx,
    storage::Holder,
    tree::{Resident, TreeState},
};

/// Why a body cannot run yet.
pub(super) enum Obstacle {
    /// The tree must be loaded, or checked against storage.
    NotLoaded,
    /// Another commit has the line to itself, or the steps of a dropped tree have not ended.
    LineTaken,
    /// The tree was held under a lease that has lapsed, and the writer is about to drop it.
    LeaseLapsed,
}

pub(super) fn obstacle(
    state: &TreeState,
    access: &Access<'_>,
    lookups: &Lookups<'_>,
    has_lease: bool,
) -> Option<Obstacle> {
    let Some(resident) = state.resident.as_deref() else {
        return Some(if state.live_steps > 0 { Obstacle::LineTaken } else { Obstacle::NotLoaded });
    };
    let is_reserved_by_another = access.writes() && state.reserved && !lookups.has_reserved();
    // A write need not check the cache first: storage will refuse it if that was stale.
    let must_check = !access.writes() || resident.holder == Holder::Other;

    if !has_lease && resident.holder == Holder::Me {
        Some(Obstacle::LeaseLapsed)
    } else if resident.tentative.is_some() || is_reserved_by_another {
        Some(Obstacle::LineTaken)
    } else if must_check && is_unchecked(resident, lookups) {
        Some(Obstacle::NotLoaded)
    } else {
        None
    }
}

/// Whether another process may have changed the tree without this access knowing.
pub(super) fn is_unchecked(resident: &Resident, lookups: &Lookups<'_>) -> bool {
    !resident.is_authoritative() && !lookups.is_fresh()
}

/// What a run of the body did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// It asked for records that are not in memory.
    Missed,
    OnlyRead,
    Edited,
    /// It edited, and touched a store-wide document or a name, so its tree alone cannot say whether it stands.
    EditedTentatively,
}

impl Effect {
    pub(super) fn of(tx: &Tx<'_>) -> Self {
        if !tx.misses.borrow().is_empty() || tx.missed_name.is_some() {
            Self::Missed
        } else if tx.commit.edits.is_empty() {
            Self::OnlyRead
        } else if tx.store_documents.is_empty() && !tx.commit.renames() {
            Self::Edited
        } else {
            Self::EditedTentatively
        }
    }
}

/// Why a run of the body is undone, to be made again.
pub(super) enum Repeat {
    AfterLoading,
    /// This version leaves the tree free. Another process may write after it, which shows only once it is flushed.
    AfterRelease(u64),
    /// It must have a write to itself, so that its conflict undoes no other commit.
    WithLineToItself,
}

pub(super) fn repeat(effect: Effect, is_unchecked: bool, released_at: Option<u64>, is_flushed: bool) -> Option<Repeat> {
    match effect {
        Effect::Missed => Some(Repeat::AfterLoading),
        Effect::OnlyRead if is_unchecked => Some(Repeat::AfterLoading),
        Effect::OnlyRead => released_at.map(Repeat::AfterRelease),
        Effect::EditedTentatively if !is_flushed => Some(Repeat::WithLineToItself),
        Effect::Edited | Effect::EditedTentatively => None,
    }
}
