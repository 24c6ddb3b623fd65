//! Conversations, context, the inbox, generation, compaction and usage.

mod budgets;
mod bytes;
mod compaction;
mod context;
mod cost;
mod crashes;
mod elsewhere;
mod erasure;
mod forks;
mod formats;
mod generation;
mod images;
mod inbox;
mod outages;
mod oversized;
mod prompt;
mod random_histories;
mod refusals;
mod retention;
mod retries;
mod search;
mod small_windows;
pub(crate) mod strict;
mod summaries;
mod support;
mod usage;
mod writes;
