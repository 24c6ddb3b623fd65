//! The secrets that one run of a script may read, and keeping those that it did read out of what it says.

use std::sync::Arc;

use abide_agent::Result;
use anyhow::{bail, ensure};

/// Hiding a shorter value would garble ordinary text, and show the value by where it did.
const SHORTEST_HIDDEN: usize = 6;

/// Gives a variable's value, if it is set.
pub(super) type Lookup = Arc<dyn Fn(&str) -> Result<Option<String>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Keyring {
    declared: Vec<String>,
    lookup: Lookup,
    /// Names and values.
    revealed: Vec<(String, String)>,
}

impl Keyring {
    pub(super) fn new(declared: Vec<String>, lookup: Lookup) -> Self {
        Self { declared, lookup, revealed: Vec::new() }
    }

    pub(super) fn reveal(&mut self, name: &str) -> Result<String> {
        if let Some((_, value)) = self.revealed.iter().find(|(known, _)| known == name) {
            return Ok(value.clone());
        }
        ensure!(self.declared.iter().any(|known| known == name), "the secret {name} is not listed in `secrets`");
        let Some(value) = (self.lookup)(name)? else {
            bail!("the secret {name} is not set; the operator must add it to secrets.env or the environment");
        };
        self.revealed.push((name.into(), value.clone()));
        Ok(value)
    }

    /// Replaces each value that was read, as it is or as it stands in a URL or in JSON, with its name.
    pub(super) fn hide(&self, mut text: String) -> String {
        for (name, value) in self.revealed.iter().filter(|(_, value)| value.len() >= SHORTEST_HIDDEN) {
            let in_url: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
            let in_json = serde_json::Value::from(&**value).to_string();
            for form in [value, &in_url, &in_json[1..in_json.len() - 1]] {
                text = text.replace(form, &format!("[secret {name}]"));
            }
        }
        text
    }
}
