//! The body of a request, in each dialect.

use std::borrow::Cow;

use abide_agent::{ModelError, Thinking, ToolSpec};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    ChatDialect,
    messages::{self, WireMessage},
};
use crate::{
    ThinkingControl, catalog::effort, http::Post, portable, provider::Exchange, schema, transcript::Transcript,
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
    Function { name: Cow<'a, str>, description: &'a str, parameters: Cow<'a, Value> },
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
        parameters: schema::with_object_root(&spec.parameters),
    }
}

fn options(exchange: &Exchange<'_>) -> Map<String, Value> {
    let (provider, request) = (exchange.provider, exchange.request);
    let mut options = vec![("stream_options", json!({ "include_usage": true }))];
    if provider.dialect == ChatDialect::OpenAi {
        options.extend(request.max_output.map(|tokens| ("max_completion_tokens", tokens.into())));
        options.extend((!request.cache_key.is_empty()).then(|| ("prompt_cache_key", json!(request.cache_key))));
        let retains = provider.long_cache && exchange.family.takes_cache_retention();
        options.extend(retains.then(|| ("prompt_cache_retention", "24h".into())));
        options.push(("store", false.into()));
    } else {
        options.extend(request.max_output.map(|tokens| ("max_tokens", tokens.into())));
    }
    options.into_iter().chain(thinking(exchange)).map(|(name, value)| (name.into(), value)).collect()
}

fn thinking(exchange: &Exchange<'_>) -> Option<(&'static str, Value)> {
    use ChatDialect::{Common, DeepSeek, LlamaCpp, Ollama, OpenAi, OpenRouter, Vllm};

    let dialect = exchange.provider.dialect;
    let control = match (dialect, exchange.model.thinking) {
        // These servers take the switch whatever the model.
        (DeepSeek | LlamaCpp | Ollama | Vllm, ThinkingControl::Unknown) => ThinkingControl::Optional,
        (_, control) => control,
    };
    let level = control.level(exchange.request.thinking)?;
    let is_on = level != Thinking::Off;
    Some(match dialect {
        Common | Ollama | OpenAi => ("reasoning_effort", effort(level).into()),
        OpenRouter => ("reasoning", json!({ "effort": effort(level) })),
        DeepSeek => ("thinking", json!({ "type": if is_on { "enabled" } else { "disabled" } })),
        LlamaCpp | Vllm => ("chat_template_kwargs", json!({ "enable_thinking": is_on })),
    })
}
