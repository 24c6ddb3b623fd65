//! Tokens and cost.

use abide_agent::Spending;

use crate::{
    access::{Caller, Visible},
    http::{App, Json, Result, Route},
    wire::{Role, UsageReport},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/usage", Role::Viewer, total, "See what all the conversations that you can see have spent"),
        Route::get(
            "/v1/conversations/{conversation}/usage",
            Role::Viewer,
            read,
            "See what a conversation has spent, and how full its context is",
        ),
    ]
}

async fn total(app: App, caller: Caller) -> Result<Json<Spending>> {
    let Some(own) = caller.conversations else { return Ok(Json(app.harness.usage().await?)) };
    let mut total = Spending::default();
    for root in own {
        total += &app.harness.conversation_by_id(root).tree_usage().await?;
    }
    Ok(Json(total))
}

async fn read(Visible(conversation): Visible) -> Result<Json<UsageReport>> {
    let (own, tree) = (conversation.usage().await?, conversation.tree_usage().await?);
    Ok(Json(UsageReport { own, tree, context: conversation.context_size().await? }))
}
