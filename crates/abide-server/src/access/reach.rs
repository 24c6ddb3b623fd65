//! The conversation that a path names, if the caller may reach it.

use abide_harness::Conversation;
use axum::{extract::FromRequestParts, http::request::Parts};
use serde::Deserialize;

use super::Caller;
use crate::http::{App, Documented, Path, Refusal, Result};

/// The path's `{conversation}`, for reading it.
pub(crate) struct Visible(pub(crate) Conversation);

impl FromRequestParts<App> for Visible {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            conversation: String,
        }
        let Path(Named { conversation }) = Path::from_request_parts(parts, app).await?;
        let caller = Caller::from_request_parts(parts, app).await?;
        let found = caller.require(&conversation).await?;
        caller.watch_over(found.id().tree);
        Ok(Self(found))
    }
}

impl Documented for Visible {}

/// The path's `{conversation}`, for changing it or its work.
pub(crate) struct Writable {
    pub(crate) caller: Caller,
    conversation: Conversation,
}

impl Writable {
    /// For what the application does, which makes that check itself.
    pub(crate) fn unchecked(&self) -> &Conversation {
        &self.conversation
    }

    pub(crate) async fn open(&self) -> Result<&Conversation> {
        self.caller.check_may_act_in(&self.conversation).await?;
        if !self.caller.is_operator() && self.conversation.read(abide_harness::Handover::of).await?.is_some() {
            return Err(Refusal::conflict("changed", "a message was taken back here; the chat goes on under its name"));
        }
        Ok(&self.conversation)
    }
}

impl FromRequestParts<App> for Writable {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Visible(conversation) = Visible::from_request_parts(parts, app).await?;
        let caller = Caller::from_request_parts(parts, app).await?;
        Ok(Self { conversation: conversation.on_behalf_of(caller.person()), caller })
    }
}

impl Documented for Writable {}
