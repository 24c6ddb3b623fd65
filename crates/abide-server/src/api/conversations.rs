//! Listing, creating, forking, renaming and exporting conversations.

use abide_app::{Filter, Listing};
use abide_harness::{Conversation, Error, NewConversation};
use axum::{
    http::header,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{creations::CreationRequest, paging::Limit};
use crate::{
    access::{Caller, Visible, Writable},
    http::{App, Documented, Json, Operation, Query, Refusal, Result, Route},
    wire::{ConversationDetails, ConversationSummary, Create, Fork, List, Refile, Role},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/conversations", Role::Viewer, list, "List top-level conversations, most recently active first"),
        Route::post("/v1/conversations", Role::Member, create, "Create a conversation, or find the one of that name"),
        Route::get("/v1/conversations/{conversation}", Role::Viewer, read, "Describe a conversation"),
        Route::patch("/v1/conversations/{conversation}", Role::Member, refile, "Rename or archive a conversation"),
        Route::get("/v1/conversations/{conversation}/markdown", Role::Viewer, markdown, "Export it as Markdown"),
        Route::post("/v1/conversations/{conversation}/forks", Role::Member, fork, "Fork a conversation at an entry"),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// How many items to give. The default is 50.
    #[serde(default)]
    limit: Limit,
    /// The `next` of the previous page.
    before: Option<String>,
    /// Only those whose title or name holds this, in any case.
    filter: Option<String>,
    /// Whether to list the archived ones instead.
    #[serde(default)]
    archived: bool,
}

async fn list(caller: Caller, Query(wanted): Query<Wanted>) -> Result<Json<List<ConversationSummary>>> {
    let before = wanted.before.as_deref().map(str::parse).transpose()?;
    let filter = Filter { text: wanted.filter, archived: wanted.archived };
    let Listing { items, next } = caller.list(&filter, before, wanted.limit.get()?).await?;
    Ok(Json(List { items, next: next.map(|next| next.to_string()) }))
}

async fn refile(target: Writable, Json(Refile { name, archived }): Json<Refile>) -> Result<Json<ConversationSummary>> {
    let caller = &target.caller;
    let conversation = target.open().await?;
    if let Some(name) = name {
        caller.rename(conversation, &name).await?;
    }
    if let Some(archived) = archived {
        caller.set_archived(conversation, archived).await?;
    }
    Ok(Json(caller.summarize(conversation).await?))
}

struct Markdown(String);

async fn markdown(caller: Caller, Visible(conversation): Visible) -> Result<Markdown> {
    Ok(Markdown(caller.markdown(&conversation).await?))
}

impl IntoResponse for Markdown {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], self.0).into_response()
    }
}

impl Documented for Markdown {
    fn as_output(operation: &mut Operation<'_>) {
        operation.reply("text/markdown", json!({ "type": "string" }));
    }
}

async fn read(caller: Caller, Visible(conversation): Visible) -> Result<Json<ConversationDetails>> {
    let chat = caller.chat_of(&*conversation.record().await?).await?;
    Ok(Json(ConversationDetails {
        summary: caller.summarize(&conversation).await?,
        subagents: caller.subagents(&conversation).await?,
        tools: conversation.permissions().await?.tools.into_iter().map(|ruling| ruling.tool).collect(),
        answers_chat: chat.is_some_and(|chat| chat.is_answered),
    }))
}

async fn create(app: App, caller: Caller, Json(create): Json<Create>) -> Result<Json<ConversationSummary>> {
    let conversation = find_or_create(&app, &caller, &create).await?;
    // One that existed must not stay private while its caller believes otherwise.
    if create.shared && caller.is_operator() {
        conversation.share().await?;
    }
    Ok(Json(caller.summarize(&conversation).await?))
}

pub(crate) async fn find_or_create(app: &App, caller: &Caller, create: &Create) -> Result<Conversation> {
    let request = create.request_id.as_deref().map(|id| caller.request_id(id)).transpose()?.map(CreationRequest);
    if let Some(existing) = existing(app, caller, create, request.as_ref()).await? {
        return Ok(existing);
    }
    if !caller.may_create {
        return Err(Refusal::forbidden("this token was issued for given conversations; fork one of those instead"));
    }
    let patch = create.settings.clone().unwrap_or_default().read()?;
    let new = caller.new_conversation_with(create.name.as_deref(), &patch, create.shared).await?;
    let mut new = kept_by(app, caller, new).await?;
    if let Some(request) = request.clone() {
        new = new.init(move |tx| request.claim(tx));
    }
    match app.harness.create(new).await {
        // Another request got there first, or the conversation has been closed to its maker.
        Err(Error::NameTaken(stored)) => {
            let existing = existing(app, caller, create, request.as_ref()).await?;
            Ok(existing.ok_or_else(|| Error::NameTaken(caller.known_name(&stored).into()))?)
        }
        created => Ok(created?),
    }
}

/// The conversation that a request has made already, or that has its name.
async fn existing(
    app: &App,
    caller: &Caller,
    create: &Create,
    request: Option<&CreationRequest>,
) -> Result<Option<Conversation>> {
    // The name is looked up first, so that one which this very request has just taken is not held against it.
    let named = match &create.name {
        Some(name) => caller.refreshed(app).await?.find(name).await?.zip(Some(name)),
        None => None,
    };
    if let Some(request) = request
        && let Some(made) = request.made(app, caller, create.name.as_deref()).await?
    {
        return Ok(Some(made));
    }
    match named {
        Some((_, name)) if create.exclusive => Err(Error::NameTaken(name.clone()).into()),
        named => Ok(named.map(|(conversation, _)| conversation)),
    }
}

async fn fork(app: App, target: Writable, Json(Fork { at, name }): Json<Fork>) -> Result<Json<ConversationSummary>> {
    let caller = &target.caller;
    let parent = target.unchecked();
    let new = kept_by(&app, caller, caller.new_fork(parent, name.as_deref()).await?).await?;
    Ok(Json(caller.summarize(&parent.fork(at, new).await?).await?))
}

/// A limited token's conversation is its own from the commit that creates it.
pub(crate) async fn kept_by(app: &App, caller: &Caller, new: NewConversation) -> Result<NewConversation> {
    app.tokens.make_room(caller).await?;
    let caller = caller.clone();
    Ok(new.init(move |tx| caller.keep(tx)))
}
