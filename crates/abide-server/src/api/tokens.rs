//! Letting people in, and out.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    access::Caller,
    http::{App, Json, Path, Refusal, Result, Route},
    wire::{Done, IssuedToken, List, NewToken, Role, Token},
};

pub(super) fn routes() -> Vec<Route> {
    const ONE: &str = "/v1/tokens/{name}";
    const OPENED: &str = "/v1/tokens/{name}/conversations/{conversation}";
    vec![
        Route::get("/v1/tokens", Role::Operator, list, "List tokens"),
        Route::post("/v1/tokens", Role::Operator, add, "Issue a token"),
        Route::patch(ONE, Role::Operator, change, "Let a token see all conversations, or take that back"),
        Route::delete(ONE, Role::Operator, revoke, "Revoke a token, with its cookies, watches and schedules"),
        Route::put(
            OPENED,
            Role::Operator,
            open,
            "Open a conversation to a token. For a member, that shares it for good",
        ),
        Route::delete(OPENED, Role::Operator, close, "Close a conversation and its forks to a token"),
    ]
}

/// Asks for a token. A member or viewer sees only what it makes and what is opened to it, unless `all` is set.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenRequest {
    /// Who it is for. It becomes the author of their inputs.
    name: String,
    /// What it may do.
    role: Role,
    /// Opens these top-level conversations to it, by id or name. It can then fork them, but create no other. For a
    /// member they become shared, for good.
    conversations: Option<Vec<String>>,
    /// Lets it see every conversation. That shares none.
    #[serde(default)]
    all: bool,
}

/// Changes what a token sees.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TokenPatch {
    /// Whether it sees every conversation.
    all: bool,
}

async fn list(app: App) -> Result<Json<List<Token>>> {
    Ok(Json(app.tokens.list().await?.into_iter().collect()))
}

async fn add(app: App, caller: Caller, Json(request): Json<TokenRequest>) -> Result<Json<IssuedToken>> {
    let TokenRequest { name, role, conversations, all } = request;
    let issued = match (all, conversations) {
        (true, Some(_)) => return Err(Refusal::invalid("give either `all` or `conversations`")),
        (true, None) => app.tokens.add_for_all(&name, role).await?,
        (false, conversations) => app.tokens.add(&NewToken { name, role, conversations }).await?,
    };
    tracing::info!(name = issued.about.name, %role, all, by = caller.name, "a token was issued");
    Ok(Json(issued))
}

async fn change(
    app: App,
    caller: Caller,
    Path(name): Path<String>,
    Json(TokenPatch { all }): Json<TokenPatch>,
) -> Result<Json<Token>> {
    let token = if all { app.tokens.open_all(&name).await? } else { app.tokens.close_all(&name).await? };
    tracing::info!(name, all, by = caller.name, "a token was changed");
    app.revocations.check().await?;
    Ok(Json(token))
}

async fn open(app: App, caller: Caller, Path((name, conversation)): Path<(String, String)>) -> Result<Json<Token>> {
    let token = app.tokens.open(&name, &conversation).await?;
    tracing::info!(name, by = caller.name, "a conversation was opened to a token");
    Ok(Json(token))
}

async fn close(app: App, caller: Caller, Path((name, conversation)): Path<(String, String)>) -> Result<Json<Token>> {
    let token = app.tokens.close(&name, &conversation).await?;
    tracing::info!(name, by = caller.name, "a conversation was closed to a token");
    app.revocations.check().await?;
    Ok(Json(token))
}

async fn revoke(app: App, caller: Caller, Path(name): Path<String>) -> Result<Json<Done>> {
    app.tokens.revoke(&name).await?;
    tracing::info!(name, by = caller.name, "a token was revoked");
    app.revocations.check().await?;
    Ok(Json(Done {}))
}
