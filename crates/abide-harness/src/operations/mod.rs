//! What an operator does with a store. The agent knows none of it.

mod archive;
mod attachments;
mod attention;
mod diagnosis;
mod dormancy;
mod erasure;
mod handover;
mod search;
mod stopping;
mod upkeep;
mod usage;
mod versions;

pub(crate) use self::{
    archive::Archive,
    dormancy::DormancyTests,
    erasure::{ErasureHooks, admit_erasures},
    handover::{HandoverHooks, Leave},
    stopping::StopInput,
};
pub use self::{
    attention::{Attention, Need},
    diagnosis::{Cause, Finding},
    erasure::{Erased, Erasing, Forks, Labelled, Pruned, Retention},
    handover::Handover,
    search::{Hit, Hits, Search, words_of},
    usage::{By, UsageQuery, UsageRow, UsageRows},
};
