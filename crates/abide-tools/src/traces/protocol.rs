//! The part of OTLP's messages that is sent, with the field numbers of `opentelemetry/proto/trace/v1`.

use prost::Message;

#[derive(Message)]
pub(super) struct ExportRequest {
    #[prost(message, repeated, tag = "1")]
    pub(super) resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
pub(super) struct ResourceSpans {
    #[prost(message, required, tag = "1")]
    pub(super) resource: Resource,
    #[prost(message, repeated, tag = "2")]
    pub(super) scope_spans: Vec<ScopeSpans>,
}

#[derive(Clone, Message)]
pub(super) struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub(super) attributes: Vec<Attribute>,
}

#[derive(Message)]
pub(super) struct ScopeSpans {
    #[prost(message, required, tag = "1")]
    pub(super) scope: Scope,
    #[prost(message, repeated, tag = "2")]
    pub(super) spans: Vec<Span>,
}

#[derive(Message)]
pub(super) struct Scope {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, tag = "2")]
    pub(super) version: String,
}

#[derive(Message)]
pub(super) struct Span {
    #[prost(bytes, tag = "1")]
    pub(super) trace_id: Vec<u8>,
    #[prost(bytes, tag = "2")]
    pub(super) span_id: Vec<u8>,
    #[prost(bytes, tag = "4")]
    pub(super) parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub(super) name: String,
    #[prost(int32, tag = "6")]
    pub(super) kind: i32,
    #[prost(fixed64, tag = "7")]
    pub(super) start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    pub(super) end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub(super) attributes: Vec<Attribute>,
    #[prost(message, optional, tag = "15")]
    pub(super) status: Option<Status>,
}

pub(super) const KIND_INTERNAL: i32 = 1;
pub(super) const KIND_CLIENT: i32 = 3;

#[derive(Message)]
pub(super) struct Status {
    #[prost(int32, tag = "3")]
    code: i32,
}

impl Status {
    pub(super) const ERROR: Self = Self { code: 2 };
}

#[derive(Clone, Message)]
pub(super) struct Attribute {
    #[prost(string, tag = "1")]
    pub(super) key: String,
    #[prost(message, required, tag = "2")]
    value: AnyValue,
}

/// Exactly one field is set.
#[derive(Clone, Message)]
struct AnyValue {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
    #[prost(int64, optional, tag = "3")]
    count: Option<i64>,
    #[prost(double, optional, tag = "4")]
    amount: Option<f64>,
    #[prost(message, optional, tag = "5")]
    list: Option<ArrayValue>,
}

#[derive(Clone, Message)]
struct ArrayValue {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

impl Attribute {
    pub(super) fn text(key: &str, text: impl ToString) -> Self {
        Self { key: key.into(), value: AnyValue { text: Some(text.to_string()), ..AnyValue::default() } }
    }

    pub(super) fn count(key: &str, count: u64) -> Self {
        let count = Some(i64::try_from(count).unwrap_or(i64::MAX));
        Self { key: key.into(), value: AnyValue { count, ..AnyValue::default() } }
    }

    pub(super) fn amount(key: &str, amount: f64) -> Self {
        Self { key: key.into(), value: AnyValue { amount: Some(amount), ..AnyValue::default() } }
    }

    pub(super) fn in_list(self) -> Self {
        let list = Some(ArrayValue { values: vec![self.value] });
        Self { key: self.key, value: AnyValue { list, ..AnyValue::default() } }
    }
}
