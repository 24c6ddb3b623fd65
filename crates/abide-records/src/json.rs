//! JSON that the core stores without looking inside.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Error, fingerprint::Fingerprint};

/// Valid JSON text, shared by reference. It is stored and read back byte for byte.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Json(#[schemars(with = "serde_json::Value")] Arc<RawValue>);

impl Json {
    /// Serializes a value.
    #[inline(never)]
    #[expect(unsafe_code, reason = "`to_raw_value` parses all that it has just written")]
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self, Error> {
        let text = serde_json::to_string(value)?;
        // SAFETY: serde_json's own serializer writes one well-formed value, with no space around it.
        Ok(Self(unsafe { RawValue::from_string_unchecked(text) }.into()))
    }

    /// Checks that `text` is JSON, and keeps it.
    pub fn from_text(text: String) -> Result<Self, Error> {
        Ok(Self(RawValue::from_string(text)?.into()))
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// For `deserialize_with` on an optional field, in which `null` is a value and only a missing field is `None`.
    pub fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(deserializer).map(Some)
    }

    /// A hash that the order of keys does not change. It fails for what could not be parsed whole, such as nesting that
    /// is too deep.
    pub fn fingerprint(&self) -> Result<u64, Error> {
        self.parse().map(|Fingerprint(hash)| hash)
    }

    /// Deserializes the value.
    // Without inlining, a crate shares the copy for each type that one below it has parsed.
    #[inline(never)]
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        Ok(serde_json::from_str(self.as_str())?)
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
