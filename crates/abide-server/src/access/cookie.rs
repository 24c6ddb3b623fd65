//! The inspector's cookie. It holds the token, so it works on every node and ends when that is revoked.

use axum::http::{HeaderMap, HeaderName, header, uri::Authority};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

const LIFE_SECONDS: u32 = 30 * 24 * 3600;

pub(crate) type SetCookie = [(HeaderName, String); 1];

/// Browsers share a host's cookies between its ports, so the port is part of the name.
fn name(request: &HeaderMap) -> String {
    let port = request.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok()?.port_u16());
    port.map_or_else(|| "abide".into(), |port| format!("abide_{port}"))
}

pub(super) fn secret(request: &HeaderMap) -> Option<String> {
    // A page on another port is the same site, and some of its requests carry the cookie but no origin.
    if request.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return None;
    }
    let start = name(request) + "=";
    let mut pairs = request.get_all(header::COOKIE).iter().flat_map(|all| all.as_bytes().split(|byte| *byte == b';'));
    let value = pairs.find_map(|pair| pair.trim_ascii().strip_prefix(start.as_bytes()))?;
    Some(percent_decode(value).decode_utf8().ok()?.into())
}

pub(crate) fn set(request: &HeaderMap, secret: &str) -> SetCookie {
    write(request, secret, LIFE_SECONDS)
}

pub(crate) fn clear(request: &HeaderMap) -> SetCookie {
    write(request, "", 0)
}

/// With no `Path`, the browser keeps it to the `/v1` that set it, wherever that is mounted.
fn write(request: &HeaderMap, secret: &str, seconds: u32) -> SetCookie {
    let (name, value) = (name(request), utf8_percent_encode(secret, NON_ALPHANUMERIC));
    let is_secure = request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    [(header::SET_COOKIE, format!("{name}={value}; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"))]
}
