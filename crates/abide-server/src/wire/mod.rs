//! The tokens and receipts that clients send and receive. `/openapi.json` describes every other body.
//!
//! Requests refuse fields that they do not know, so that a misspelt one is never silently ignored. Only the
//! body of `useChat`, which is not ours, is an exception.

mod access;
mod chat;
mod conversations;
mod extensions;
#[cfg(feature = "schedules")]
mod schedules;
mod submissions;
mod tasks;

use abide_harness::Failure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(feature = "schedules")]
pub(crate) use self::schedules::*;
pub(crate) use self::{access::*, chat::*, conversations::*, extensions::*, submissions::*, tasks::*};
pub use self::{
    access::{IssuedToken, NewToken, Role, Token},
    submissions::{Submission, SubmissionStatus},
};

/// The body of every reply whose status is 400 or above.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ErrorReply {
    /// What went wrong.
    pub(crate) error: Failure,
}

/// The reply of a route that has nothing more to tell.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Done {}

/// One page of a list.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}List")]
pub(crate) struct List<T> {
    /// What is on it.
    pub(crate) items: Vec<T>,
    /// If there is more, what to pass as `before` to get it.
    pub(crate) next: Option<String>,
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self { items: items.into_iter().collect(), next: None }
    }
}
