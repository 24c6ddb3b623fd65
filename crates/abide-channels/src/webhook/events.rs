//! Webhooks for the end of every run, and for all that waits for a person.
//!
//! The outbox keeps only a notice, which holds ids. Its content is read when it is sent, so the outbox has no copy for an
//! erasure to miss.

use std::time::Duration;

use abide_harness::{
    Answer, Approval, Conversation, EntryId, Error, Failure, HarnessBuilder, Notice, OpenQuestion, SubmissionId,
    SubmissionState,
};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Webhook;
use crate::{Destination, OutboxTx, Outgoing, Parcel, Policy, Prepared, SendError};

/// A receiver can be down over a weekend.
const LIFETIME: Duration = Duration::from_hours(72);

/// A [`Webhook`] that is told of every conversation's runs, approvals and questions.
///
/// [`subscribe`](Self::subscribe) in every process that runs conversations, and [attach](crate::Outbox::attach) it under
/// the same name in those that are to send.
#[derive(Clone)]
pub struct Events(pub Webhook);

impl Events {
    /// Has each event enqueued for the destination `name`, in the commit in which it happens.
    pub fn subscribe(builder: HarnessBuilder, name: &str) -> HarnessBuilder {
        let name = name.to_owned();
        builder.on_notice(move |tx, notice| {
            let event = match notice {
                Notice::RunEnded { end: Ok(_), .. } => "run.answered",
                Notice::RunEnded { end: Err(_), .. } => "run.unanswered",
                Notice::ApprovalAsked { .. } => "approval.requested",
                Notice::QuestionAsked { .. } => "question.asked",
                _ => return Ok(()),
            };
            let mut notice = notice.clone();
            if let Notice::RunEnded { end: Err(failure), .. } = &mut notice {
                // Its message may quote the conversation, and is read from a receipt.
                *failure = Failure::new(&failure.code, "");
            }
            let message = Outgoing::text(&name, tx.conversation().to_string(), event);
            tx.enqueue(message.data(json!(notice)).expire_after(LIFETIME))
        })
    }
}

#[async_trait]
impl Destination for Events {
    fn policy(&self) -> Policy {
        self.0.policy()
    }

    async fn prepare(&self, parcel: &Parcel) -> Result<Prepared, SendError> {
        self.0.prepare(parcel).await
    }

    async fn send(&self, parcel: &Parcel) -> Result<(), SendError> {
        let Ok(notice) = Notice::deserialize(&parcel.data) else { return self.0.send(parcel).await };
        let data = describe(&parcel.conversation, notice).await.map_err(|error| SendError::retry(error.to_string()))?;
        self.0.send(&Parcel { data, ..parcel.clone() }).await
    }
}

async fn describe(root: &Conversation, notice: Notice) -> Result<Value, Error> {
    let harness = root.harness();
    let named = unless_gone(root.original().await?.record().await)?;
    let mut data = json!({ "conversation": root.id(), "name": named.and_then(|record| record.name.clone()) });
    match notice {
        Notice::RunEnded { inputs, end } => describe_run(root, &inputs, end, &mut data).await?,
        Notice::ApprovalAsked { id, conversation, tool } => {
            let waiting = unless_gone(harness.task(id).await)?.and_then(|task| Approval::of(&task));
            data["pending"] = waiting.is_some().into();
            data["approval"] =
                waiting.map_or(json!({ "id": id, "conversation": conversation, "tool": tool }), |it| json!(it));
        }
        Notice::QuestionAsked { id } => {
            let waiting = unless_gone(harness.task(id).await)?.and_then(|task| OpenQuestion::of(&task));
            data["pending"] = waiting.is_some().into();
            data["question"] = waiting.map_or(json!({ "id": id }), |it| json!(it));
        }
        _ => {}
    }
    Ok(data)
}

async fn describe_run(
    root: &Conversation,
    inputs: &[SubmissionId],
    mut end: Result<EntryId, Failure>,
    data: &mut Value,
) -> Result<(), Error> {
    let mut described = Vec::new();
    for id in inputs {
        let Some(record) = unless_gone(root.harness().submission(*id).record().await)? else { continue };
        let entry = match record.state.entry() {
            Some(entry) => unless_gone(root.entry(entry).await)?,
            None => None,
        };
        described.push(json!({
            "id": id,
            "request_id": record.request_id.as_deref().map(abide_app::request_id_as_given),
            "author": record.author,
            "metadata": entry.as_ref().and_then(|entry| entry.metadata()),
        }));
        if let SubmissionState::Unanswered { reason, .. } = &record.state {
            end = Err(reason.clone());
        }
    }
    data["inputs"] = described.into();
    match end {
        Ok(answer) => data["answer"] = json!(unless_gone(root.entry(answer).await)?.as_ref().map(Answer::from)),
        Err(failure) => {
            data["reason"] = failure.code.into();
            data["message"] = failure.message.into();
        }
    }
    Ok(())
}

/// Retention may have removed it since.
fn unless_gone<T>(found: Result<T, Error>) -> Result<Option<T>, Error> {
    match found {
        Err(Error::NotFound(_)) => Ok(None),
        found => found.map(Some),
    }
}
