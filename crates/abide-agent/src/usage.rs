//! Tokens and cost.

use std::ops::AddAssign;

use abide_core::is_default;
use serde::{Deserialize, Serialize};

/// Tokens and cost. The counts are disjoint: `input` leaves out what was read from or written to a cache.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Input tokens that no cache was involved in.
    #[serde(skip_serializing_if = "is_default")]
    pub input: u64,
    /// Output tokens, reasoning included.
    #[serde(skip_serializing_if = "is_default")]
    pub output: u64,
    /// Input tokens read from the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    /// Input tokens written to the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    /// US dollars, where known.
    #[serde(skip_serializing_if = "is_default")]
    pub cost: f64,
}

impl Usage {
    /// All tokens, in and out.
    pub fn tokens(&self) -> u64 {
        [self.output, self.cache_read, self.cache_write].into_iter().fold(self.input, u64::saturating_add)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        // JSON has no infinity, and a total that cannot be read back would end the conversation.
        self.cost = Some(self.cost + other.cost).filter(|cost| cost.is_finite()).unwrap_or(self.cost);
    }
}
