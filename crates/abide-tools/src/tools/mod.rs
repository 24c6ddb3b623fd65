//! The file and shell tools.

pub mod bash;
pub mod edit;
mod failure;
pub mod read;
pub mod search;
mod turn;
pub mod write;

/// The byte-order mark with which some editors start a UTF-8 file.
const BOM: &[u8] = b"\xef\xbb\xbf";

/// Such as "1 line" or "2 lines".
fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn count_newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
