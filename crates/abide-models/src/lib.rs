//! Model provider adapters for Abide.
//!
//! An adapter speaks one wire format, and implements [`Model`](abide_agent::Model) for any server that speaks it too.
//!
//! ```
//! use abide_models::OpenAiChat;
//!
//! let local = OpenAiChat::new("http://127.0.0.1:8080/v1")?.context_window(32_768);
//! let models = abide_models::from_env().with("local", local);
//! assert!(models.get("local").is_some());
//! # Ok::<(), abide_agent::Error>(())
//! ```

mod catalog;
mod chat;
mod env;
mod http;
mod portable;
#[cfg(feature = "testing")]
pub mod testing;

pub use self::{
    chat::{ChatDialect, OpenAiChat},
    env::{KEY_VARIABLES, default_model, from_env, from_lookup},
};
