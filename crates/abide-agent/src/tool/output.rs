//! What a tool returns.

use std::sync::Arc;

use serde_json::Value;

use crate::Usage;

/// An image with its bytes, on its way into a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The encoded image.
    pub bytes: Arc<[u8]>,
}

/// What a tool returns. A string converts into it, and `()` stands for the output that the tool streamed.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// The text for the model. Without it, the streamed output is used.
    pub text: Option<String>,
    /// Remarks for the model that follow the text and are never cut, such as an exit status.
    pub diagnostics: Vec<String>,
    /// Images for the model.
    pub images: Vec<Image>,
    /// Whether the model is told that the call failed.
    pub is_error: bool,
    /// Data for a user interface. The model does not see it.
    pub details: Value,
    /// What the call cost, if it used a model or a paid service.
    pub usage: Usage,
    /// Whether the run should end after this round. It does if every call of the round asks for that.
    pub terminate: bool,
    /// A note with which the run carries on in an empty context.
    pub handoff: Option<String>,
}

impl ToolOutput {
    /// A result with this text.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    /// A result made of what the tool streamed.
    pub fn streamed() -> Self {
        Self::default()
    }

    /// A result that tells the model what went wrong. Unlike an `Err`, it aborts nothing that the call owns.
    pub fn error(text: impl Into<String>) -> Self {
        Self::text(text).failed()
    }

    /// Marks the result as an error.
    pub fn failed(mut self) -> Self {
        self.is_error = true;
        self
    }

    /// Adds a remark after the text.
    pub fn diagnostic(mut self, text: impl Into<String>) -> Self {
        self.diagnostics.push(text.into());
        self
    }

    /// Adds an image.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Attaches data for a user interface.
    pub fn details(mut self, details: Value) -> Self {
        self.details = details;
        self
    }

    /// Records what the call cost.
    pub fn usage(mut self, usage: Usage) -> Self {
        self.usage = usage;
        self
    }

    /// Asks for the run to end after this round.
    pub fn terminate(mut self) -> Self {
        self.terminate = true;
        self
    }

    /// Asks for the run to carry on in an empty context, which starts with `note`.
    pub fn handoff(mut self, note: impl Into<String>) -> Self {
        self.handoff = Some(note.into());
        self
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<()> for ToolOutput {
    fn from((): ()) -> Self {
        Self::streamed()
    }
}
