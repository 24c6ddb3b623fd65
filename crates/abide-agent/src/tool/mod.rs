//! The task that runs one call.

mod approval;
mod check;
mod execute;
mod late;
pub mod nested;
mod order;
mod outline;
mod result;
mod task;
pub(crate) mod twins;
mod unknown;

pub(crate) use self::{
    approval::LaterApproval,
    late::{FirstTurn, LateCall, waiting_for_a_person},
    order::{LOOKAHEAD, Lineup},
    result::Ending,
    task::{Standing, ToolTask},
    unknown::{UnknownEffect, UnknownEffects},
};
pub use self::{
    approval::{Approval, Decide, Decision},
    outline::calls_below,
    task::{CallSummary, call_of},
};

/// The most that a call's arguments or result may take up, leaving room for the rest of the record that holds them.
const MAX_PAYLOAD_BYTES: usize = abide_core::MAX_RECORD_BYTES - (1 << 20);
