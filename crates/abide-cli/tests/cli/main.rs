//! The built binary, used as people and scripts use it, against a strict model server on loopback.

mod approvals;
mod budgets;
mod cluster;
mod commands;
mod configuration;
mod failures;
mod kills;
mod mcp;
mod models;
mod processes;
mod recoveries;
mod remote;
mod service;
mod skills;
mod terminal;
mod world;
