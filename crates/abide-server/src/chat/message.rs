//! A page's messages, and the inputs that they become.

use abide_app::is_automatic;
use abide_harness::{Approval, Decision, Entry, kind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    access::Caller,
    http::{Refusal, Result},
    wire::{Attachment, ChatMessage, ChatRequest, Submit},
};

const ANSWER_SUFFIX: &str = "-answer";

/// What came with a message. It is kept in the input's entry, where forks and other servers find it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    /// The input's request id, as it is stored.
    request_id: String,
    /// Whether it is a guest's.
    pub(crate) is_guests: bool,
    may_approve: Vec<String>,
    pub(super) keep_running: bool,
    /// The number of the input's entry. What was begun before it is another message's.
    #[serde(skip)]
    since: u64,
}

impl Terms {
    pub(crate) const KEY: &str = "abide.chat";

    pub(crate) fn new(caller: &Caller, request: &ChatRequest, message: &ChatMessage) -> Result<Self> {
        if !caller.is_operator() && !request.may_approve.is_empty() {
            return Err(Refusal::forbidden("only an operator can let someone approve calls"));
        }
        Ok(Self {
            request_id: caller.request_id(&message.id)?,
            is_guests: request.author.is_some() || !caller.is_operator(),
            may_approve: request.may_approve.clone(),
            keep_running: request.keep_running,
            since: 0,
        })
    }

    pub(super) fn of(entry: &Entry) -> Option<Self> {
        let stored = Self::deserialize(entry.data.get(Self::KEY).filter(|_| entry.kind == kind::USER)?).ok()?;
        Some(Self { since: entry.id.number, ..stored })
    }

    pub(crate) fn as_data(&self) -> Value {
        json!({ Self::KEY: self })
    }

    /// Whether the page is offered this approval. A back end's token must not let a customer decide just any.
    pub(super) fn lets_decide(&self, caller: &Caller, approval: &Approval) -> bool {
        let is_named = self.may_approve.contains(&approval.tool) && approval.id.number > self.since;
        caller.is_operator() && (!self.is_guests || is_named)
    }
}

/// The id that a person's input has on a caller's page, if the entry is one.
pub(super) fn message_id(caller: &Caller, entry: &Entry) -> Option<String> {
    if entry.kind != kind::USER || entry.author.as_deref().is_some_and(is_automatic) {
        return None;
    }
    Some(own_message_id(caller, entry).unwrap_or_else(|| entry.id.to_string()))
}

/// The same, if the caller has sent it from a page.
pub(super) fn own_message_id(caller: &Caller, entry: &Entry) -> Option<String> {
    caller.own_request_id(&Terms::of(entry)?.request_id).map(Into::into)
}

/// The harness's own notes come in the middle of a run.
pub(super) fn starts_run(entry: &Entry) -> bool {
    [kind::USER, kind::LATE_RESULT].contains(&&*entry.kind) && entry.author.as_deref() != Some("abide")
}

/// The id of the part that shows an approval after the chat has gone on without it. It names the message that led to it.
pub(super) fn late_part_id(approval: &Approval, message: &str) -> String {
    format!("{} for {message}", approval.id)
}

pub(super) fn answer_id(message_id: &str) -> String {
    format!("{message_id}{ANSWER_SUFFIX}")
}

/// The id of the message that an assistant's answers.
pub(crate) fn input_id_of(answer: &ChatMessage) -> Result<&str> {
    answer
        .id
        .strip_suffix(ANSWER_SUFFIX)
        .ok_or_else(|| Refusal::invalid("the last message is no answer of this chat's"))
}

pub(crate) fn submit_of(request: &ChatRequest, message: &ChatMessage) -> Result<Submit> {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for part in &message.parts {
        match part["type"].as_str() {
            Some("text") => texts.extend(part["text"].as_str()),
            Some("file") => images.push(image_of(part)?),
            // A page's own parts, such as `data-…`, are not for the model.
            _ => {}
        }
    }
    Ok(Submit {
        text: texts.join("\n\n"),
        request_id: Some(message.id.clone()),
        images,
        author: request.author.clone(),
        metadata: request.metadata.clone(),
        ..Submit::default()
    })
}

/// The server fetches no address that a page names.
fn image_of(part: &Value) -> Result<Attachment> {
    let inline = part["url"].as_str().and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    let (media_type, data) = inline
        .filter(|(media_type, _)| media_type.starts_with("image/"))
        .ok_or_else(|| Refusal::invalid("a file must be an image, in a `data:` URL"))?;
    Ok(Attachment { media_type: media_type.into(), data: data.into() })
}

/// An approval that has been answered on the page.
pub(crate) struct Decided {
    pub(super) approval: String,
    /// The id of the part that showed it.
    pub(super) part: String,
    pub(super) decision: Decision,
}

impl Decided {
    /// The message that led to it, if it was shown [late](late_part_id).
    pub(crate) fn late_for(&self) -> Option<&str> {
        self.part.strip_prefix(&self.approval)?.strip_prefix(" for ")
    }
}

pub(crate) fn decisions(answer: &ChatMessage) -> Vec<Decided> {
    let decided = |part: &Value| {
        let approval = part.get("approval").filter(|_| part["state"] == "approval-responded")?;
        let note = approval["reason"].as_str().map(Into::into);
        let decision = Decision { allow: approval["approved"].as_bool()?, note, ..Decision::deny("") };
        Some(Decided { approval: approval["id"].as_str()?.into(), part: part["toolCallId"].as_str()?.into(), decision })
    };
    answer.parts.iter().filter_map(decided).collect()
}
