//! The body of a request. It borrows from the transcript, which is copied once, into the bytes that are sent.

use std::borrow::Cow;

use abide_agent::{ModelRequest, Thinking, ToolSpec};
use serde::Serialize;
use serde_json::Value;

use super::{
    ChatDialect, OpenAiChat,
    messages::{self, WireMessage},
};
use crate::{catalog, portable};

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(flatten)]
    dialect: DialectFields<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<WireMessage<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum DialectFields<'a> {
    Common {
        #[serde(skip_serializing_if = "Option::is_none")]
        max_tokens: Option<u64>,
    },
    OpenAi {
        #[serde(skip_serializing_if = "Option::is_none")]
        max_completion_tokens: Option<u64>,
        #[serde(skip_serializing_if = "str::is_empty")]
        prompt_cache_key: &'a str,
        store: bool,
    },
}

#[derive(Serialize)]
#[serde(tag = "type", content = "function", rename_all = "snake_case")]
enum Tool<'a> {
    Function { name: Cow<'a, str>, description: &'a str, parameters: &'a Value },
}

impl<'a> Body<'a> {
    pub(super) fn new(provider: &OpenAiChat, request: &'a ModelRequest) -> Self {
        let dialect = match provider.dialect {
            ChatDialect::Common => DialectFields::Common { max_tokens: request.max_output },
            ChatDialect::OpenAi => DialectFields::OpenAi {
                max_completion_tokens: request.max_output,
                prompt_cache_key: &request.cache_key,
                store: false,
            },
        };
        Self {
            model: &request.model.id,
            stream: true,
            stream_options: StreamOptions { include_usage: true },
            dialect,
            reasoning_effort: reasoning_effort(provider.dialect, request),
            tools: request.prompt.tools.iter().map(Tool::new).collect(),
            messages: messages::convert(provider, request),
        }
    }
}

impl<'a> Tool<'a> {
    fn new(spec: &'a ToolSpec) -> Self {
        Self::Function {
            name: portable::tool_name(&spec.name),
            description: &spec.description,
            parameters: &spec.parameters,
        }
    }
}

fn reasoning_effort(dialect: ChatDialect, request: &ModelRequest) -> Option<&'static str> {
    match request.thinking? {
        // Models that never think, and those that always do, refuse "none".
        Thinking::Off => catalog::find(&request.model.id).filter(|_| dialect == ChatDialect::OpenAi).map(|_| "none"),
        Thinking::Low => Some("low"),
        Thinking::Medium => Some("medium"),
        Thinking::High => Some("high"),
    }
}
