//! What a submission holds while it has no entry.

use abide_core::{Error, SubmissionRecord, SubmissionState};
use abide_vocabulary::{Body, Content, ImageRef, Message};

use super::Item;

/// The content of a submission that waits in the inbox.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Queued {
    /// The kind of entry that it will become.
    pub kind: String,
    /// What the model will see of it.
    pub messages: Vec<Message>,
}

impl Queued {
    /// What a submission holds, if it is queued.
    pub fn of(submission: &SubmissionRecord) -> Result<Option<Self>, Error> {
        let SubmissionState::Queued { item } = &submission.state else { return Ok(None) };
        let Item { kind, body, .. } = item.parse()?;
        Ok(Some(Self { kind, messages: body.parse::<Body>()?.messages }))
    }
}

/// The content of a submission that was withdrawn. It stays until erasure or retention removes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Withdrawn {
    /// Its whole text.
    pub text: String,
    /// Its images, whose bytes [`Engine::blob`](abide_core::Engine::blob) gives.
    pub images: Vec<ImageRef>,
}

impl Withdrawn {
    /// What a submission held, if it was withdrawn.
    pub fn of(submission: &SubmissionRecord) -> Result<Option<Self>, Error> {
        let Some(item) = &submission.withdrawn else { return Ok(None) };
        let Body { messages, .. } = item.parse::<Item>()?.body.parse()?;
        let image = |part: &Content| if let Content::Image(image) = part { Some(image.clone()) } else { None };
        Ok(Some(Self {
            text: messages.iter().map(Message::text).collect::<Vec<_>>().join("\n"),
            images: messages.iter().flat_map(Message::content).filter_map(image).collect(),
        }))
    }
}
