//! OpenAI's Chat Completions format, which most other servers speak too.

mod calls;
mod chunk;
mod details;
mod messages;
mod reply;
mod request;

use serde::{Deserialize, Serialize};

pub(crate) use self::{reply::Reader, request::post};
use crate::http::Endpoint;

const OLLAMA_PORT: u16 = 11434;

/// The fields and roles that a Chat Completions server expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChatDialect {
    /// What nearly every server accepts: the `system` role, `max_tokens` and `reasoning_effort`.
    Common,
    /// OpenAI's own: the `developer` role, `max_completion_tokens`, `prompt_cache_key` and `store: false`.
    OpenAi,
    /// `reasoning.effort`, and cache markers for Claude.
    OpenRouter,
    /// `thinking.type`, and `reasoning_content` on every past reply.
    DeepSeek,
    /// `reasoning_effort`, which can always turn thinking off.
    Ollama,
    /// `chat_template_kwargs.enable_thinking`.
    Vllm,
    /// The same as vLLM's.
    #[serde(rename = "llama.cpp", alias = "llamacpp", alias = "llama-cpp")]
    LlamaCpp,
}

impl ChatDialect {
    /// The dialect that a server's address suggests.
    pub(crate) fn of(endpoint: &Endpoint) -> Self {
        let is_at =
            |domain| endpoint.host().strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
        let hosted = [
            ("api.openai.com", Self::OpenAi),
            ("openrouter.ai", Self::OpenRouter),
            ("api.deepseek.com", Self::DeepSeek),
        ];
        match hosted.into_iter().find(|(domain, _)| is_at(*domain)) {
            Some((_, dialect)) => dialect,
            None if endpoint.port() == Some(OLLAMA_PORT) => Self::Ollama,
            None => Self::Common,
        }
    }
}
