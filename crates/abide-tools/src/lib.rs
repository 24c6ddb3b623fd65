//! Environments and built-in tools for Abide.
//!
//! [`Local`] is this machine, [`remote`] reaches others, and [`InMemory`] is a file tree for tests. The tools [`read`],
//! [`write`](mod@write), [`edit`], [`search`] and [`bash`] work on any
//! [`Environment`](abide_harness::environment::Environment), and [`extensions`] has them ready to install, with
//! subagents, handoff, history search, `AGENTS.md` and skills.

#[cfg(feature = "scripts")]
pub mod code;
#[cfg(feature = "pdf")]
mod convert;
#[cfg_attr(not(feature = "scripts"), allow(dead_code, reason = "only code mode needs all of it"))]
mod declarations;
pub mod extensions;
pub mod guest;
mod in_memory;
mod local;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod memory;
#[cfg(feature = "scripts")]
mod quickjs;
mod ranking;
pub mod remote;
pub mod schedules;
#[cfg(feature = "scripts")]
pub mod scripts;
mod text;
mod tools;
#[cfg(feature = "traces")]
pub mod traces;
#[cfg(feature = "web")]
pub mod web;

#[cfg(feature = "pdf")]
pub use self::convert::{run_converter, set_converter};
pub use self::{
    in_memory::InMemory,
    local::{Local, Program, SandboxLimits, conceal_process, raise_open_file_limit},
    tools::{bash, edit, read, search, write},
};
