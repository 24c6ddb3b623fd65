//! The built binary, used as people and scripts use it, against a strict model server on loopback.

mod approvals;
mod budgets;
mod chat;
mod chat_remote;
mod cluster;
mod commands;
mod configuration;
mod demo;
mod erase;
mod failures;
mod imessage;
mod kills;
mod listening;
mod mcp;
mod models;
mod processes;
mod recoveries;
mod remote;
mod screen;
mod search;
mod service;
mod skills;
mod slack;
mod terminal;
mod world;
