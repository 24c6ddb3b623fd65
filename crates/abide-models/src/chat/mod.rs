//! OpenAI's Chat Completions format, which most other servers speak too.

mod calls;
mod chunk;
mod details;
mod messages;
mod reply;
mod request;

pub(crate) use self::{reply::Reader, request::post};
