//! Google's Gemini format.

mod contents;
mod reply;
mod request;

pub(crate) use self::{contents::NO_SIGNATURE, reply::Reader, request::post};
