//! A regular expression for lines, and the ruling out of many lines at once.

use regex::bytes::{Regex, RegexBuilder};

pub(super) struct Pattern {
    pub(super) in_line: Regex,
    /// It matches a text if the other matches any of its lines. It may also match across lines.
    in_text: Option<Regex>,
    /// A line's `\r` is cut off before it is matched, which matters only to an expression that looks for its end.
    sees_ends: bool,
}

impl Pattern {
    pub(super) fn new(pattern: &str) -> Result<Self, regex::Error> {
        let turns_flag_off = |group: &str| group.trim_start_matches(char::is_alphabetic).starts_with('-');
        let may_anchor_to_text =
            pattern.contains(r"\A") || pattern.contains(r"\z") || pattern.split("(?").skip(1).any(turns_flag_off);
        let in_text = || RegexBuilder::new(pattern).multi_line(true).build();
        Ok(Self {
            in_line: Regex::new(pattern)?,
            in_text: (!may_anchor_to_text).then(in_text).transpose()?,
            sees_ends: pattern.contains('$'),
        })
    }

    /// Lines that are not UTF-8 are mended before they are matched, so nothing is sure of them.
    pub(super) fn is_surely_not_in(&self, text: &[u8]) -> bool {
        self.in_text.as_ref().is_some_and(|regex| !regex.is_match(text))
            && !(self.sees_ends && memchr::memchr(b'\r', text).is_some())
            && str::from_utf8(text).is_ok()
    }
}
