//! Listing, creating and forking conversations.

use std::cmp::Reverse;

use abide_agent::{Conversation, ConversationId, Document, NewConversation, Settings, Sharing, Timestamp, TreeId};
use abide_channels::Channels;
use abide_core::storage::Page;

use super::{
    paging::{Paging, cut},
    settings::available_tools,
    summary::{summarize, summarize_all},
};
use crate::{
    access::{Caller, Visible},
    http::{App, Json, Query, Refusal, Result, Route},
    wire::{ConversationDetails, ConversationSummary, Create, Fork, List, Role},
};

const MOST_SUBAGENTS: usize = 200;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/conversations", Role::Viewer, list, "List top-level conversations, most recently active first"),
        Route::post("/v1/conversations", Role::Member, create, "Create a conversation, or find the one of that name"),
        Route::get("/v1/conversations/{conversation}", Role::Viewer, read, "Describe a conversation"),
        Route::post("/v1/conversations/{conversation}/forks", Role::Member, fork, "Fork a conversation at an entry"),
    ]
}

/// A place in the order of activity.
type Cursor = (Timestamp, TreeId);

fn write_cursor((at, tree): Cursor) -> String {
    format!("{}.{}", at.0, tree.root())
}

fn read_cursor(text: &str) -> Result<Cursor> {
    let parse = |(at, id): (&str, &str)| Some((Timestamp(at.parse().ok()?), id.parse::<ConversationId>().ok()?.tree));
    text.split_once('.').and_then(parse).ok_or_else(|| Refusal::invalid("before must be the `next` of an earlier page"))
}

async fn list(
    app: App,
    caller: Caller,
    Query(paging): Query<Paging<String>>,
) -> Result<Json<List<ConversationSummary>>> {
    let (limit, before) = (paging.limit.get()?, paging.before.as_deref().map(read_cursor).transpose()?);
    let place = |summary: &ConversationSummary| (summary.active_at, summary.id.tree);
    let Some(own) = caller.conversations else {
        let readers = Channels::new(&app.harness).readers().await?;
        let page = Page { after: before, limit: limit + readers.len() + 1 };
        let mut trees = app.harness.engine().active_trees(page).await?;
        trees.retain(|(_, tree)| !readers.contains(&tree.root()));
        let next = cut(&mut trees, limit, |last| write_cursor(*last));
        let mut items = summarize_all(&app.harness, trees.iter().map(|(_, tree)| tree.root()).collect()).await?;
        // The store orders them only to the minute.
        items.sort_by_key(|summary| Reverse(place(summary)));
        return Ok(Json(List { items, next }));
    };
    let mut items = summarize_all(&app.harness, own.into_iter().collect()).await?;
    items.retain(|summary| before.is_none_or(|before| place(summary) < before));
    items.sort_by_key(|summary| Reverse(place(summary)));
    let next = cut(&mut items, limit, |last| write_cursor(place(last)));
    Ok(Json(List { items, next }))
}

async fn read(app: App, Visible(conversation): Visible) -> Result<Json<ConversationDetails>> {
    let all = app.harness.engine().conversations(Some(conversation.id().tree), Page::ALL).await?;
    let newest = all.iter().skip(all.len().saturating_sub(MOST_SUBAGENTS));
    let subagents = newest.filter(|record| record.owner.is_some()).map(|record| record.id).collect();
    let subagents = summarize_all(&app.harness, subagents).await?;
    let tools = available_tools(&app.harness, &*conversation.settings().await?);
    let record = conversation.record().await?;
    let answers_chat = Channels::new(&app.harness).chat_of(&record).await?.is_some_and(|chat| chat.allowed);
    Ok(Json(ConversationDetails { summary: summarize(&conversation).await?, subagents, tools, answers_chat }))
}

async fn create(app: App, caller: Caller, Json(Create { name }): Json<Create>) -> Result<Json<ConversationSummary>> {
    if let Some(name) = &name
        && let Some(existing) = caller.find(&app, name).await?
    {
        return Ok(Json(summarize(&existing).await?));
    }
    if caller.conversations.is_some() {
        return Err(Refusal::forbidden("this token is limited to given conversations; fork one of those instead"));
    }
    let mut defaults = app.options.defaults.clone();
    defaults.cwd.take_if(|_| !caller.is_operator());
    let new = new_for(caller, name)?.configure(move |settings| settings.clone_from(&defaults));
    Ok(Json(summarize(&app.harness.find_or_create(new).await?).await?))
}

async fn fork(
    caller: Caller,
    Visible(parent): Visible,
    Json(Fork { at, name }): Json<Fork>,
) -> Result<Json<ConversationSummary>> {
    let is_operator = caller.is_operator();
    let mut new = new_for(caller, name)?;
    if !is_operator {
        let present = present_terms(&parent).await?;
        new = new.configure(move |settings| {
            let Settings { model, thinking, instructions, .. } = std::mem::take(settings);
            *settings = Settings { model, thinking, instructions, ..present.clone() };
        });
    }
    Ok(Json(summarize(&parent.fork(at, new).await?).await?))
}

/// What the operator now allows a conversation's tree. A fork's settings come from the past and its spending starts at
/// nothing, so a member could otherwise fork their way back to tools that were taken away, or to a full budget.
async fn present_terms(conversation: &Conversation) -> Result<Settings> {
    let mut terms = Settings::clone(&*conversation.read(Settings::of_root).await?);
    let own = conversation.settings().await?;
    for tool in own.guarded_tools() {
        if !terms.guarded_tools().any(|guarded| guarded == tool) {
            terms.needs_approval.get_or_insert_default().push(tool.clone());
        }
    }
    let spent = conversation.tree_usage().await?.total();
    terms.budget.tokens = terms.budget.tokens.map(|most| most.saturating_sub(spent.tokens()));
    terms.budget.dollars = terms.budget.dollars.map(|most| (most - spent.cost).max(0.0));
    Ok(terms)
}

/// A member's conversation is shared, and a limited token's is its own, from the commit that creates it.
fn new_for(caller: Caller, name: Option<String>) -> Result<NewConversation> {
    name.as_deref().map_or(Ok(()), |name| check_name(&caller, name))?;
    let new = name.map_or_else(NewConversation::new, NewConversation::named);
    if caller.is_operator() {
        return Ok(new);
    }
    Ok(new.init(move |tx| {
        // An edit that changes nothing keeps the directory that a fork inherits.
        tx.edit(Sharing::doc(), |_| ())?;
        caller.keep(tx)
    }))
}

fn check_name(caller: &Caller, name: &str) -> Result<()> {
    if caller.conversations.is_some() {
        // It would learn which names are taken, and see whatever others later say under this one.
        Err(Refusal::forbidden("a token that is limited to given conversations cannot name one; leave the name out"))
    } else if name.contains(':') && !caller.is_operator() {
        Err(Refusal::forbidden("names with a colon are kept for chats and the operator; choose another"))
    } else if name.parse::<ConversationId>().is_ok() {
        Err(Refusal::invalid("a name must not look like the id of a conversation"))
    } else if matches!(name.trim(), "" | "." | "..") || name.contains(char::is_control) {
        Err(Refusal::invalid("a name must not be blank, `.` or `..`, nor hold control characters"))
    } else {
        Ok(())
    }
}
