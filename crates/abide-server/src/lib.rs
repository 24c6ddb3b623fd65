//! Abide's HTTP API and web inspector, by which many people watch and steer the conversations of one harness.
//!
//! ```no_run
//! # async fn host(harness: abide_harness::Harness, secret: String) -> std::io::Result<()> {
//! let server = abide_server::Server::builder(harness).operator_token(&secret).build();
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:7750").await?;
//! server.serve(listener).await
//! # }
//! ```
//!
//! [`Server::router`] gives the same routes to mount in an application of your own. [`Tokens`] lets other people in.

mod access;
mod api;
mod chat;
mod http;
mod input;
mod server;
mod watch;
pub mod wire;

#[cfg(feature = "describe")]
#[doc(hidden)]
pub use self::api::generate_openapi;
pub use self::{
    access::{Tokens, generate_secret},
    api::openapi,
    server::{Limits, Server, ServerBuilder},
};
