//! OpenAI's Responses format. Every request holds the whole history, so that recovery needs no state on the server.

mod input;
mod reply;
mod request;

pub(crate) use self::{reply::Reader, request::post};
use crate::provider::Exchange;

/// The server refuses a lower limit.
const SMALLEST_OUTPUT_LIMIT: u64 = 16;

fn output_limit(exchange: &Exchange<'_>) -> Option<u64> {
    exchange.max_output.map(|tokens| tokens.max(SMALLEST_OUTPUT_LIMIT))
}
