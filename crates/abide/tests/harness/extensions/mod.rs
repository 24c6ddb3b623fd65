//! Tools, hooks, the registry, the ready-made extensions, and views.

mod approvals;
mod arguments;
mod calls;
mod events;
mod hooks;
mod output;
mod parking;
mod ready_made;
mod recovery;
mod registry;
mod subagents;
mod support;
mod views;
