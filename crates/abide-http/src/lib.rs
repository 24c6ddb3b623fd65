//! What Abide's clients of providers, chat services, MCP servers and its own API have in common.

mod json;

use std::{error::Error, io, iter, net::IpAddr, time::Duration};

use reqwest::{Client, ClientBuilder, Url, redirect};

pub use self::json::mend_surrogates;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The start of every client: without the cryptography provider that this installs, reqwest would panic.
///
/// The client suits the scheme and host of `url`, and follows no redirect. Building one for HTTPS reads many files.
pub fn client_builder(url: &Url) -> ClientBuilder {
    // This fails if the application has chosen a provider already, and then its choice stands.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with far less C than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let builder = Client::builder()
        .user_agent(concat!("abide/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect could take a key or a conversation to a server that nobody chose.
        .redirect(redirect::Policy::none());
    let builder = if is_local(url) { builder.no_proxy() } else { builder };
    // Plain HTTP needs no certificates, so a machine without any will do.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

/// Whether a URL names this machine, which no proxy can reach.
pub fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

/// The innermost cause, which is the one that the operating system or the TLS library gave.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// An error, and then each of its causes.
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // An `io::Error` leaves the error that it wraps out of the chain of sources.
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
