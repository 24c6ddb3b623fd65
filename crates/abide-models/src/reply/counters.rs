//! Usage, which streams report as running totals.

use abide_agent::Usage;
use serde_json::Value;

use crate::Price;

/// Where a format's usage object has each count, as JSON pointers. Of several, the first that is present counts.
pub(crate) struct Report {
    pub(crate) input: &'static [&'static str],
    pub(crate) input_includes_cache: bool,
    pub(crate) cache_read: &'static [&'static str],
    pub(crate) cache_write: &'static [&'static str],
    pub(crate) output: &'static [&'static str],
    /// Output that `output` leaves out.
    pub(crate) thinking: &'static [&'static str],
}

#[derive(Default)]
pub(crate) struct Counters {
    input: u64,
    input_includes_cache: bool,
    cache_read: u64,
    cache_write: u64,
    output: u64,
    thinking: u64,
    billed: Option<f64>,
}

impl Counters {
    /// Overwrites the totals that `usage` has. It is loosely typed, so that odd accounting never costs a reply.
    pub(crate) fn update(&mut self, usage: &Value, report: &Report) {
        if !usage.is_object() {
            return;
        }
        for (total, places) in [
            (&mut self.input, report.input),
            (&mut self.cache_read, report.cache_read),
            (&mut self.cache_write, report.cache_write),
            (&mut self.output, report.output),
            (&mut self.thinking, report.thinking),
        ] {
            *total = places.iter().find_map(|place| usage.pointer(place)?.as_u64()).unwrap_or(*total);
        }
        self.input_includes_cache = report.input_includes_cache;
        self.billed = usage["cost"].as_f64().filter(|cost| *cost >= 0.0).or(self.billed);
    }

    /// Disjoint counts, at the billed cost or else at an estimate.
    pub(crate) fn usage(&self, price: Option<&Price>) -> Usage {
        let cached = if self.input_includes_cache { self.cache_read.saturating_add(self.cache_write) } else { 0 };
        let usage = Usage {
            input: self.input.saturating_sub(cached),
            output: self.output.saturating_add(self.thinking),
            cache_read: self.cache_read,
            cache_write: self.cache_write,
            cost: 0.0,
        };
        let estimate = price.map(|price| price.cost(&usage)).filter(|cost| cost.is_finite());
        Usage { cost: self.billed.or(estimate).unwrap_or(0.0), ..usage }
    }
}
