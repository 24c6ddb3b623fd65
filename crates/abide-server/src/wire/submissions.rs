use abide_harness::{Answer, EntryId, ImageRef, SubmissionId, Timestamp, WhenBusy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An input.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Submit {
    /// What to say. It may be empty if there are images.
    pub(crate) text: String,
    /// Makes it exactly-once: the same id from the same token gives the first receipt again. Up to 200 bytes.
    pub(crate) request_id: Option<String>,
    /// What it does if the conversation has a run. The default is `follow_up`.
    pub(crate) when_busy: Option<WhenBusy>,
    /// Up to 20 images.
    #[serde(default)]
    pub(crate) images: Vec<Attachment>,
    /// A JSON Schema of up to 64 KiB. The answer then has a `value` that fits it. Such an input never steers.
    pub(crate) schema: Option<Value>,
    /// The end user who wrote it, in place of the token's name. They are a guest, with a budget of their own, and the
    /// conversation becomes shared. Only an operator can name one.
    pub(crate) author: Option<String>,
    /// What its tools and hooks need to know and the model must not choose. Only an operator can give or read it.
    pub(crate) metadata: Option<Value>,
}

/// Takes back an input that may still be on its way.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Recall {
    /// The id that it was sent with.
    pub(crate) request_id: String,
}

/// An image to attach.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Attachment {
    /// Such as `image/png`.
    pub(crate) media_type: String,
    /// Its bytes, in base64.
    pub(crate) data: String,
}

/// How far a submission has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubmissionStatus {
    /// It waits in the inbox.
    Queued,
    /// A run is working on it.
    Placed,
    /// It was answered, or needed no answer.
    Done,
    /// It will get no answer.
    Unanswered,
}

/// The receipt for something handed to a conversation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Submission {
    /// Its id.
    pub id: SubmissionId,
    /// How far it has come.
    pub status: SubmissionStatus,
    /// When it arrived.
    pub at: Timestamp,
    /// Who sent it.
    pub author: Option<String>,
    /// Its request id, which only its author and operators see.
    pub request_id: Option<String>,
    /// The start of its text, or all of it if it was withdrawn. Only its author and operators see that.
    pub text: String,
    /// Its images, if it was withdrawn. The conversation's `blobs` has their bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ImageRef>,
    /// The entry that it became.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<EntryId>,
    /// Its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    /// Why it went unanswered, as a code such as `aborted` or `model_error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The same in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What a program may need beyond the code, such as which budget was reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
}
