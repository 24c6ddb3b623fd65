//! JSON from programs whose strings are UTF-16.

/// Replaces each escaped lone surrogate, which no Rust string can hold, with U+FFFD. JavaScript and Python write one
/// when text was cut inside a character.
pub fn mend_surrogates(json: &str) -> String {
    let mut rest = json;
    let mut mended = String::with_capacity(rest.len());
    while let Some(start) = rest.find('\\') {
        let (before, escape) = rest.split_at(start);
        let (length, replacement) = match (code_unit(escape), escape.get(6..).and_then(code_unit)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => (12, None),
            (Some(0xD800..=0xDFFF), _) => (6, Some("\u{FFFD}")),
            _ if escape.starts_with(r"\\") => (2, None),
            _ => (1, None),
        };
        mended.extend([before, replacement.unwrap_or(&escape[..length])]);
        rest = &escape[length..];
    }
    mended + rest
}

/// The value of the `\uXXXX` escape that `text` starts with.
fn code_unit(text: &str) -> Option<u16> {
    u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok()
}
