//! What every route has in common: the table, extractors, replies, errors and connections.

mod error;
mod extract;
mod guard;
mod listen;
mod openapi;
mod query;
mod route;
mod traffic;

pub(crate) use self::{
    error::{Refusal, Result},
    extract::{App, Json, Path, Query, read_json},
    guard::Hosts,
    listen::listen,
    openapi::{Documented, Operation, document},
    route::{Route, router},
    traffic::Traffic,
};
