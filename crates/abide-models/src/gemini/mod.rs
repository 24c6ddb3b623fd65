//! Google's Gemini format.

mod contents;
mod reply;
mod request;

pub(crate) use self::{reply::Reader, request::post};
