//! Markdown for chats that cannot show it.

mod render;
mod split;
mod table;

use self::render::{Style, render};
pub use self::split::split;
#[cfg(feature = "slack")]
pub(crate) use self::{render::escape, split::split_mrkdwn};

/// Readable plain text: no markers, links as `text (url)`, bullets for lists, and a line for each row of a table.
pub fn plain(markdown: &str) -> String {
    render(markdown, Style::Plain)
}

/// Slack's own markup. Nothing in the text can become a mention or a broadcast.
pub fn mrkdwn(markdown: &str) -> String {
    render(markdown, Style::Mrkdwn)
}

/// The start of a text, with an ellipsis if there is more.
pub(crate) fn clip(text: &str, max_chars: usize) -> String {
    text.char_indices().nth(max_chars).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
