//! Keeps other web pages from driving the server through its user's browser.

use std::{net::IpAddr, sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Refusal, Result};

/// What a reply says about itself unless its handler knows better.
const CAUTIONS: [(header::HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'; sandbox"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
    (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

/// The names that the server answers to. Any other may be one that a web page has pointed at this machine.
#[derive(Clone, Default)]
pub(crate) struct Hosts {
    pub(crate) named: Vec<String>,
    pub(crate) listening: Option<IpAddr>,
    /// The other sites whose pages may call it.
    pub(crate) origins: Vec<String>,
}

impl Hosts {
    fn names(&self, authority: &str) -> bool {
        self.named.iter().any(|named| named.eq_ignore_ascii_case(authority))
    }

    fn allows(&self, authority: &Authority) -> bool {
        let host = authority.host();
        let is_ours = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            // Unlike a name, an address cannot be pointed elsewhere, so a server on all interfaces takes any.
            Ok(ip) => ip.is_loopback() || self.listening.is_some_and(|own| own == ip || own.is_unspecified()),
            Err(_) => host.eq_ignore_ascii_case("localhost"),
        };
        is_ours || self.names(host) || self.names(authority.as_str())
    }

    /// Gives the request's origin, if that is another site which may call the server.
    fn check(&self, request: &Request) -> Result<Option<HeaderValue>> {
        let named = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let Some(host) = named.as_ref().or(request.uri().authority()).filter(|host| self.allows(host)) else {
            let message = "this server does not answer to that host name; its operator can add it to [server] hosts";
            return Err(Refusal::new(StatusCode::FORBIDDEN, "wrong_host", message));
        };
        let Some(origin) = request.headers().get(header::ORIGIN) else { return Ok(None) };
        // A proxy may have replaced the host, but not the origin.
        match origin.to_str().ok().and_then(|origin| origin.split_once("://")) {
            Some(("http" | "https", origin)) if host == origin || self.names(origin) => Ok(None),
            _ if self.origins.iter().any(|named| named.as_bytes().eq_ignore_ascii_case(origin.as_bytes())) => {
                Ok(Some(origin.clone()))
            }
            _ => {
                let message =
                    "other web pages may not use this server; its operator can add a site to [server] origins";
                Err(Refusal::new(StatusCode::FORBIDDEN, "wrong_origin", message))
            }
        }
    }
}

pub(super) async fn guard(State(hosts): State<Arc<Hosts>>, request: Request, next: Next) -> Response {
    // The path itself is not logged, since it may hold a chat's address.
    let route = request.extensions().get::<MatchedPath>().cloned();
    let method = request.method().clone();
    let start = Instant::now();
    let mut response = match hosts.check(&request) {
        Ok(None) => next.run(request).await,
        Ok(Some(origin)) => super::cors::answer(origin, request, next).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in CAUTIONS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    let route = route.as_ref().map(MatchedPath::as_str);
    tracing::debug!(%method, route, status = response.status().as_u16(), ms = start.elapsed().as_millis());
    response
}
