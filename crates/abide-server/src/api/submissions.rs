//! Inputs, and their receipts.

use std::{sync::Arc, time::Duration};

use abide_app::start_of;
use abide_core::storage::{Order, Page};
use abide_harness::{
    Answer, Conversation, InboxItem, SubmissionId, SubmissionRecord, SubmissionState, Withdrawal, Withdrawn,
};
use axum::http::HeaderMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::paging::{Paging, cut};
use crate::{
    access::{Caller, Visible, Writable},
    http::{App, Json, Path, Query, Refusal, Result, Route},
    input::Checked,
    wire::{List, Recall, Role, Submission, SubmissionStatus, Submit},
};

const LONGEST_WAIT_SECONDS: f64 = 600.0;
/// How many characters a receipt gives of a text that can be read elsewhere.
const BRIEF: usize = 200;
/// How many of a tree's submissions are read at once, in search of one conversation's.
const BATCH: usize = 200;

pub(super) fn routes() -> Vec<Route> {
    const ALL: &str = "/v1/conversations/{conversation}/submissions";
    const ONE: &str = "/v1/conversations/{conversation}/submissions/{submission}";
    vec![
        Route::post(ALL, Role::Member, submit, "Hand a conversation an input, and get its receipt once it is stored"),
        Route::get(ALL, Role::Viewer, list, "List submissions: the newest page, oldest first"),
        Route::get(ONE, Role::Viewer, read, "Read a submission, or wait for its answer"),
        Route::delete(
            ONE,
            Role::Member,
            withdraw,
            "Withdraw a queued submission. A member can withdraw only their own",
        ),
        Route::post(
            "/v1/conversations/{conversation}/recalls",
            Role::Member,
            recall,
            "Withdraw an input by its request id, or have it refused if it has yet to arrive",
        ),
    ]
}

async fn submit(app: App, target: Writable, headers: HeaderMap, Json(body): Json<Submit>) -> Result<Json<Submission>> {
    let input = Checked::of(&app, &target.caller, &headers, body).await?;
    let conversation = target.open().await?;
    let submission = input.submit(&target.caller, conversation).await?;
    receipt(&target.caller, conversation, submission).await
}

async fn list(
    app: App,
    caller: Caller,
    Visible(conversation): Visible,
    Query(paging): Query<Paging<SubmissionId>>,
) -> Result<Json<List<Submission>>> {
    let id = conversation.id();
    let limit = paging.limit.get()?;
    let mut records = Vec::new();
    let mut page = Page { after: paging.before.map(|id| id.number), limit: BATCH };
    while records.len() <= limit {
        let batch = app.harness.submissions(id.tree, Order::NewestFirst, page).await?;
        let Some(oldest) = batch.last() else { break };
        page.after = Some(oldest.id.number);
        records.extend(batch.into_iter().filter(|record| record.conversation == id));
    }
    let next = cut(&mut records, limit, |oldest| oldest.id);
    let mut items = Vec::new();
    for record in records.iter().rev() {
        items.push(describe(&caller, &conversation, record).await?);
    }
    Ok(Json(List { items, next }))
}

#[derive(Deserialize, JsonSchema)]
struct Patience {
    /// How many seconds to wait for it to be done or unanswered, up to 600. The reply comes in any case.
    #[serde(default)]
    #[schemars(range(min = 0))]
    wait: f64,
}

async fn read(
    app: App,
    caller: Caller,
    Visible(conversation): Visible,
    Path((_, id)): Path<(String, SubmissionId)>,
    Query(Patience { wait }): Query<Patience>,
) -> Result<Json<Submission>> {
    let wait = Duration::try_from_secs_f64(wait.clamp(0.0, LONGEST_WAIT_SECONDS)).ok().filter(|_| wait >= 0.0);
    let wait = wait.ok_or_else(|| Refusal::invalid("wait must be a number of seconds, from 0"))?;
    if !find(&conversation, id).await?.state.is_settled() && !wait.is_zero() {
        let submission = app.harness.submission(id);
        match caller.wait_for(&app, tokio::time::timeout(wait, submission.settled())).await {
            Ok(Ok(Err(error))) => return Err(error.into()),
            // A server that is stopping only cuts the wait short.
            Err(revoked) if !app.stopping.is_cancelled() => return Err(revoked),
            _ => {}
        }
    }
    receipt(&caller, &conversation, id).await
}

