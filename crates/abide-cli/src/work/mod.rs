//! Seeing a run through: starting it, following it, stopping it, and finding it again after a kill.

mod background;
mod changes;
mod follow;
mod locks;
mod outcome;
mod retries;
mod stale;
mod subagents;
mod undelivered;

pub(crate) use self::{
    background::{abort, is_at_rest},
    changes::{Changes, working_directory},
    follow::{Follower, how_to_continue},
    locks::{Lock, Locks},
    outcome::Outcome,
    retries::{NeverReached, hasten},
    stale::{is_answer, stale_outcome},
    subagents::{News, Subagents},
    undelivered::{Ticket, Undelivered},
};
