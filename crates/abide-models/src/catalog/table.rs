//! The limits and list prices of well-known models, as of December 2026.

use abide_agent::ModelLimits;

use super::{Price, Surcharge};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Vendor {
    Anthropic,
    DeepSeek,
    Google,
    OpenAi,
    OpenRouter,
}

struct Row(Vendor, &'static str, ModelLimits, Price);

const CLAUDE: ModelLimits = ModelLimits { context_window: 1_000_000, max_output: 128_000 };
/// Some of these take more, but only at a higher price.
const GPT: ModelLimits = ModelLimits { context_window: 272_000, max_output: 128_000 };
const GEMINI: ModelLimits = ModelLimits { context_window: 1_048_576, max_output: 65_536 };
const DEEPSEEK: ModelLimits = ModelLimits { context_window: 1_000_000, max_output: 384_000 };

const LONG_GPT: Surcharge = Surcharge { above: GPT.context_window, input_factor: 2.0, output_factor: 1.5 };
const LONG_HAIKU: Surcharge = Surcharge { above: 100_000, input_factor: 5.0, output_factor: 5.0 };

const SONNET: Price = listed(2.0, 10.0, 0.1, Some(2.5), None);
const OPUS: Price = listed(4.0, 20.0, 0.2, Some(5.0), None);

const TABLE: &[Row] = &[
    Row(Vendor::Anthropic, "claude-sonnet-5-6", CLAUDE, SONNET),
    Row(Vendor::Anthropic, "claude-sonnet-5-5", CLAUDE, SONNET),
    Row(Vendor::Anthropic, "claude-opus-5-6", CLAUDE, OPUS),
    Row(Vendor::Anthropic, "claude-opus-5-5", CLAUDE, OPUS),
    Row(Vendor::Anthropic, "claude-haiku-5-5", CLAUDE, listed(0.1, 0.5, 0.01, Some(0.125), Some(LONG_HAIKU))),
    Row(Vendor::OpenAi, "gpt-6.2-sol", GPT, listed(2.0, 10.0, 0.1, Some(2.5), Some(LONG_GPT))),
    Row(Vendor::OpenAi, "gpt-6-luna", GPT, listed(0.1, 0.5, 0.01, Some(0.125), Some(LONG_GPT))),
    Row(Vendor::Google, "gemini-3.8-flash", GEMINI, listed(1.5, 7.5, 0.15, None, None)),
    Row(Vendor::DeepSeek, "deepseek-flash", DEEPSEEK, listed(0.3, 1.2, 0.006, None, None)),
    Row(Vendor::OpenRouter, "anthropic/claude-sonnet-5.6", CLAUDE, SONNET),
];

const fn listed(input: f64, output: f64, read: f64, write: Option<f64>, surcharge: Option<Surcharge>) -> Price {
    Price { input, output, cache_read: Some(read), cache_write: write, surcharge }
}

pub(crate) fn ids(vendor: Vendor) -> impl Iterator<Item = &'static str> {
    TABLE.iter().filter(move |Row(seller, ..)| *seller == vendor).map(|Row(_, id, ..)| *id)
}

pub(super) fn limits(id: &str) -> Option<ModelLimits> {
    rows(id).next().map(|Row(_, _, limits, _)| *limits)
}

pub(super) fn price(id: &str, vendor: Vendor) -> Option<Price> {
    rows(id).find(|Row(seller, ..)| *seller == vendor).map(|Row(.., price)| *price)
}

/// Gateways put the maker before a model's id, and may write its version with a dot.
fn rows(id: &str) -> impl Iterator<Item = &'static Row> {
    fn words(id: &str) -> impl Iterator<Item = &str> {
        id.rsplit('/').next().unwrap_or(id).split(['-', '.'])
    }
    TABLE.iter().filter(move |Row(_, known, ..)| words(known).eq(words(id)))
}