async fn withdraw(
    app: App,
    caller: Caller,
    Visible(conversation): Visible,
    Path((_, id)): Path<(String, SubmissionId)>,
) -> Result<Json<Submission>> {
    if !caller.answers_for(&*find(&conversation, id).await?) {
        return Err(Refusal::forbidden("only its author or an operator can withdraw a submission"));
    }
    match app.harness.submission(id).withdraw().await? {
        Withdrawal::AlreadyPlaced => Err(Refusal::conflict("already_placed", "a run is working on it; abort that")),
        Withdrawal::Withdrawn | Withdrawal::AlreadySettled => receipt(&caller, &conversation, id).await,
    }
}

async fn recall(target: Writable, Json(Recall { request_id }): Json<Recall>) -> Result<Json<Submission>> {
    let request_id = target.caller.request_id(&request_id)?;
    let conversation = target.open().await?;
    receipt(&target.caller, conversation, conversation.recall(&request_id).await?.id()).await
}

pub(super) async fn find(conversation: &Conversation, id: SubmissionId) -> Result<Arc<SubmissionRecord>> {
    let record = conversation.read(|reader| Ok(reader.submission(id)?.cloned())).await?;
    let own = record.filter(|record| record.conversation == conversation.id());
    own.ok_or_else(|| Refusal::not_found(format_args!("submission {id} in this conversation")))
}

/// What someone has taken back is not for the others in the conversation.
pub(super) fn withdrawn(caller: &Caller, record: &SubmissionRecord) -> Result<Option<Withdrawn>> {
    Ok(if caller.answers_for(record) { Withdrawn::of(record)? } else { None })
}

pub(super) async fn receipt(
    caller: &Caller,
    conversation: &Conversation,
    id: SubmissionId,
) -> Result<Json<Submission>> {
    describe(caller, conversation, &*find(conversation, id).await?).await.map(Json)
}

pub(super) async fn describe(
    caller: &Caller,
    conversation: &Conversation,
    record: &SubmissionRecord,
) -> Result<Submission> {
    let (status, answer, failure) = match &record.state {
        SubmissionState::Queued { .. } => (SubmissionStatus::Queued, None, None),
        SubmissionState::Placed { .. } => (SubmissionStatus::Placed, None, None),
        SubmissionState::Done { answer, .. } => (SubmissionStatus::Done, *answer, None),
        SubmissionState::Unanswered { reason, .. } => (SubmissionStatus::Unanswered, None, Some(reason)),
    };
    let (text, images) = match (withdrawn(caller, record)?, record.state.entry()) {
        (Some(Withdrawn { text, images, .. }), _) => (text, images),
        (None, Some(entry)) => (start_of(&conversation.entry(entry).await?.text(), BRIEF), Vec::new()),
        (None, None) => {
            (InboxItem::of(record)?.map(|item| start_of(&item.text, BRIEF)).unwrap_or_default(), Vec::new())
        }
    };
    let answer = match answer {
        Some(entry) => Some(Answer::from(&conversation.entry(entry).await?)),
        None => None,
    };
    let stored = record.request_id.as_deref();
    let own = stored.and_then(|id| id.strip_prefix(&caller.request_prefix()));
    Ok(Submission {
        id: record.id,
        status,
        at: record.at,
        author: record.author.clone(),
        request_id: own.or(stored.filter(|_| caller.is_operator())).map(Into::into),
        text,
        images,
        entry: record.state.entry(),
        answer,
        reason: failure.map(|failure| failure.code.clone()),
        message: failure.map(|failure| failure.message.clone()),
        details: failure.and_then(|failure| failure.details.as_deref().cloned()),
    })
}
