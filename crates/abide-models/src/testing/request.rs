//! A request as the server received it.

use std::collections::BTreeMap;

use serde_json::Value;

use super::formats::View;
use crate::Api;

/// One request to a [`ChatServer`](super::ChatServer). Its methods read the same in every format.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatRequest {
    /// Its place among all the server's requests, refused ones included. The first is 1.
    pub ordinal: usize,
    /// The format that its path asked for.
    pub api: Api,
    /// The id of the model.
    pub model: String,
    /// The body, byte for byte.
    pub raw: Vec<u8>,
    /// The body, parsed; null if it is not JSON.
    pub json: Value,
    /// The `Authorization` header.
    pub authorization: Option<String>,
    /// All headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub(super) view: View,
}

impl ChatRequest {
    /// The messages, with the system message, in the shape of Chat Completions. For other formats each has only a
    /// `role` and the text of its `content`.
    pub fn messages(&self) -> &[Value] {
        &self.view.messages
    }

    /// Each message's role.
    pub fn roles(&self) -> Vec<&str> {
        self.messages().iter().map(role).collect()
    }

    /// The text of each message that has this role.
    pub fn texts(&self, of_role: &str) -> Vec<String> {
        self.messages().iter().filter(|message| role(message) == of_role).map(text).collect()
    }

    /// The role of the last message that is not a change to the prompt.
    pub fn last_role(&self) -> &str {
        self.last_message().map_or("", role)
    }

    /// That message's text.
    pub fn last_text(&self) -> String {
        self.last_message().map(text).unwrap_or_default()
    }

    /// The text of every tool result, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        self.texts("tool")
    }

    /// The names of the tools on offer. Responses cannot withdraw one, so there they include any that were.
    pub fn tools(&self) -> Vec<&str> {
        self.view.tools.iter().map(String::as_str).collect()
    }

    /// The request's size as the server counts it: a token for every four bytes of the body.
    pub fn tokens(&self) -> u64 {
        self.raw.len().div_ceil(4) as u64
    }

    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    fn last_message(&self) -> Option<&Value> {
        self.messages().iter().rfind(|message| !matches!(role(message), "system" | "developer"))
    }
}

pub(super) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn role(message: &Value) -> &str {
    string(&message["role"])
}

/// The text of a string, or of a list of parts.
pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        parts => items(parts).iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
    }
}

fn text(message: &Value) -> String {
    text_of(&message["content"])
}
