//! Reading Slack's markup.

/// A stretch of a message's text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Span<'a> {
    Plain(&'a str),
    /// A mention of the user with this id.
    User(&'a str),
    /// A link, a channel or a broadcast, with its label if it has one.
    Other(&'a str, Option<&'a str>),
}

/// Slack escapes the brackets that people type, so each one that is left is its own.
pub(super) fn spans(text: &str) -> impl Iterator<Item = Span<'_>> {
    text.split('<').enumerate().flat_map(|(index, piece)| match piece.split_once('>').filter(|_| index > 0) {
        Some((inside, after)) => {
            let (target, label) =
                inside.split_once('|').map_or((inside, None), |(target, label)| (target, Some(label)));
            [target.strip_prefix('@').map_or(Span::Other(target, label), Span::User), Span::Plain(after)]
        }
        None => [Span::Plain(if index > 0 { "<" } else { "" }), Span::Plain(piece)],
    })
}

/// The text as its reader saw it, with links spelled out. A leading mention of `bot` is left out, so that a command
/// can follow it.
pub(super) fn readable(text: &str, bot: &str, name_of: impl Fn(&str) -> String) -> String {
    let mut out = String::new();
    for span in spans(text) {
        out += &match span {
            Span::Plain(plain) => unescape(plain),
            Span::User(user) if user == bot && out.trim().is_empty() => String::new(),
            Span::User(user) => format!("@{}", name_of(user)),
            Span::Other(target, Some(label)) if target.starts_with('#') && !label.is_empty() => format!("#{label}"),
            Span::Other(target, label) if target.starts_with('!') => {
                label.map_or_else(|| target.replacen('!', "@", 1), unescape)
            }
            Span::Other(target, Some(label)) if !target.ends_with(label) => unescape(&format!("{label} ({target})")),
            Span::Other(target, _) => unescape(target),
        };
    }
    out.trim().into()
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
