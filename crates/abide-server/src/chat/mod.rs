//! The AI SDK's UI message stream.
//!
//! A page's list of messages is never believed: what a model sees is in the store. The list only says which message is
//! new, and where the page has gone back to. An answer is worked out from the store too, so any server can resume it.

mod answer;
mod branch;
mod chunks;
mod history;
mod message;
mod readers;

pub(crate) use self::{
    answer::Answer,
    branch::Chat,
    history::history,
    message::{Terms, decisions, input_id_of, submit_of},
    readers::Readers,
};
