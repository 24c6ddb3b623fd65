//! Anthropic's Messages format.

mod messages;
mod reply;
mod request;

use serde::Serialize;

pub(crate) use self::{reply::Reader, request::post};
use crate::Provider;

pub(crate) const VERSION: &str = "2023-06-01";

/// Marks the end of a prefix that Claude should cache.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename = "ephemeral")]
pub(crate) struct CacheControl {
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<&'static str>,
}

impl CacheControl {
    pub(crate) fn of(provider: &Provider) -> Self {
        Self { ttl: provider.long_cache.then_some("1h") }
    }
}

/// Something that can carry a cache marker.
#[derive(Serialize)]
struct Cacheable<T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

impl<T> From<T> for Cacheable<T> {
    fn from(item: T) -> Self {
        Self { item, cache_control: None }
    }
}

fn mark_last<T>(items: &mut [Cacheable<T>], marker: CacheControl) {
    if let Some(last) = items.last_mut() {
        last.cache_control = Some(marker);
    }
}
