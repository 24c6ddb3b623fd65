//! A destination that posts signed JSON, in the scheme of [Standard Webhooks](https://www.standardwebhooks.com).

mod events;

use std::{sync::Arc, time::Duration};

use abide_harness::Error;
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, StatusCode, Url, header::CONTENT_TYPE};
use serde_json::json;
use sha2::Sha256;
use tokio::sync::Semaphore;

pub use self::events::Events;
use crate::{Destination, Parcel, Policy, Prepared, SendError, http};

const MIN_SECRET_BYTES: usize = 24;
const TIMEOUT: Duration = Duration::from_secs(30);

/// A receiver that does not answer must not use up the connections that runs need.
const MOST_AT_ONCE: usize = 32;

/// Posts each message to one URL, as `{"type", "timestamp", "address", "data"}`. The type is the message's text.
///
/// The receiver must ignore a `webhook-id` that it has seen: an attempt whose reply was lost is repeated.
#[derive(Clone)]
pub struct Webhook {
    url: Url,
    signer: Hmac<Sha256>,
    client: Client,
    turns: Arc<Semaphore>,
}

impl Webhook {
    /// A webhook with its secret, which is `whsec_` and then at least 24 random bytes in Base64.
    pub fn new(url: &str, secret: &str) -> Result<Self, Error> {
        let url = http::parse_url("a webhook's address", url)?;
        let secret = secret.trim();
        let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
        let signer = key.filter(|key| key.len() >= MIN_SECRET_BYTES).and_then(|key| Hmac::new_from_slice(&key).ok());
        let signer = signer.ok_or_else(|| {
            Error::invalid(format!(
                "a webhook's secret must be at least {MIN_SECRET_BYTES} bytes in Base64; make one with \
                 `echo whsec_$(openssl rand -base64 32)`"
            ))
        })?;
        Ok(Self { client: http::client_for(&url)?, url, signer, turns: Arc::new(Semaphore::new(MOST_AT_ONCE)) })
    }

    /// The `webhook-signature` header for a `webhook-id`, a `webhook-timestamp` and a body.
    pub fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        let signer = self.signer.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body);
        format!("v1,{}", BASE64_STANDARD.encode(signer.finalize().into_bytes()))
    }
}

#[async_trait]
impl Destination for Webhook {
    fn policy(&self) -> Policy {
        Policy { honours_key: true, timeout: TIMEOUT, ..Policy::default() }
    }

    async fn prepare(&self, _: &Parcel) -> Result<Prepared, SendError> {
        let turn = self.turns.clone().acquire_owned().await;
        Ok(Prepared { guard: Some(Box::new(turn)), ..Prepared::default() })
    }

    async fn send(&self, parcel: &Parcel) -> Result<(), SendError> {
        let timestamp = jiff::Timestamp::from_millisecond(parcel.at.0).unwrap_or_default();
        let mut body =
            json!({ "type": parcel.text, "timestamp": timestamp, "address": parcel.address, "data": parcel.data });
        if let Some(file) = &parcel.file {
            let data = BASE64_STANDARD.encode(&file.bytes);
            body["type"] = "file".into();
            body["file"] = json!({ "name": file.name, "media_type": file.media_type, "data": data });
        }
        let body = body.to_string();
        let seconds = parcel.started_at.0.div_euclid(1000);
        let request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &parcel.key)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", self.sign(&parcel.key, seconds, body.as_bytes()));
        let response = request.body(body).send().await.map_err(|error| http::no_reply("the webhook", error))?;

        let status = response.status();
        let reason = format!("the webhook answered {status}");
        let is_passing = [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_EARLY, StatusCode::TOO_MANY_REQUESTS];
        if status.is_success() {
            Ok(())
        } else if status.is_server_error() || is_passing.contains(&status) {
            Err(SendError::Retry { reason, after: http::retry_after(&response) })
        } else if status.is_redirection() {
            Err(SendError::Rejected(format!("{reason}, and redirects are not followed; give it the final URL")))
        } else {
            Err(SendError::Rejected(reason))
        }
    }
}
