//! What is assumed of a model. Limits and prices come from a table, and capabilities from the family and version in
//! its id, so that a new release works before the table knows of it.

mod family;
mod price;
mod table;

use abide_agent::{ModelLimits, Thinking};
use serde::{Deserialize, Serialize};

pub use self::price::{Price, Surcharge};
pub(crate) use self::{
    family::Family,
    table::{Vendor, ids},
};

/// What an adapter assumes of a model.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// Input and output together, in tokens.
    pub context_window: u64,
    /// The longest reply, in tokens.
    pub max_output: u64,
    /// What it costs, if that is known.
    pub price: Option<Price>,
    /// Whether it is sent images.
    pub images: bool,
    /// How its thinking is steered.
    pub thinking: ThinkingControl,
    /// How it is told of changes to the prompt and tools.
    pub changes: Changes,
}

impl Default for ModelInfo {
    /// The cautious assumptions about a model of which nothing is known.
    fn default() -> Self {
        info("", None)
    }
}

/// Overrides for the fields of a model's [`ModelInfo`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    /// Its window. Unless `max_output` is set too, a reply gets at most a quarter.
    pub context_window: Option<u64>,
    /// Its longest reply.
    pub max_output: Option<u64>,
    /// What it costs.
    pub price: Option<Price>,
    /// Whether it is sent images.
    pub images: Option<bool>,
    /// How its thinking is steered.
    pub thinking: Option<ThinkingControl>,
    /// How it is told of changes. A format that cannot send them so does the next best thing.
    pub changes: Option<Changes>,
}

/// How a model's thinking is steered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ThinkingControl {
    /// Nothing is known. A level is passed on, but `Off` is not, since many models refuse it.
    Unknown,
    /// It does not think, and is never asked to.
    Never,
    /// By a budget of tokens.
    Budget,
    /// By a level, or turned off.
    Optional,
    /// By a level. It cannot stop thinking, so `Off` asks for the lowest.
    Always,
}

/// How a model is told that its prompt or tools have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Changes {
    /// The start of the request is rewritten, which empties the provider's cache.
    Rebuilt,
    /// New instructions are appended, but a change of tools rewrites the start.
    Instructions,
    /// Both are appended.
    Appended,
}

impl ModelConfig {
    pub(crate) fn apply(&self, info: &mut ModelInfo) {
        // A small window must keep most of its room for input.
        let fitting = self.context_window.map_or(info.max_output, |window| info.max_output.min(window.div_ceil(4)));
        *info = ModelInfo {
            context_window: self.context_window.unwrap_or(info.context_window),
            max_output: self.max_output.unwrap_or(fitting),
            price: self.price.or(info.price),
            images: self.images.unwrap_or(info.images),
            thinking: self.thinking.unwrap_or(info.thinking),
            changes: self.changes.unwrap_or(info.changes),
        };
    }
}

impl ThinkingControl {
    /// The nearest level to `wanted` that the model takes, if it should be sent one.
    pub(crate) fn level(self, wanted: Option<Thinking>) -> Option<Thinking> {
        match (self, wanted?) {
            (Self::Never, _) | (Self::Unknown, Thinking::Off) => None,
            (Self::Always, Thinking::Off) => Some(Thinking::Low),
            (_, level) => Some(level),
        }
    }
}

/// A level as an effort, in the words that the providers share.
pub(crate) fn effort(level: Thinking) -> &'static str {
    match level {
        Thinking::Off => "none",
        Thinking::Low => "low",
        Thinking::Medium => "medium",
        Thinking::High => "high",
    }
}

/// A level as a number of tokens.
pub(crate) fn budget(level: Thinking) -> u64 {
    match level {
        Thinking::Off => 0,
        Thinking::Low => 2048,
        Thinking::Medium => 8192,
        Thinking::High => 24_576,
    }
}

/// What is assumed of a model that is bought from `vendor`. One vendor's prices say nothing about another's.
pub(crate) fn info(id: &str, vendor: Option<Vendor>) -> ModelInfo {
    let family = Family::of(id);
    let ModelLimits { context_window, max_output } = table::limits(id).unwrap_or_default();
    ModelInfo {
        context_window,
        max_output,
        price: vendor.and_then(|vendor| table::price(id, vendor)),
        images: family != Family::DeepSeek,
        thinking: family.thinking(),
        changes: family.changes(),
    }
}
