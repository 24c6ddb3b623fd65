//! The adapters, tested through their public interface against loopback servers.

mod captured;
mod connections;
mod errors;
mod requests;
mod server;
mod settings;
mod streams;
mod support;
