//! Conversations, context, the inbox, generation, compaction and usage.

mod compaction;
mod context;
mod cost;
mod crashes;
mod elsewhere;
mod forks;
mod generation;
mod inbox;
mod prompt;
mod random_histories;
mod retries;
mod summaries;
mod support;
mod usage;
mod writes;
