//! A collector, as OpenTelemetry's variables describe it.

use std::time::Duration;

use abide_harness::Error;
use percent_encoding::percent_decode_str;
use prost::Message;
use reqwest::{
    Client, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
};

use super::protocol::{Attribute, ExportRequest, Resource, ResourceSpans, Scope, ScopeSpans, Span};

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Collector {
    url: Url,
    client: Client,
    resource: Resource,
}

/// Why spans did not arrive.
pub(super) struct Refusal {
    pub(super) why: String,
    pub(super) may_pass: bool,
}

impl Collector {
    /// No error repeats a value, since an address or a header may hold a key.
    pub(super) fn from_variables(lookup: &dyn Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        let get = |name: &str| lookup(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let is = |name, word: &str| get(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let option = |name: &str| {
            let both = [format!("OTEL_EXPORTER_OTLP_TRACES_{name}"), format!("OTEL_EXPORTER_OTLP_{name}")];
            both.into_iter().find_map(|variable| Some((get(&variable)?, variable)))
        };
        let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some((address, variable)) = option("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };

        let url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| Error::invalid(format!("{variable} must start with https:// or http://")))?;
        if !variable.contains("TRACES") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        if let Some((_, variable)) = option("PROTOCOL").filter(|(protocol, _)| !protocol.starts_with("http/")) {
            return Err(Error::invalid(format!("traces are sent over HTTP, so {variable} must be http/protobuf")));
        }

        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"))]);
        if let Some((list, variable)) = option("HEADERS") {
            for (name, value) in pairs(&list, &variable)? {
                let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
                let (name, value) =
                    header.ok_or_else(|| Error::invalid(format!("{variable} has characters that HTTP forbids")))?;
                headers.insert(name, value);
            }
        }
        let client = abide_http::client_builder(&url).default_headers(headers).timeout(TIMEOUT).build();
        let client = client.map_err(|error| Error::invalid(abide_http::root_cause(&error)))?;
        Ok(Some(Self { url, client, resource: resource(&get)? }))
    }

    pub(super) fn encode(&self, spans: Vec<Span>) -> Vec<u8> {
        let scope = Scope { name: "abide".into(), version: env!("CARGO_PKG_VERSION").into() };
        let scope_spans = vec![ScopeSpans { scope, spans }];
        ExportRequest { resource_spans: vec![ResourceSpans { resource: self.resource.clone(), scope_spans }] }
            .encode_to_vec()
    }

    pub(super) async fn send(&self, request: Vec<u8>) -> Result<(), Refusal> {
        match self.client.post(self.url.clone()).body(request).send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) => {
                let may_pass = [429, 502, 503, 504].contains(&status.as_u16());
                Err(Refusal { why: format!("the collector answered {status}"), may_pass })
            }
            Err(error) => {
                let cause = abide_http::root_cause(&error.without_url());
                Err(Refusal { why: format!("the collector cannot be reached: {cause}"), may_pass: true })
            }
        }
    }
}

fn resource(get: &dyn Fn(&str) -> Option<String>) -> Result<Resource, Error> {
    const VARIABLE: &str = "OTEL_RESOURCE_ATTRIBUTES";
    const SERVICE: &str = "service.name";
    let mut given = pairs(&get(VARIABLE).unwrap_or_default(), VARIABLE)?;
    let named = given.extract_if(.., |(key, _)| key == SERVICE).last().map(|(_, name)| name);
    given.push((SERVICE.into(), get("OTEL_SERVICE_NAME").or(named).unwrap_or_else(|| "abide".into())));
    Ok(Resource { attributes: given.iter().map(|(key, value)| Attribute::text(key, value)).collect() })
}

fn pairs(list: &str, variable: &str) -> Result<Vec<(String, String)>, Error> {
    let pair = |item: &str| {
        let (key, value) =
            item.split_once('=').ok_or_else(|| Error::invalid(format!("write {variable} as NAME=VALUE,NAME=VALUE")))?;
        Ok((key.trim().into(), percent_decode_str(value.trim()).decode_utf8_lossy().into()))
    };
    list.split(',').filter(|item| !item.trim().is_empty()).map(pair).collect()
}
