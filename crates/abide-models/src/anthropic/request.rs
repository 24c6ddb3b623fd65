//! The body and headers of a request.

use std::{borrow::Cow, ops::Not, sync::Arc};

use abide_vocabulary::{ModelError, Thinking, ToolSpec};
use reqwest::header::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    CacheControl, Cacheable, mark_last,
    messages::{self, Block, WireMessage},
};
use crate::{
    Changes, ThinkingControl,
    catalog::{self, Family},
    http::Post,
    portable,
    provider::Exchange,
    quirks::EagerInput,
    schema_texts::{self, SchemaText},
    transcript::{Said, Transcript, Turn},
};

const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const INLINE_TOOLS_BETA: &str = "inline-tools-2026-09-15";
const EAGER_INPUT_BETA: &str = "fine-grained-tool-streaming-2025-05-14";
const SMALLEST_BUDGET: u64 = 1024;

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    stream: bool,
    max_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Cacheable<Tool<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Cacheable<Block<'a>>>,
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
pub(super) struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: SchemaText,
    #[serde(skip_serializing_if = "Not::not")]
    defer_loading: bool,
    #[serde(skip_serializing_if = "Not::not")]
    eager_input_streaming: bool,
}

impl<'a> Tool<'a> {
    pub(super) fn new(spec: &'a ToolSpec, exchange: &Exchange<'_>) -> Self {
        Self {
            name: portable::tool_name(&spec.name),
            description: &spec.description,
            input_schema: schema_texts::portable(&spec.parameters),
            defer_loading: false,
            eager_input_streaming: eager_input(exchange) == Some(EagerInput::Field),
        }
    }

    /// A tool that the model is never shown. Without a deferred tool from the start, the first change of tools
    /// misses the cache.
    fn placeholder() -> Self {
        Self {
            name: "__abide_reserved".into(),
            description: "Reserved. It cannot be called.",
            input_schema: schema_texts::portable(&Arc::new(json!({ "type": "object", "properties": {} }))),
            defer_loading: true,
            eager_input_streaming: false,
        }
    }
}

/// What a request says about thinking.
#[derive(Clone, Copy)]
enum Mode {
    /// Nothing, which leaves a current model to its own default.
    Unstated,
    /// Nothing, to a model that then does not think.
    Unused,
    Disabled,
    Budget(u64),
    Adaptive(Option<Thinking>),
}

pub(crate) fn post(exchange: &Exchange<'_>, transcript: &Transcript<'_>) -> Result<Post, ModelError> {
    let max_tokens = exchange.max_output.unwrap_or(exchange.model.max_output);
    let mode = Mode::choose(exchange, transcript, max_tokens);
    let marker = CacheControl::of(exchange.provider);

    let mut tools: Vec<_> = transcript.tools.iter().map(|spec| Tool::new(spec, exchange).into()).collect();
    mark_last(&mut tools, marker);
    // A deferred tool is refused unless it stands beside an active one.
    if transcript.changes == Changes::Appended && !tools.is_empty() {
        tools.push(Tool::placeholder().into());
    }
    let mut system = Vec::from_iter(transcript.instructions.clone().map(|text| Block::Text { text }.into()));
    mark_last(&mut system, marker);

    let id = &exchange.request.model.id;
    let anthropic_version = exchange.provider.quirks.body_version;
    let body = Body {
        model: anthropic_version.is_none().then_some(id),
        anthropic_version,
        stream: true,
        max_tokens,
        thinking: mode.config(exchange.family.binds_thinking()),
        output_config: output_config(exchange, mode),
        tools,
        system,
        messages: messages::convert(exchange, transcript, !matches!(mode, Mode::Unused | Mode::Disabled), marker),
    };
    let mut post = exchange.provider.endpoint.post(headers(exchange, transcript)?, &body)?;
    if body.model.is_none() {
        post.call(id, "streamRawPredict");
    }
    Ok(post)
}

fn output_config(exchange: &Exchange<'_>, mode: Mode) -> Option<Value> {
    let mut config = None;
    if let Mode::Adaptive(Some(level)) = mode {
        config = Some(json!({ "effort": catalog::effort(level) }));
    }
    if let Some(schema) = exchange.constraint {
        config.get_or_insert(json!({}))["format"] = json!({ "type": "json_schema", "schema": schema });
    }
    config
}

/// Only Claude holds arguments back, and other servers may refuse to be asked.
fn eager_input(exchange: &Exchange<'_>) -> Option<EagerInput> {
    matches!(exchange.family, Family::Claude { .. }).then_some(exchange.provider.quirks.eager_input)
}

fn headers(exchange: &Exchange<'_>, transcript: &Transcript<'_>) -> Result<HeaderMap, ModelError> {
    let mut headers = exchange.provider.headers()?;
    let betas = [
        headers.get("anthropic-beta").and_then(|configured| configured.to_str().ok()),
        exchange.family.binds_thinking().then_some(BINDING_BETA),
        (transcript.changes == Changes::Appended).then_some(INLINE_TOOLS_BETA),
        (eager_input(exchange) == Some(EagerInput::Beta)).then_some(EAGER_INPUT_BETA),
    ];
    let betas = betas.into_iter().flatten().collect::<Vec<_>>().join(",");
    if let Some(betas) = HeaderValue::try_from(betas).ok().filter(|betas| !betas.is_empty()) {
        headers.insert("anthropic-beta", betas);
    }
    Ok(headers)
}

impl Mode {
    fn choose(exchange: &Exchange<'_>, transcript: &Transcript<'_>, max_tokens: u64) -> Self {
        let control = exchange.model.thinking;
        let budget =
            |level| Some(catalog::budget(level).min(max_tokens / 2)).filter(|budget| *budget >= SMALLEST_BUDGET);
        match (control, exchange.model.level(exchange.request.thinking)) {
            (ThinkingControl::Never, _) => Self::Unused,
            (ThinkingControl::Unknown, None) => Self::Unstated,
            // Other servers that speak this format know the older form.
            (ThinkingControl::Budget | ThinkingControl::Unknown, level) => {
                level.and_then(budget).filter(|_| may_start_thinking(transcript)).map_or(Self::Unused, Self::Budget)
            }
            (_, Some(Thinking::Off)) => Self::Disabled,
            (ThinkingControl::Optional, None) if !exchange.family.binds_thinking() => Self::Unstated,
            (_, level) => Self::Adaptive(level),
        }
    }

    fn config(self, is_bound: bool) -> Option<Value> {
        let mut config = match self {
            Self::Unstated | Self::Unused => return None,
            Self::Disabled => return Some(json!({ "type": "disabled" })),
            Self::Budget(tokens) => json!({ "type": "enabled", "budget_tokens": tokens }),
            Self::Adaptive(_) => json!({ "type": "adaptive", "display": "summarized" }),
        };
        if is_bound {
            // Otherwise every request after a compaction would be refused, for holding blocks from before it.
            config["block_binding"] = json!({ "prefix_mismatch_behavior": "drop_block" });
        }
        Some(config)
    }
}

/// A budget cannot be given in the middle of a round of calls that began without thinking, as another model's does.
fn may_start_thinking(transcript: &Transcript<'_>) -> bool {
    let replies = transcript.turns.iter().rev().filter_map(|turn| match turn {
        Turn::Reply(said) => Some(said),
        _ => None,
    });
    let round = replies.take_while(|said| said.iter().any(|part| matches!(part, Said::Call { .. })));
    round.last().is_none_or(|first| first.first().and_then(messages::thinking).is_some())
}
