//! A script's `fetch`.

use std::{error::Error, iter, time::Duration};

use abide_agent::Result;
use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Client, Method, Response};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::{Host, Url};

use super::{MAX_BODY_BYTES, script::seconds};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(1);

/// The clients, which are built on first use.
#[derive(Default)]
pub(super) struct Http {
    /// For this machine, which no proxy can reach.
    direct: OnceCell<Client>,
    general: OnceCell<Client>,
}

impl Http {
    async fn client(&self, url: &Url) -> Result<&Client> {
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        let build = async || {
            // This fails if the application has chosen a provider already, and then its choice stands.
            #[allow(
                deprecated,
                reason = "ring lacks post-quantum key exchange, but builds with far less C than aws-lc"
            )]
            let _ = rustls::crypto::ring::default_provider().install_default();
            // The referrer would tell the target of a redirect about a key in the query.
            let builder = Client::builder().user_agent(concat!("abide/", env!("CARGO_PKG_VERSION"))).referer(false);
            let builder = if is_local { builder.no_proxy() } else { builder };
            // Loading certificates reads many files.
            let client = tokio::task::spawn_blocking(|| builder.build()).await?;
            client.context("cannot make requests; install CA certificates or set SSL_CERT_FILE")
        };
        if is_local { &self.direct } else { &self.general }.get_or_try_init(build).await
    }
}

#[derive(Deserialize)]
pub(super) struct Fetch {
    url: String,
    method: String,
    headers: Vec<(String, String)>,
    query: Vec<(String, String)>,
    /// In base 64.
    body: Option<String>,
    timeout: Option<f64>,
}

impl Fetch {
    /// Errors name only the origin, since the rest of a URL may hold a key.
    pub(super) async fn send(self, http: &Http) -> Result<Value> {
        let url = Url::parse(&self.url).context("fetch needs a whole URL")?;
        ensure!(["http", "https"].contains(&url.scheme()), "fetch needs a URL that starts with http:// or https://");
        let (origin, timeout) = (url.origin().ascii_serialization(), seconds(self.timeout, DEFAULT_TIMEOUT));
        let method = Method::from_bytes(self.method.to_uppercase().as_bytes())?;
        let mut request = http.client(&url).await?.request(method, url).query(&self.query);
        for (name, value) in self.headers {
            request = request.header(name, value);
        }
        if let Some(body) = self.body {
            request = request.body(BASE64_STANDARD.decode(body)?);
        }
        let exchange = async { receive(request.send().await.map_err(root_cause)?).await };
        let reply = tokio::time::timeout(timeout, exchange).await.map_err(|_| anyhow!("it took over {timeout:?}"));
        reply.flatten().with_context(|| format!("the request to {origin} failed"))
    }
}

async fn receive(mut response: Response) -> Result<Value> {
    let check = |bytes: u64| {
        ensure!(bytes <= MAX_BODY_BYTES as u64, "its body is over {} MiB", MAX_BODY_BYTES >> 20);
        Ok(())
    };
    check(response.content_length().unwrap_or(0))?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(root_cause)? {
        body.extend_from_slice(&chunk);
        check(body.len() as u64)?;
    }
    let headers = response.headers().iter();
    let headers =
        Vec::from_iter(headers.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()))));
    Ok(json!({
        "url": response.url().as_str(),
        "status": response.status().as_u16(),
        "status_text": response.status().canonical_reason().unwrap_or_default(),
        "headers": headers,
        "body": BASE64_STANDARD.encode(body),
    }))
}

fn root_cause(error: reqwest::Error) -> anyhow::Error {
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
    anyhow!(causes.last().map(ToString::to_string).unwrap_or_default())
}
