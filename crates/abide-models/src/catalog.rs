//! The limits and list prices of well-known models. Any other id works too, with cautious limits and no price.

use abide_agent::{ModelLimits, Usage};

/// What is known about one model.
pub(crate) struct Known {
    id: &'static str,
    limits: ModelLimits,
    price: Price,
}

/// US dollars per million tokens.
struct Price {
    input: f64,
    output: f64,
    cache_read: f64,
    cache_write: f64,
}

/// OpenAI charges more for a request with more input than this, so it also serves as the context window.
const LONG_CONTEXT: u64 = 272_000;
const GPT: ModelLimits = ModelLimits { context_window: LONG_CONTEXT, max_output: 128_000 };

const KNOWN: &[Known] = &[
    Known {
        id: "gpt-6.2-sol",
        limits: GPT,
        price: Price { input: 2.0, output: 10.0, cache_read: 0.1, cache_write: 2.5 },
    },
    Known {
        id: "gpt-6-luna",
        limits: GPT,
        price: Price { input: 0.1, output: 0.5, cache_read: 0.01, cache_write: 0.125 },
    },
];

pub(crate) fn find(id: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|known| known.id == id)
}

/// The limits of a model, within the configured context window if there is one.
pub(crate) fn limits(id: &str, context_window: Option<u64>) -> ModelLimits {
    let limits = find(id).map(|known| known.limits).unwrap_or_default();
    match context_window {
        // A small window must keep most of its room for input.
        Some(context_window) => ModelLimits { context_window, max_output: limits.max_output.min(context_window / 4) },
        None => limits,
    }
}

impl Known {
    /// An estimate in US dollars.
    pub(crate) fn cost(&self, usage: &Usage) -> f64 {
        let is_long = usage.tokens().saturating_sub(usage.output) > LONG_CONTEXT;
        let (input_factor, output_factor) = if is_long { (2.0, 1.5) } else { (1.0, 1.0) };
        let input = usage.input as f64 * self.price.input
            + usage.cache_read as f64 * self.price.cache_read
            + usage.cache_write as f64 * self.price.cache_write;
        (input * input_factor + usage.output as f64 * self.price.output * output_factor) / 1e6
    }
}
