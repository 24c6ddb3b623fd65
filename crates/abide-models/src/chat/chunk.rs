//! One event of a streamed reply. Servers leave out, or set to null, any field that they like.

use abide_agent::Usage;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

#[derive(Deserialize)]
pub(super) struct Chunk {
    pub(super) choices: Option<Vec<Choice>>,
    /// Loosely typed, so that odd accounting never costs a reply.
    pub(super) usage: Option<Value>,
    error: Option<IgnoredAny>,
    object: Option<String>,
}

impl Chunk {
    pub(super) fn is_error(&self) -> bool {
        self.error.is_some()
            || self.object.as_deref() == Some("error")
            || self.choices.iter().flatten().any(|choice| choice.error.is_some())
    }
}

#[derive(Deserialize)]
pub(super) struct Choice {
    pub(super) delta: Option<Delta>,
    pub(super) finish_reason: Option<String>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct Delta {
    pub(super) content: Option<String>,
    pub(super) refusal: Option<String>,
    pub(super) reasoning_content: Option<String>,
    pub(super) reasoning: Option<String>,
    pub(super) tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
pub(super) struct CallDelta {
    pub(super) index: Option<i64>,
    pub(super) id: Option<String>,
    pub(super) function: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
pub(super) struct FunctionDelta {
    pub(super) name: Option<String>,
    /// A fragment of JSON text, or from some servers the whole object.
    pub(super) arguments: Option<Value>,
}

/// The name that reasoning came under, and must go back under.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReasoningField {
    ReasoningContent,
    Reasoning,
}

impl ReasoningField {
    /// The field that a stored block's opaque data names.
    pub(super) fn of(opaque: &Value) -> Self {
        if opaque["field"] == "reasoning" { Self::Reasoning } else { Self::ReasoningContent }
    }

    pub(super) fn to_opaque(self) -> Value {
        match self {
            Self::ReasoningContent => json!({ "field": "reasoning_content" }),
            Self::Reasoning => json!({ "field": "reasoning" }),
        }
    }
}

/// Usage as the format counts it: running totals, with cached tokens inside the prompt's.
#[derive(Default)]
pub(super) struct Counters {
    prompt: u64,
    completion: u64,
    cache_read: u64,
    cache_write: u64,
    cost: Option<f64>,
}

impl Counters {
    /// Overwrites the totals that `usage` has.
    pub(super) fn update(&mut self, usage: &Value) {
        let details = &usage["prompt_tokens_details"];
        for (total, reported) in [
            (&mut self.prompt, usage["prompt_tokens"].as_u64()),
            (&mut self.completion, usage["completion_tokens"].as_u64()),
            (&mut self.cache_read, details["cached_tokens"].as_u64().or(usage["prompt_cache_hit_tokens"].as_u64())),
            (&mut self.cache_write, details["cache_write_tokens"].as_u64()),
        ] {
            *total = reported.unwrap_or(*total);
        }
        self.cost = usage["cost"].as_f64().filter(|cost| *cost >= 0.0).or(self.cost);
    }

    /// Disjoint counts, at the billed cost or else at what `estimate` gives.
    pub(super) fn usage(&self, estimate: impl FnOnce(&Usage) -> f64) -> Usage {
        let usage = Usage {
            input: self.prompt.saturating_sub(self.cache_read).saturating_sub(self.cache_write),
            output: self.completion,
            cache_read: self.cache_read,
            cache_write: self.cache_write,
            cost: 0.0,
        };
        Usage { cost: self.cost.unwrap_or_else(|| estimate(&usage)), ..usage }
    }
}
