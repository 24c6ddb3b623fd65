//! Reads the text of `attributedBody`, an attributed string in the archive format of NeXTSTEP.
//!
//! The string comes first, after a chain of class names, and the runs of attributes follow it.

const HEADER: &[u8] = b"\x04\x0bstreamtyped";
const UTF16_MARK: &[u8] = b"\xff\xfe";
const STRING_CLASS: &[u8] = b"NSString";
/// Announces a run of bytes that has its length in front.
const BYTES: &[u8] = b"\x84\x01+";
const END: u8 = 0x86;

/// Why the `attributedBody` of a message could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BodyError {
    /// It is in another format, or holds no string.
    #[error("the body is not an archived string")]
    NotAString,
    /// The string does not end where its length says.
    #[error("the body's text does not have the length that it declares")]
    WrongLength,
    /// The string is not valid Unicode.
    #[error("the body's text is not valid Unicode")]
    NotUnicode,
}

/// The text in a message's `attributedBody` column, exactly. U+FFFC stands where an attachment is.
pub fn body_text(body: &[u8]) -> Result<String, BodyError> {
    Body::decode(body).map(|body| body.text)
}

#[derive(Clone, Default)]
pub(super) struct Body {
    pub(super) text: String,
    /// Everything after the text, so that no text can pass for an attribute.
    attributes: Vec<u8>,
}

impl Body {
    pub(super) fn decode(body: &[u8]) -> Result<Self, BodyError> {
        if let Some(units) = body.strip_prefix(UTF16_MARK) {
            let (units, []) = units.as_chunks() else { return Err(BodyError::WrongLength) };
            let text = char::decode_utf16(units.iter().copied().map(u16::from_le_bytes)).collect::<Result<_, _>>();
            return Ok(Self { text: text.map_err(|_| BodyError::NotUnicode)?, attributes: Vec::new() });
        }
        let start = body.strip_prefix(HEADER).and_then(|rest| after(after(rest, STRING_CLASS)?, BYTES));
        let (text, attributes) = string(start.ok_or(BodyError::NotAString)?)?;
        Ok(Self { text: text.into(), attributes: attributes.into() })
    }

    /// Whether someone picked this address with `@`. A second mention only points back at the attribute's name, so
    /// the address may be anywhere after the first.
    pub(super) fn mentions(&self, address: &str) -> bool {
        let Ok(length) = u8::try_from(address.len()) else { return false };
        let rest = after(&self.attributes, b"__kIMMentionConfirmedMention").unwrap_or_default();
        after(&rest.to_ascii_lowercase(), &[&[length], address.as_bytes(), &[END]].concat().to_ascii_lowercase())
            .is_some()
    }

    /// What a voice message says.
    pub(super) fn transcription(&self) -> Option<&str> {
        // A new object, and then two references back: to its class, and to the type of its bytes.
        let [END, 0x92, 0x84, _, _, value @ ..] = after(&self.attributes, b"IMAudioTranscription")? else {
            return None;
        };
        string(value).ok().map(|(text, _)| text)
    }
}

fn after<'a>(bytes: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    bytes.windows(marker.len()).position(|window| window == marker).map(|start| &bytes[start + marker.len()..])
}

/// A string and what follows it. Only its length tells where it ends, since `END` also occurs inside UTF-8.
fn string(bytes: &[u8]) -> Result<(&str, &[u8]), BodyError> {
    let (length, rest) = match *bytes {
        [length @ ..=0x7f, ref rest @ ..] => (length.into(), rest),
        [0x81, a, b, ref rest @ ..] => (u16::from_le_bytes([a, b]).into(), rest),
        [0x82, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        _ => return Err(BodyError::WrongLength),
    };
    let Some((text, [END, rest @ ..])) = rest.split_at_checked(length) else { return Err(BodyError::WrongLength) };
    Ok((str::from_utf8(text).map_err(|_| BodyError::NotUnicode)?, rest))
}
