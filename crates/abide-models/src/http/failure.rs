//! Turns a server's complaint into what the harness should do and what a person should fix.
//!
//! Codes decide first, then the status, and wording last: rate limits and overflows both talk about tokens.

use std::time::{Duration, SystemTime};

use abide_agent::{ModelError, ModelErrorKind};
use reqwest::{
    Response, StatusCode,
    header::{HeaderMap, LOCATION, RETRY_AFTER},
};
use serde_json::Value;

use super::{Endpoint, parse_json};

const QUOTA_CODE_ENDINGS: &[&str] =
    &["insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "usage_limit_exceeded"];
const OVERFLOW_CODES: &[&str] = &["context_length_exceeded", "exceed_context_size_error", "request_too_large"];
const AUTHENTICATION_CODES: &[&str] = &["invalid_api_key", "authentication_error"];
const RATE_LIMIT_CODES: &[&str] = &["rate_limit_exceeded", "rate_limit_error"];
const REFUSAL_CODES: &[&str] = &["invalid_request_error", "content_filter", "content_policy_violation"];

/// Gateways pass on the words of whichever provider is behind them, so every format needs all of these.
const OVERFLOW_WORDS: &[&str] = &[
    "exceeds the context window",
    "maximum context length",
    "prompt is too long",
    "prompt too long",
    "exceeds the available context size",
];

/// A reply that is not a stream, or an error inside one.
pub(crate) struct Failure {
    /// Absent for an error inside a stream.
    status: Option<StatusCode>,
    headers: HeaderMap,
    body: Body,
}

enum Body {
    /// The error object, out of its wrapping.
    Json(Value),
    WebPage,
    Text(String),
}

impl Failure {
    pub(super) fn of_response(response: &Response, body: &str) -> Self {
        Self { status: Some(response.status()), headers: response.headers().clone(), body: Body::parse(body) }
    }

    /// The error that an event's data holds.
    pub(crate) fn of_event(data: &str) -> Self {
        Self { status: None, headers: HeaderMap::new(), body: Body::parse(data) }
    }

    pub(crate) fn explain(&self, endpoint: &Endpoint) -> ModelError {
        let words = self.body.words();
        let kind = self.kind(&words.to_lowercase());
        let mut message = match self.status {
            Some(status) if self.is_not_a_stream() => format!("{endpoint} answered {status}, but not with a stream"),
            Some(status) => format!("{endpoint} answered HTTP {}", status.as_u16()),
            None => format!("{endpoint} failed in mid-reply"),
        };
        let words = endpoint.quote(&words);
        if !words.is_empty() {
            message = format!("{message}: {}", words.trim_end_matches('.'));
        }
        if let Some(remedy) = self.remedy(kind, endpoint) {
            message = format!("{message}; {remedy}");
        }
        ModelError { retry_after: self.retry_after(), ..ModelError::new(kind, message) }
    }

    fn kind(&self, words: &str) -> ModelErrorKind {
        let codes = self.body.codes();
        let has_code = |known: &[&str]| codes.iter().any(|code| known.contains(code));
        let status = self.effective_status();
        let says_overflow = OVERFLOW_WORDS.iter().any(|overflow| words.contains(overflow))
            || (words.contains("input token count") && words.contains("exceeds the maximum"));
        let is_rate_limit = has_code(RATE_LIMIT_CODES) || status == Some(429);

        if status == Some(402) || codes.iter().any(|code| QUOTA_CODE_ENDINGS.iter().any(|end| code.ends_with(end))) {
            return ModelErrorKind::Quota;
        }
        if has_code(AUTHENTICATION_CODES) || status == Some(401) {
            return ModelErrorKind::Authentication;
        }
        if has_code(OVERFLOW_CODES) || (!is_rate_limit && (status == Some(413) || says_overflow)) {
            return ModelErrorKind::Overflow;
        }
        let should_retry = self.header("x-should-retry").and_then(|advice| advice.parse().ok());
        let should_retry = should_retry.unwrap_or(match status {
            _ if is_rate_limit => true,
            Some(status) => matches!(status, 408 | 409 | 500..),
            None => !has_code(REFUSAL_CODES),
        });
        if should_retry { ModelErrorKind::Transient } else { ModelErrorKind::Refused }
    }

    /// The HTTP status, or the one that the error gives as its code when it came after a 200.
    fn effective_status(&self) -> Option<u64> {
        match (self.status, &self.body) {
            (Some(status), _) if !status.is_success() || self.is_not_a_stream() => Some(status.as_u16().into()),
            (_, Body::Json(error)) => {
                let code = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
                code.filter(|code| (400..600).contains(code))
            }
            _ => None,
        }
    }

    /// Whether the server reported success, and sent neither events nor an error.
    fn is_not_a_stream(&self) -> bool {
        let is_error = matches!(&self.body, Body::Json(error) if error["message"].is_string());
        self.status.is_some_and(|status| status.is_success()) && !is_error
    }

    fn remedy(&self, kind: ModelErrorKind, endpoint: &Endpoint) -> Option<String> {
        Some(match (kind, self.status.map(|status| status.as_u16())) {
            (ModelErrorKind::Authentication, _) => endpoint.key.remedy(),
            (ModelErrorKind::Quota, _) => "add credit or raise the limit with the provider".into(),
            (ModelErrorKind::Refused, Some(300..400)) => {
                let target = self.header(LOCATION.as_str()).and_then(|target| target.split('?').next());
                let target = endpoint.quote(target.unwrap_or("another address"));
                format!("redirects are not followed, so change `base_url` if you trust {target}")
            }
            (ModelErrorKind::Refused, Some(403)) => format!("access is denied; {}", endpoint.key.remedy()),
            (ModelErrorKind::Refused, Some(404 | 405)) => {
                "check the model id, and `base_url`, which usually ends in /v1".into()
            }
            (ModelErrorKind::Refused, _) if self.is_not_a_stream() || matches!(self.body, Body::WebPage) => {
                "check that `base_url` names an API that can stream; it usually ends in /v1".into()
            }
            _ => return None,
        })
    }

    fn retry_after(&self) -> Option<Duration> {
        let delay = |name, per_second: f64| {
            Duration::try_from_secs_f64(self.header(name)?.parse::<f64>().ok()? / per_second).ok()
        };
        delay("retry-after-ms", 1000.0).or_else(|| delay(RETRY_AFTER.as_str(), 1.0)).or_else(|| {
            let date = |name| httpdate::parse_http_date(self.header(name)?).ok();
            // Measured on the server's own clock if it tells the time, since ours may differ.
            let now = date("date").unwrap_or_else(SystemTime::now);
            Some(date(RETRY_AFTER.as_str())?.duration_since(now).unwrap_or_default())
        })
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

impl Body {
    fn parse(text: &str) -> Self {
        let Ok(mut json) = parse_json::<Value>(text) else {
            return if text.trim_start().starts_with('<') { Self::WebPage } else { Self::Text(text.into()) };
        };
        let wrapped = ["/error", "/0/error", "/choices/0/error"]
            .iter()
            .find_map(|path| json.pointer_mut(path).filter(|error| !error.is_null()).map(Value::take));
        match wrapped {
            Some(Value::String(words)) => {
                let detail = json["message"].as_str().map(|detail| format!(": {detail}")).unwrap_or_default();
                Self::Json(serde_json::json!({ "message": words + &detail, "code": json["code"] }))
            }
            error => Self::Json(error.unwrap_or(json)),
        }
    }

    fn codes(&self) -> Vec<&str> {
        match self {
            Self::Json(error) => ["code", "type"].iter().filter_map(|field| error[field].as_str()).collect(),
            _ => Vec::new(),
        }
    }

    fn words(&self) -> String {
        match self {
            // Gateways put the words of the provider behind them in `metadata.raw`.
            Self::Json(error) => match (error["message"].as_str(), error["metadata"]["raw"].as_str()) {
                (Some(message), Some(raw)) => format!("{message}: {raw}"),
                (Some(message), None) => message.into(),
                (None, _) => error.to_string(),
            },
            Self::WebPage => "it sent an HTML page".into(),
            Self::Text(text) => text.clone(),
        }
    }
}
