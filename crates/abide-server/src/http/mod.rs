//! What every route has in common: the table, extractors, replies, errors and connections.

mod cors;
mod error;
mod extract;
mod guard;
mod listen;
#[cfg_attr(not(feature = "describe"), allow(dead_code, reason = "only the generator reads descriptions"))]
mod openapi;
mod query;
mod route;
mod traffic;

#[cfg(feature = "describe")]
pub(crate) use self::openapi::document;
pub(crate) use self::{
    error::{Refusal, Result},
    extract::{App, Json, Path, Query, read_json},
    guard::Hosts,
    listen::listen,
    openapi::{Documented, Operation, committed_document},
    route::{Route, router},
    traffic::Traffic,
};
