//! The body of a request, in each dialect.

use std::borrow::Cow;

use abide_vocabulary::{ModelError, Thinking, ToolSpec};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::messages::{self, WireMessage};
use crate::{
    catalog::effort,
    http::Post,
    portable,
    provider::Exchange,
    quirks::ThinkingField,
    schema_texts::{self, SchemaText},
    transcript::Transcript,
};

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(flatten)]
    options: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: Cow<'a, str>, description: &'a str, parameters: SchemaText },
}

pub(crate) fn post(exchange: &Exchange<'_>, transcript: &Transcript<'_>) -> Result<Post, ModelError> {
    let body = Body {
        model: &exchange.request.model.id,
        stream: true,
        options: options(exchange),
        tools: transcript.tools.iter().copied().map(tool).collect(),
        messages: messages::convert(exchange, transcript),
    };
    exchange.provider.endpoint.post(exchange.provider.headers()?, &body)
}

fn tool(spec: &ToolSpec) -> Tool<'_> {
    Tool::Function {
        name: portable::tool_name(&spec.name),
        description: &spec.description,
        parameters: schema_texts::portable(&spec.parameters),
    }
}

fn options(exchange: &Exchange<'_>) -> Map<String, Value> {
    let Exchange { provider, request, family, .. } = exchange;
    let quirks = &provider.quirks;
    let usual_limit_field = if family.refuses_max_tokens() { "max_completion_tokens" } else { "max_tokens" };
    let retains = quirks.retention && provider.long_cache && family.takes_cache_retention();
    let options = [
        quirks.stream_options.then(|| ("stream_options", json!({ "include_usage": true }))),
        exchange.max_output.map(|tokens| (quirks.output_limit_field.unwrap_or(usual_limit_field), tokens.into())),
        (quirks.cache_key && !request.cache_key.is_empty()).then(|| ("prompt_cache_key", json!(request.cache_key))),
        retains.then(|| ("prompt_cache_retention", "24h".into())),
        quirks.retention.then(|| ("store", false.into())),
        exchange.constraint.map(|schema| {
            let format = json!({ "name": "answer", "strict": true, "schema": schema });
            ("response_format", json!({ "type": "json_schema", "json_schema": format }))
        }),
    ];
    options.into_iter().flatten().chain(thinking(exchange)).map(|(name, value)| (name.into(), value)).collect()
}

fn thinking(exchange: &Exchange<'_>) -> Vec<(&'static str, Value)> {
    let Some(level) = exchange.model.level(exchange.request.thinking) else { return Vec::new() };
    let is_on = level != Thinking::Off;
    let plain = ("reasoning_effort", effort(level).into());
    match exchange.provider.quirks.thinking_field {
        ThinkingField::Effort => vec![plain],
        ThinkingField::NestedEffort => vec![("reasoning", json!({ "effort": effort(level) }))],
        ThinkingField::TypeAndEffort if is_on => vec![("thinking", json!({ "type": "enabled" })), plain],
        ThinkingField::TypeAndEffort => vec![("thinking", json!({ "type": "disabled" }))],
        ThinkingField::Enabled => vec![("reasoning", json!({ "enabled": is_on }))],
        ThinkingField::Template => vec![("chat_template_kwargs", json!({ "enable_thinking": is_on }))],
    }
}
