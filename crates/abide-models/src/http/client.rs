//! Making connections, and saying why one could not be made.

use std::{error::Error, io, iter, net::IpAddr, time::Duration};

use abide_agent::ModelError;
use reqwest::{Client, redirect};

use super::Endpoint;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The only place where an HTTP client is built: without a cryptography provider, reqwest would panic.
pub(super) async fn build(endpoint: &Endpoint) -> Result<Client, ModelError> {
    // This fails if the application has chosen a provider already, and then its choice stands.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with far less C than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();

    let mut builder = Client::builder()
        .user_agent(concat!("abide/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect could take the key and the conversation to a server that nobody chose.
        .redirect(redirect::Policy::none());
    if is_local(endpoint.host()) {
        builder = builder.no_proxy();
    }
    if endpoint.url.scheme() == "http" {
        // No certificates are needed, so a machine without any will do.
        builder = builder.tls_certs_only([]);
    }

    // Loading certificates reads many files.
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    let built = built.map_err(|error| endpoint.transient(format_args!("was not asked: {error}")))?;
    built.map_err(|error| {
        let cause = root_cause(&error);
        endpoint.refused(format_args!("cannot be used: {cause}; install CA certificates or set SSL_CERT_FILE"))
    })
}

fn is_local(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

/// Explains a request that got no reply at all.
pub(super) fn explain(endpoint: &Endpoint, error: reqwest::Error) -> ModelError {
    let error = error.without_url();
    let cause = endpoint.quote(&root_cause(&error));
    let explained = match causes(&error).find_map(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::InvalidCertificate(_)) => endpoint.refused(format_args!(
            "has a certificate that is not trusted: {cause}; check `base_url`, or add its issuer to the system's \
             CA certificates"
        )),
        Some(_) if error.is_connect() => endpoint.refused(format_args!(
            "failed the TLS handshake: {cause}; if the server speaks plain HTTP, start `base_url` with http://"
        )),
        _ if let Some(proxy) = error.proxy_url() => endpoint.transient(format_args!(
            "cannot be reached through the proxy {proxy}: {cause}; check HTTPS_PROXY, HTTP_PROXY and NO_PROXY"
        )),
        _ if error.is_connect() => endpoint.transient(format_args!(
            "cannot be reached: {cause}; check that the server is running and that `base_url` is right"
        )),
        _ => endpoint.transient(format_args!("dropped the connection before it answered: {cause}")),
    };
    ModelError { unreachable: error.is_connect(), ..explained }
}

/// The innermost cause, which is the one that the operating system or the TLS library gave.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // An `io::Error` leaves the error that it wraps out of the chain of sources.
    iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}
