//! Erasing entries and conversations.

use abide_agent::{EntryId, Erased, Error};

use crate::{
    access::{Caller, Visible},
    http::{Json, Path, Result, Route},
    wire::Role,
};

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::delete(
            "/v1/conversations/{conversation}",
            Role::Operator,
            conversation,
            "Erase a conversation, with its subagents and all that its forks inherit from it",
        ),
        Route::delete(
            "/v1/conversations/{conversation}/entries/{entry}",
            Role::Operator,
            entry,
            "Erase an entry, with the summaries and copies that were made of it",
        ),
    ]
}

async fn conversation(caller: Caller, Visible(conversation): Visible) -> Result<Json<Erased>> {
    to_the_end(async move { conversation.erase(&caller.name).await }).await
}

async fn entry(
    caller: Caller,
    Visible(conversation): Visible,
    Path((_, entry)): Path<(String, EntryId)>,
) -> Result<Json<Erased>> {
    to_the_end(async move { conversation.erase_entry(entry, &caller.name).await }).await
}

/// A client that hangs up must not leave an erasure half done.
async fn to_the_end(
    erasure: impl Future<Output = abide_agent::Result<Erased, Error>> + Send + 'static,
) -> Result<Json<Erased>> {
    Ok(Json(tokio::spawn(erasure).await.map_err(Error::application)??))
}
