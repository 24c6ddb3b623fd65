//! Lists that come a page at a time.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::{Refusal, Result};

const LONGEST_PAGE: usize = 1000;

/// How many items to give.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct Limit(#[schemars(range(min = 1, max = LONGEST_PAGE))] usize);

impl Default for Limit {
    fn default() -> Self {
        Self(50)
    }
}

impl Limit {
    /// A client that asks for too many gets the longest page, and `next` leads to the rest.
    pub(super) fn get(self) -> Result<usize> {
        if self.0 == 0 { Err(Refusal::invalid("limit must be at least 1")) } else { Ok(self.0.min(LONGEST_PAGE)) }
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Paging<K> {
    /// How many items to give. The default is 50.
    #[serde(default)]
    pub(super) limit: Limit,
    /// The `next` of the previous page.
    pub(super) before: Option<K>,
}

/// Cuts a listing that was read with one item to spare down to `limit`. If there is more, gives the last item's key.
pub(super) fn cut<T, K: ToString>(items: &mut Vec<T>, limit: usize, key: impl Fn(&T) -> K) -> Option<String> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    items.last().filter(|_| has_more).map(|last| key(last).to_string())
}
