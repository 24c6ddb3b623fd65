//! When a context is too large for its model.

use crate::{Limits, ModelLimits};

/// The window that the figures in [`Limits`] are meant for. In a smaller one they shrink in proportion.
const FULL_SIZE: u64 = 128_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pressure {
    None,
    Background,
    Blocking,
}

/// A model's window, divided up.
pub(crate) struct Window {
    blocking_above: u64,
    background_margin: u64,
    pub(super) keep_recent: u64,
    pub(super) summary_tokens: u64,
}

impl Window {
    pub(crate) fn of(model: ModelLimits, limits: &Limits) -> Self {
        let window = model.context_window.min(limits.max_window);
        let scaled = |tokens: u64| tokens.saturating_mul(window.min(FULL_SIZE)) / FULL_SIZE;
        let reserve = scaled(limits.reserve);
        Self {
            blocking_above: window.saturating_sub(reserve),
            background_margin: scaled(limits.background_margin),
            keep_recent: scaled(limits.keep_recent),
            summary_tokens: (reserve * 4 / 5).min(model.max_output).max(1),
        }
    }

    pub(crate) fn pressure(&self, tokens: u64) -> Pressure {
        match self.blocking_above.checked_sub(tokens) {
            None => Pressure::Blocking,
            Some(room) if room < self.background_margin => Pressure::Background,
            Some(_) => Pressure::None,
        }
    }
}
