//! Reading text that people have saved or piped.

use std::io::{self, ErrorKind, Read};

/// All of a UTF-8 text, without its byte-order mark.
pub(crate) fn read(input: impl Read) -> io::Result<String> {
    match io::read_to_string(input) {
        // UTF-16 without a mark can be valid UTF-8, with a NUL beside every letter.
        Ok(text) if !text.contains('\0') => Ok(text.trim_start_matches('\u{feff}').into()),
        Err(error) if error.kind() != ErrorKind::InvalidData => Err(error),
        _ => {
            Err(io::Error::new(ErrorKind::InvalidData, "it is not UTF-8 text, and may be UTF-16; convert it to UTF-8"))
        }
    }
}

/// What word processors, chat apps and Chinese input methods make of `"` and `'`.
pub(crate) const CURLY_QUOTES: [char; 8] = ['“', '”', '„', '‘', '’', '‚', '＂', '＇'];
