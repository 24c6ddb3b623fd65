//! Cutting a long text into messages.

/// Cuts a text into pieces of at most `max_chars`: between paragraphs if it can, else lines, else words. No piece is
/// blank.
pub fn split(text: &str, max_chars: usize) -> Vec<String> {
    split_where(text, max_chars, |piece| piece.len())
}

/// Like [`split`], for Slack's markup. It cuts no link or entity, and closes and reopens a code block at a cut.
#[cfg(feature = "slack")]
pub(crate) fn split_mrkdwn(text: &str, max_chars: usize) -> Vec<String> {
    const FENCE: &str = "```";
    if text.chars().count() <= max_chars {
        return split(text, max_chars);
    }
    let before_unclosed = |piece: &str| {
        let unclosed = |(open, close)| piece.rfind(open).filter(|at| !piece[*at..].contains::<char>(close));
        [('<', '>'), ('&', ';')].into_iter().filter_map(unclosed).find(|at| *at > 0).unwrap_or(piece.len())
    };
    let mut is_in_code = false;
    let mend = |piece: String| {
        let opening = if is_in_code { "```\n" } else { "" };
        is_in_code ^= piece.matches(FENCE).count() % 2 == 1;
        format!("{opening}{piece}{}", if is_in_code { "\n```" } else { "" })
    };
    split_where(text, max_chars - 2 * (FENCE.len() + 1), before_unclosed).into_iter().map(mend).collect()
}

/// `usable` says how much of a piece may be taken, which must be some of it.
fn split_where(mut text: &str, max_chars: usize, usable: impl Fn(&str) -> usize) -> Vec<String> {
    let mut pieces = Vec::new();
    while let Some((limit, _)) = text.char_indices().nth(max_chars.max(1)) {
        // A break early in the window would make a tiny message, and leave the long run still to be cut.
        let at_break = |mark: &str| text[..limit].rfind(mark).filter(|at| *at > limit / 2).map(|at| at + mark.len());
        let end = ["\n\n", "\n", " "].into_iter().find_map(at_break).unwrap_or(limit);
        let (piece, rest) = text.split_at(usable(&text[..end]));
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    let pieces = pieces.into_iter().map(|piece| piece.trim_end().trim_start_matches('\n'));
    pieces.filter(|piece| !piece.is_empty()).map(Into::into).collect()
}
