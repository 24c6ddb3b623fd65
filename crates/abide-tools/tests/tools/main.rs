//! The environments and tools, on real files and processes.

mod bash;
mod conformance;
mod edit;
mod files;
mod images;
#[cfg(target_os = "linux")]
mod processes;
mod read;
mod support;
