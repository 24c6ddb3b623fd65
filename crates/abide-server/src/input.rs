//! From the body of a request to a conversation's input.

use abide_harness::{AnswerSchema, Conversation, Error, Image, Input, SubmissionId};
use axum::http::HeaderMap;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    access::Caller,
    http::{App, Refusal, Result},
    wire::{Attachment, Submit},
};

const MOST_IMAGES: usize = 20;
const MOST_METADATA_BYTES: usize = 64 << 10;

/// An input that its caller may send.
pub(crate) struct Checked {
    input: Input,
    is_end_users: bool,
}

impl Checked {
    pub(crate) async fn of(app: &App, caller: &Caller, headers: &HeaderMap, body: Submit) -> Result<Self> {
        let Submit { text, request_id, when_busy, images, schema, author, metadata } = body;
        if text.trim().is_empty() && images.is_empty() {
            return Err(Refusal::invalid("the input is empty; give it text or an image"));
        }
        if images.len() > MOST_IMAGES {
            return Err(Refusal::invalid(format_args!("an input takes at most {MOST_IMAGES} images")));
        }
        let person = author.as_deref().map_or_else(|| Ok(caller.person()), |name| caller.end_user(name))?;
        let mut input = Input::text(text).author(person.name()).on_behalf_of(person);
        input = input.when_busy(when_busy.unwrap_or_default()).max_inbox(app.options.limits.inbox);
        if let Some(id) = request_id {
            input = input.request_id(caller.request_id(&id)?);
        }
        if let Some(metadata) = metadata {
            check_metadata(caller, &metadata)?;
            input = input.metadata(metadata);
        }
        if let Some(schema) = schema {
            // Its patterns can take a while to compile.
            let checked = tokio::task::spawn_blocking(|| AnswerSchema::new(schema)).await;
            input = input.schema(checked.map_err(|_| Refusal::invalid("the schema could not be checked"))??);
        }
        for Attachment { media_type, data } in images {
            let not_base64 = |why| Refusal::invalid(format_args!("an image's data is not base64: {why}"));
            input = input.image(Image { media_type, bytes: BASE64_STANDARD.decode(data).map_err(not_base64)?.into() });
        }
        // Trace Context has a header that is not valid ignored.
        if let Some(parent) = headers.get("traceparent").and_then(|header| header.to_str().ok()?.parse().ok()) {
            input = input.trace_parent(parent);
        }
        Ok(Self { input, is_end_users: author.is_some() })
    }

    pub(crate) fn with_data(self, data: Value) -> Self {
        Self { input: self.input.data(data), ..self }
    }

    /// The caller must be one who may act in the conversation.
    pub(crate) async fn submit(self, caller: &Caller, conversation: &Conversation) -> Result<SubmissionId> {
        // This comes first, so that no failure leaves an end user's text with the operator's rights.
        if self.is_end_users {
            conversation.share().await?;
        }
        match conversation.submit(self.input).await {
            Err(Error::RequestConflict { request_id, original }) => {
                let as_given = request_id.strip_prefix(&caller.request_prefix()).unwrap_or(&request_id);
                Err(Error::RequestConflict { request_id: as_given.into(), original }.into())
            }
            submitted => Ok(submitted?.id()),
        }
    }
}

/// Tools trust it, as with the id of a customer.
fn check_metadata(caller: &Caller, metadata: &Value) -> Result<()> {
    if !caller.is_operator() {
        return Err(Refusal::forbidden("only an operator can attach metadata"));
    }
    if metadata.to_string().len() > MOST_METADATA_BYTES {
        return Err(Refusal::invalid(format_args!("metadata has at most {MOST_METADATA_BYTES} bytes")));
    }
    Ok(abide_harness::check_depth("the metadata", &serde_json::json!([metadata]))?)
}
