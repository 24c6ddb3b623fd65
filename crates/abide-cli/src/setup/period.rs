//! How long records are kept.

use std::{fmt, str::FromStr, time::Duration};

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::Deserialize;

/// A length of time above zero, in units up to weeks.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Period(pub(crate) Duration);

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Whoever means six months by 6m must not lose all but six minutes.
        if text.trim().strip_suffix(['m', 'M']).is_some_and(|count| count.trim().parse::<f64>().is_ok()) {
            return Err("`m` could be minutes or months; write a period such as 180d or 30min");
        }
        let span = text.trim().parse::<Span>().ok();
        let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        let duration = duration.filter(SignedDuration::is_positive).map(SignedDuration::unsigned_abs);
        duration.map(Self).ok_or("write a period in weeks, days or less, such as 90d or 12h")
    }
}

impl TryFrom<String> for Period {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_secs() {
            seconds if seconds > 0 && seconds % 86_400 == 0 => write!(f, "{}d", seconds / 86_400),
            _ => write!(f, "{:#}", SignedDuration::try_from(self.0).map_err(|_| fmt::Error)?),
        }
    }
}
