//! Tools, hooks, the registry, the ready-made extensions, and views.

mod approvals;
mod arguments;
mod attention;
mod calls;
mod code;
mod deferred;
mod durable_hooks;
mod events;
mod hooks;
mod late;
mod long_replies;
mod memory;
mod nested;
mod news;
mod order;
mod output;
mod parking;
mod questions;
mod ready_made;
mod recovery;
mod registry;
mod sharing;
mod subagents;
mod support;
mod values;
mod views;
