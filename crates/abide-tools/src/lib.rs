//! Environments and built-in tools for Abide.
//!
//! [`Local`] is this machine, and [`InMemory`] a file tree for tests. The tools [`read`], [`write`](mod@write),
//! [`edit`] and [`bash`] work on any [`Environment`](abide_agent::environment::Environment), and [`extensions`] has them
//! ready to install, with subagents, handoff and history search.

pub mod extensions;
mod local;
mod memory;
mod tools;

pub use self::{
    local::{Local, conceal_process},
    memory::InMemory,
    tools::{bash, edit, read, write},
};
