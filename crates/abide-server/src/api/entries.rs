//! A conversation's history, and what the model saw of it.

use abide_harness::{EntryId, EntryRange, kind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::paging::{Limit, cut};
use crate::{
    access::{Caller, Visible},
    http::{Json, Path, Query, Result, Route},
    wire::{EntryItem, List, ModelContext, Role},
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/v1/conversations/{conversation}/entries",
            Role::Viewer,
            list,
            "List entries: the newest page, oldest first",
        ),
        Route::get("/v1/conversations/{conversation}/entries/{entry}", Role::Viewer, read, "Read an entry"),
        Route::get(
            "/v1/conversations/{conversation}/entries/{entry}/context",
            Role::Viewer,
            context,
            "See what the model was given for a reply, or the context up to and including any other entry",
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Range {
    /// How many entries to give. The default is 50.
    #[serde(default)]
    limit: Limit,
    /// Only entries before this one.
    before: Option<EntryId>,
    /// Only entries after this one. Paging then runs forward: pass `next` as `after`.
    after: Option<EntryId>,
}

async fn list(
    caller: Caller,
    Visible(conversation): Visible,
    Query(range): Query<Range>,
) -> Result<Json<List<EntryItem>>> {
    let limit = range.limit.get()?;
    let between = EntryRange::ALL.after(range.after).before(range.before);
    let (items, next) = if range.after.is_some() {
        let mut entries = conversation.entries(between.first(limit + 1)).await?;
        let next = cut(&mut entries, limit, |newest| newest.id);
        (entries, next)
    } else {
        let mut entries = conversation.entries(between.last(limit + 1)).await?;
        let has_more = entries.drain(..entries.len().saturating_sub(limit)).count() > 0;
        let next = entries.first().filter(|_| has_more).map(|oldest| oldest.id.to_string());
        (entries, next)
    };
    Ok(Json(List { items: items.into_iter().map(|entry| EntryItem::shown_to(&caller, entry)).collect(), next }))
}

async fn read(
    caller: Caller,
    Visible(conversation): Visible,
    Path((_, id)): Path<(String, EntryId)>,
) -> Result<Json<EntryItem>> {
    Ok(Json(EntryItem::shown_to(&caller, conversation.entry(id).await?)))
}

async fn context(Visible(conversation): Visible, Path((_, id)): Path<(String, EntryId)>) -> Result<Json<ModelContext>> {
    let mut cutoff = conversation.entry(id).await?;
    let rewritten_by = cutoff.rewrites();
    if cutoff.kind == kind::ASSISTANT {
        // Nothing that a model sees lands between a request and its reply.
        let Some(before) = conversation.entries(EntryRange::ALL.before(id).last(1)).await?.pop() else {
            return Ok(Json(ModelContext::default()));
        };
        cutoff = before;
    }
    let context = conversation.context(cutoff.id).await?;
    Ok(Json(ModelContext {
        sections: context.prompt().sections.clone(),
        tools: context.prompt().tools.clone(),
        messages: context.messages().to_vec(),
        tokens: context.tokens(),
        rewritten_by,
    }))
}
