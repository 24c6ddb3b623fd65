//! What needs a person: approvals, unknown effects, failed runs and blocked tasks.

use std::cmp::Reverse;

use abide_agent::{Approval, Attention, Decision, Error, Need, TaskId};

use super::summary::title;
use crate::{
    access::Caller,
    http::{App, Json, Path, Result, Route},
    wire::{AttentionItem, Decide, Done, List, Role},
};

const MOST_ITEMS: usize = 500;
/// How many trees are read for each sort of need.
const MOST_TREES: usize = 1000;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/approvals", Role::Viewer, approvals, "List the calls that wait for approval"),
        Route::post("/v1/approvals/{approval}", Role::Operator, decide, "Approve or deny a call"),
        Route::get("/v1/attention", Role::Viewer, list, "List what needs a person: up to 500, approvals first"),
        Route::delete("/v1/attention/{task}", Role::Operator, dismiss, "Dismiss an unknown effect or a failed run"),
    ]
}

async fn visible(app: &App, caller: &Caller) -> Result<Vec<Attention>> {
    let Some(own) = &caller.conversations else { return Ok(app.harness.attention(MOST_TREES).await?) };
    let mut all = Vec::new();
    for root in own {
        match app.harness.conversation_by_id(*root).attention().await {
            Err(Error::NotFound(_)) => {}
            items => all.extend(items?),
        }
    }
    Ok(all)
}

async fn approvals(app: App, caller: Caller) -> Result<Json<List<Approval>>> {
    let approval = |item: Attention| match item.need {
        Need::Approval { tool, arguments, reason, expires_at } => {
            Some(Approval { id: item.task, conversation: item.conversation, tool, arguments, reason, expires_at })
        }
        _ => None,
    };
    Ok(Json(visible(&app, &caller).await?.into_iter().filter_map(approval).collect()))
}

async fn decide(app: App, caller: Caller, Path(id): Path<TaskId>, Json(body): Json<Decide>) -> Result<Json<Approval>> {
    Ok(Json(app.harness.decide(id, Decision { allow: body.allow, by: caller.name, note: body.note }).await?))
}

async fn list(app: App, caller: Caller) -> Result<Json<List<AttentionItem>>> {
    let mut all = visible(&app, &caller).await?;
    all.sort_by_key(|item| Reverse((matches!(item.need, Need::Approval { .. }), item.at)));
    let mut items = Vec::new();
    for attention in all.into_iter().take(MOST_ITEMS) {
        let conversation_title = title(&app.harness.conversation_by_id(attention.conversation)).await?;
        items.push(AttentionItem { attention, conversation_title });
    }
    Ok(Json(List { items, next: None }))
}

async fn dismiss(app: App, Path(id): Path<TaskId>) -> Result<Json<Done>> {
    app.harness.dismiss(id).await?;
    Ok(Json(Done {}))
}
