//! Channels and their chats. All of it is read from the store, so it does not matter which process runs them.

use abide_channels::{ChannelHealth, Channels, ChatSummary};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    http::{App, Json, Path, Result, Route},
    wire::{List, Role},
};

const MOST_CHATS: usize = 1000;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/channels", Role::Operator, health, "List the channels, with their health"),
        Route::get("/v1/chats", Role::Operator, chats, "List up to 1,000 chats, most recently active first"),
        Route::put("/v1/channels/{name}/chats/{chat}", Role::Operator, allow, "Allow or silence a chat"),
    ]
}

/// Whether a chat is answered, whatever the configuration says.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AllowChat {
    allowed: bool,
}

async fn health(app: App) -> Result<Json<List<ChannelHealth>>> {
    Ok(Json(Channels::new(&app.harness).health().await?.into_iter().collect()))
}

async fn chats(app: App) -> Result<Json<List<ChatSummary>>> {
    Ok(Json(Channels::new(&app.harness).chats().await?.into_iter().take(MOST_CHATS).collect()))
}

async fn allow(
    app: App,
    Path((channel, chat)): Path<(String, String)>,
    Json(AllowChat { allowed }): Json<AllowChat>,
) -> Result<Json<ChatSummary>> {
    let summary = Channels::new(&app.harness).allow(&channel, &chat, allowed).await?;
    tracing::info!(channel, chat, allowed, "a chat's switch was set");
    Ok(Json(summary))
}
