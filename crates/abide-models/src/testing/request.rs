//! A request as the server received it.

use serde_json::Value;

/// One request to a [`ChatServer`](super::ChatServer).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatRequest {
    /// Its place among all the server's requests, refused ones included. The first is 1.
    pub ordinal: usize,
    /// The body, byte for byte.
    pub raw: Vec<u8>,
    /// The body, parsed; null if it is not JSON.
    pub json: Value,
    /// The `Authorization` header.
    pub authorization: Option<String>,
}

impl ChatRequest {
    /// The messages, with the system message.
    pub fn messages(&self) -> &[Value] {
        items(&self.json["messages"])
    }

    /// Each message's role.
    pub fn roles(&self) -> Vec<&str> {
        self.messages().iter().map(role).collect()
    }

    /// The text of each message that has this role.
    pub fn texts(&self, of_role: &str) -> Vec<String> {
        self.messages().iter().filter(|message| role(message) == of_role).map(text).collect()
    }

    /// The last message's role.
    pub fn last_role(&self) -> &str {
        self.messages().last().map_or("", role)
    }

    /// The last message's text.
    pub fn last_text(&self) -> String {
        self.messages().last().map(text).unwrap_or_default()
    }

    /// The text of every tool result, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        self.texts("tool")
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        items(&self.json["tools"]).iter().filter_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    /// The request's size as the server counts it: a token for every four bytes of the body.
    pub fn tokens(&self) -> u64 {
        self.raw.len().div_ceil(4) as u64
    }
}

pub(super) fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn role(message: &Value) -> &str {
    message["role"].as_str().unwrap_or_default()
}

fn text(message: &Value) -> String {
    match &message["content"] {
        Value::String(text) => text.clone(),
        parts => items(parts).iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
    }
}
