//! The place in a trace under which something belongs, as W3C Trace Context writes it.

use std::{fmt, str::FromStr};

use abide_core::Error;
use serde::{Deserialize, Serialize};

/// A span of a trace. Its text is that of a `traceparent` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TraceParent {
    /// The trace's id.
    pub trace: u128,
    /// The span's id.
    pub span: u64,
    /// Whether the trace is recorded. Nothing under one that is not gets a span.
    pub is_sampled: bool,
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "00-{:032x}-{:016x}-{:02x}", self.trace, self.span, u8::from(self.is_sampled))
    }
}

impl FromStr for TraceParent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut fields = text.trim().split('-');
        let mut number = |digits: usize| {
            let is_hex = |field: &&str| field.len() == digits && field.bytes().all(|digit| digit.is_ascii_hexdigit());
            u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
        };
        match (number(2), number(32), number(16), number(2)) {
            // Only a later version may have more fields.
            (Some(version @ ..0xff), Some(trace @ 1..), Some(span @ 1..), Some(flags))
                if version > 0 || fields.next().is_none() =>
            {
                Ok(Self { trace, span: span as u64, is_sampled: flags & 1 == 1 })
            }
            _ => Err(Error::invalid("a traceparent is `00-`, 32 hexadecimal digits, `-`, 16 more, and `-01`")),
        }
    }
}

impl From<TraceParent> for String {
    fn from(parent: TraceParent) -> Self {
        parent.to_string()
    }
}

impl TryFrom<String> for TraceParent {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}
