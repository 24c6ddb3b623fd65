//! The inspector's cookie. Browsers send it to every port of the host, so it holds a pass and never the token.

use axum::http::{HeaderMap, HeaderName, header, uri::Authority};

use super::Pass;

pub(crate) type SetCookie = [(HeaderName, String); 1];

/// Browsers share a host's cookies between its ports, so the port is part of the name.
fn name(request: &HeaderMap) -> String {
    let port = request.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()?.port_u16());
    port.map_or_else(|| "abide".into(), |port| format!("abide_{port}"))
}

pub(super) fn pass(request: &HeaderMap) -> Option<Pass> {
    // A page on another port is the same site, and some of its requests carry the cookie but no origin.
    if request.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return None;
    }
    let start = name(request) + "=";
    let mut pairs = request.get_all(header::COOKIE).iter().flat_map(|all| all.as_bytes().split(|byte| *byte == b';'));
    Pass::read(pairs.find_map(|pair| pair.trim_ascii().strip_prefix(start.as_bytes()))?)
}

pub(crate) fn set(request: &HeaderMap, pass: &str) -> SetCookie {
    write(request, pass, Pass::LIFE.as_secs())
}

pub(crate) fn clear(request: &HeaderMap) -> SetCookie {
    write(request, "", 0)
}

/// With no `Path`, the browser keeps it to the `/v1` that set it, wherever that is mounted.
fn write(request: &HeaderMap, value: &str, seconds: u64) -> SetCookie {
    let name = name(request);
    let is_secure = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{name}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"))]
}
