//! Keeping a conversation sendable, whatever gets into it.
//!
//! Entries never change, so every remedy is a `repair` entry whose edits change what a model sees of earlier ones.
//! A request thus stays a pure function of the transcript, and what was done can be read there.

pub(crate) mod clip;
pub(crate) mod images;
mod picture;
pub(crate) mod read_rest;
mod search;
mod suspects;

use abide_core::NewEntry;
use serde_json::json;

pub use self::picture::{FittedImage, UnusableImage};
pub(crate) use self::{
    search::{Finding, Search},
    suspects::Suspects,
};
use crate::{Edit, entry::Body, kind};

/// The entry that records these edits, unless there are none.
pub(crate) fn repair(reason: &str, detail: &str, edits: Vec<Edit>) -> Option<NewEntry> {
    let body = Body { messages: Vec::new(), data: json!({ "reason": reason, "detail": detail }), edits };
    (!body.edits.is_empty()).then(|| NewEntry::new(kind::REPAIR, &body))
}
