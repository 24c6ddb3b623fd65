//! Abide's records, storage trait, commit line and task scheduler. This crate knows nothing of models.

mod clock;
mod error;
mod id;
mod json;
mod record;
pub mod storage;

pub use self::{
    clock::{Clock, ManualClock, SystemClock, Timestamp},
    error::{Error, Result},
    id::{BlobId, ConversationId, EntryId, MailId, SubmissionId, TaskId, TreeId},
    json::Json,
    record::*,
};
