//! Parsing the JSON that servers send.

use abide_http::mend_surrogates;
use serde::de::DeserializeOwned;

/// Parses JSON, reading an escaped lone surrogate as U+FFFD. Servers whose strings are UTF-16 send them when a token
/// ends inside a character.
pub(crate) fn parse_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&mend_surrogates(text)))
}
