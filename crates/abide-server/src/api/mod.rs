//! The route table. Each module lists its routes, with the least role that may call each, above their handlers.

#[cfg(not(all(feature = "channels", feature = "schedules")))]
mod absent;
mod attention;
mod blobs;
mod calls;
#[cfg(feature = "channels")]
mod channels;
mod chat;
mod control;
pub(crate) mod conversations;
mod creations;
mod diagnosis;
mod documents;
mod entries;
mod erasure;
mod extensions;
mod files;
#[cfg(feature = "schedules")]
mod memories;
mod metrics;
#[cfg(feature = "channels")]
mod outbox;
mod pages;
mod paging;
mod questions;
#[cfg(feature = "schedules")]
mod schedules;
mod search;
mod session;
mod settings;
mod submissions;
mod tasks;
mod tokens;
mod usage;
mod watch;

use crate::http::{self, Route};

pub(crate) fn routes() -> Vec<Route> {
    let modules = [
        pages::routes(),
        session::routes(),
        conversations::routes(),
        submissions::routes(),
        watch::routes(),
        chat::routes(),
        entries::routes(),
        blobs::routes(),
        control::routes(),
        settings::routes(),
        usage::routes(),
        tasks::routes(),
        calls::routes(),
        files::routes(),
        documents::routes(),
        attention::routes(),
        questions::routes(),
        #[cfg(feature = "schedules")]
        schedules::routes(),
        #[cfg(feature = "schedules")]
        memories::routes(),
        extensions::routes(),
        tokens::routes(),
        #[cfg(feature = "channels")]
        channels::routes(),
        #[cfg(feature = "channels")]
        outbox::routes(),
        erasure::routes(),
        search::routes(),
        diagnosis::routes(),
        metrics::routes(),
        #[cfg(not(all(feature = "channels", feature = "schedules")))]
        absent::routes(),
    ];
    modules.into_iter().flatten().collect()
}

/// The OpenAPI 3.1 document of every route, as `/openapi.json` serves it.
pub fn openapi() -> serde_json::Value {
    http::committed_document(&routes())
}

/// What the committed `openapi.json` should hold.
#[cfg(feature = "describe")]
pub fn generate_openapi() -> serde_json::Value {
    http::document(&routes())
}
