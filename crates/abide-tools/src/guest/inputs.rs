//! What a guest hands to a conversation.

use abide_harness::{AnswerSchema, Error, Image, Input, Message, WhenBusy, Write};
use serde::Deserialize;
use serde_json::Value;

/// An [`Input`] as a guest writes it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewInput {
    pub(super) text: String,
    pub(super) schema: Option<Value>,
    images: Vec<Image>,
    request_id: Option<String>,
    author: Option<String>,
    metadata: Option<Value>,
    when_busy: WhenBusy,
    traceparent: Option<String>,
}

impl NewInput {
    pub(super) fn new(text: String, schema: Option<Value>) -> Self {
        Self { text, schema, ..Self::default() }
    }

    /// Fails if it is empty, or its schema cannot be used.
    pub fn into_input(self) -> Result<Input, Error> {
        if self.text.trim().is_empty() && self.images.is_empty() {
            return Err(Error::invalid("the input is empty"));
        }
        let input = self.images.into_iter().fold(Input::text(self.text).when_busy(self.when_busy), Input::image);
        let input = self.schema.map(AnswerSchema::new).transpose()?.into_iter().fold(input, Input::schema);
        let input = self.request_id.into_iter().fold(input, Input::request_id);
        let input = self.author.into_iter().fold(input, Input::author);
        // As with the header, one that is not valid only starts a new trace.
        let input = self.traceparent.and_then(|text| text.parse().ok()).into_iter().fold(input, Input::trace_parent);
        Ok(self.metadata.into_iter().fold(input, Input::metadata))
    }
}

/// A [`Write`] as a guest writes it. Without a `kind` it is a note.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NewWrite {
    kind: Option<String>,
    text: Option<String>,
    data: Value,
    request_id: Option<String>,
    author: Option<String>,
}

impl From<NewWrite> for Write {
    fn from(new: NewWrite) -> Self {
        let write = match new.kind {
            None => Self::note(new.text.unwrap_or_default()),
            Some(kind) => new.text.map(Message::user).into_iter().fold(Self::new(kind), Self::message),
        };
        let write = new.request_id.into_iter().fold(write.data(new.data), Self::request_id);
        new.author.into_iter().fold(write, Self::author)
    }
}
