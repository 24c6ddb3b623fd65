//! What a store holds, and the traits behind which its backends and its clock stand. This crate runs nothing, and a
//! backend needs no other.
//!
//! Applications depend on `abide`, which re-exports what they need from here.

mod clock;
mod error;
mod fingerprint;
mod id;
mod json;
pub mod patch;
mod record;
pub mod restoration;
pub mod storage;

pub use self::{
    clock::{Clock, Timestamp},
    error::{Error, Result},
    id::{BlobId, ConversationId, EntryId, MailId, SubmissionId, TaskId, TreeId},
    json::Json,
    record::*,
};
