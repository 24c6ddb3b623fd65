use abide_harness::ConversationId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::SettingsPatch;

/// What the AI SDK's `useChat` sends. Other fields are ignored, since pages add their own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub(crate) struct ChatRequest {
    /// The chat's id, which is its conversation's name. The first message creates that.
    pub(crate) id: String,
    /// The page's messages. Only the last is taken in: a user's is an input, and an assistant's answers approvals.
    #[serde(default)]
    pub(crate) messages: Vec<ChatMessage>,
    /// The last message, from a page that sends no others.
    pub(crate) message: Option<ChatMessage>,
    /// `regenerate-message` asks for another answer, in a fork.
    pub(crate) trigger: Option<String>,
    /// The id of a message that was edited, which forks too.
    #[serde(rename = "messageId")]
    pub(crate) message_id: Option<String>,
    /// What the conversation starts with, if this creates it.
    pub(crate) settings: Option<SettingsPatch>,
    /// The end user who wrote the message, as in a submission.
    pub(crate) author: Option<String>,
    /// As in a submission.
    pub(crate) metadata: Option<Value>,
    /// The tools whose calls that end user may approve. Only an operator can name any.
    #[serde(default)]
    pub(crate) may_approve: Vec<String>,
    /// Whether the run goes on after the page has stopped reading it.
    #[serde(default)]
    pub(crate) keep_running: bool,
}

/// The AI SDK's `UIMessage`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ChatMessage {
    /// A user's is the request id of its input, and an assistant's is that with `-answer`.
    pub(crate) id: String,
    /// `user` or `assistant`.
    pub(crate) role: String,
    /// Its text, reasoning, images and calls.
    pub(crate) parts: Vec<Value>,
}

/// What a page starts with.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct ChatHistory {
    /// The conversation in which the chat goes on: its own, or its latest fork. A new chat has none.
    pub(crate) conversation: Option<ConversationId>,
    /// The messages of its newest 1,000 entries, without an answer that is under way. Resuming gives that.
    pub(crate) messages: Vec<ChatMessage>,
}

impl ChatRequest {
    pub(crate) fn regenerates(&self) -> bool {
        self.trigger.as_deref() == Some("regenerate-message")
    }
}

/// Whose page it is, where several people write through one token.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ChatReader {
    /// The `author` of their messages.
    pub(crate) author: Option<String>,
}
