//! Abide is a durable harness for AI agents. Conversations, model requests, tool calls and application state are
//! stored as they happen, so an agent survives `kill -9`, runs for months, forks, and is steered by many at once.
//!
//! ```
//! use abide::{Extension, Harness, Input, Script, ScriptedModel, Tool, storage::Memory};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Search {
//!     /// Words to look for.
//!     query: String,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> abide::Result<()> {
//! let search = Tool::new("search_issues", "Search the tracker", |args: Search, _call| async move {
//!     Ok(format!("1 open issue about {}", args.query))
//! });
//! let model = ScriptedModel::new(|request| match request.follows_tools() {
//!     false => Script::call("search_issues", serde_json::json!({ "query": "login" })),
//!     true => Script::text(format!("Yes: {}.", request.last_text())),
//! });
//!
//! // For real work: `Sqlite::open("agent.db").await?`, `.models(abide::models::from_env())` and `.model(…)`.
//! let harness = Harness::builder(Memory::new())
//!     .scripted(model)
//!     .install(Extension::new("issues").tool(search.replay_safe()))
//!     .open()
//!     .await?;
//! harness.resume();
//!
//! let chat = harness.conversation("support").await?;
//! let answer = chat.ask(Input::text("Is the login bug known?").request_id("msg-17")).await?;
//! assert_eq!(answer.text, "Yes: 1 open issue about login.");
//! harness.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | Noun | Start at |
//! |---|---|
//! | Conversation | [`Conversation`], [`Settings`] |
//! | Entry | [`Entry`], [`Write`] |
//! | Task | [`Task`], [`Tool`], [`Extension`] |
//! | Submission | [`Input`], [`Submission`] |
//! | Document | [`Document`], [`Tx`] |
//!
//! The features `sqlite`, `jsonl`, `models` and `tools` are on by default. `postgres`, `server`, `channels` (the
//! outbox), `imessage`, `slack`, `scripts` and `mcp` are not. `testing` adds the conformance suites, a
//! storage that fails on demand, and loopback model servers.

pub use abide_agent::*;
#[cfg(feature = "channels")]
pub use abide_channels as channels;
/// The records and engine underneath, for those who write a storage backend.
pub use abide_core as core;
#[cfg(feature = "models")]
pub use abide_models as models;
#[cfg(feature = "server")]
pub use abide_server as server;
#[cfg(feature = "tools")]
pub use abide_tools as tools;

/// The storage trait and its backends.
pub mod storage {
    pub use abide_core::storage::*;
    #[cfg(feature = "jsonl")]
    pub use abide_storage::Jsonl;
    #[cfg(feature = "sqlite")]
    pub use abide_storage::Sqlite;
    #[cfg(feature = "postgres")]
    pub use abide_storage::{Postgres, PostgresUrl};
}
