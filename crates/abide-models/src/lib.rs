//! Model provider adapters for Abide.
//!
//! An adapter speaks one wire format, and implements [`Model`](abide_vocabulary::Model) for any server that speaks it too:
//! [`Anthropic`], [`OpenAiResponses`], [`Gemini`] and [`OpenAiChat`]. [`from_env`] sets up the well-known providers
//! whose keys are at hand, and [`from_config`] adds those that a configuration file describes.
//!
//! ```
//! use abide_models::OpenAiChat;
//!
//! let local = OpenAiChat::new("http://127.0.0.1:8080/v1")?.context_window(32_768);
//! let models = abide_models::from_env().with("local", local);
//! assert!(models.get("local").is_some());
//! # Ok::<(), abide_core::Error>(())
//! ```

mod adapters;
mod answer;
mod anthropic;
mod catalog;
mod chat;
mod config;
mod env;
mod gemini;
mod http;
mod lessons;
mod portable;
mod presets;
mod probe;
mod provider;
mod quirks;
mod refused_tools;
mod reply;
mod responses;
mod schema;
mod schema_texts;
mod send;
#[cfg(feature = "testing")]
pub mod testing;
mod transcript;

pub use self::{
    adapters::{Anthropic, Gemini, OpenAiChat, OpenAiResponses},
    catalog::{Changes, ModelConfig, ModelInfo, Price, Surcharge, ThinkingControl, ThinkingLevels},
    config::ProviderConfig,
    env::{default_model, from_config, from_env, from_lookup, well_known_providers},
    presets::KEY_VARIABLES,
    probe::Probed,
    provider::{Api, Provider},
    quirks::ChatDialect,
};
