//! Seeing a run through: starting it, following it, stopping it, and finding it again after a kill.

mod background;
mod changes;
mod follow;
mod locks;
mod outcome;
mod undelivered;

pub(crate) use self::{
    background::{abort, is_at_rest},
    changes::Changes,
    follow::Follower,
    locks::{Lock, Locks},
    outcome::Outcome,
    undelivered::{Ticket, Undelivered},
};
