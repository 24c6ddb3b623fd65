//! The built binary, used as people and scripts use it, against a strict model server on loopback.

mod approvals;
mod commands;
mod configuration;
mod failures;
mod kills;
mod processes;
mod terminal;
mod world;
