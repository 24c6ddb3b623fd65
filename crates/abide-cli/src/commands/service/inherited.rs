//! The variables of the shell that say how this machine reaches programs and the network.

use std::{env, path};

use anyhow::Result;

use super::utf8;

const PLAIN: [&str; 2] = ["PATH", "TZ"];

const PROXIES: [&str; 8] =
    ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "all_proxy", "http_proxy", "https_proxy", "no_proxy"];

/// Where certificates are. The last three are for commands and MCP servers.
const CERTIFICATES: [&str; 5] =
    ["SSL_CERT_DIR", "SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"];

/// Those that are set, as the service needs them.
pub(super) fn variables() -> Result<Vec<(&'static str, String)>> {
    let mut variables = Vec::new();
    for name in PLAIN.into_iter().chain(PROXIES).chain(CERTIFICATES) {
        let Some(mut value) = env::var_os(name) else { continue };
        if CERTIFICATES.contains(&name) {
            // The service has another working directory.
            value = env::join_paths(env::split_paths(&value).map(|path| path::absolute(&path).unwrap_or(path)))?;
        }
        variables.push((name, utf8(value)?));
    }
    Ok(variables)
}

pub(super) fn has_password(variables: &[(&str, String)]) -> bool {
    variables.iter().any(|(name, value)| PROXIES.contains(name) && value.contains('@'))
}
