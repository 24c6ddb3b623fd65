//! Telling whether two contents are the same without storing them.

use sha2::{Digest, Sha256};

/// The first 96 bits of a text's SHA-256, in hexadecimal.
pub(crate) fn of(text: &str) -> String {
    let bits = Sha256::digest(text)[..12].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte));
    format!("{bits:024x}")
}
