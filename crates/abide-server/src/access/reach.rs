//! The conversation that a path names, if the caller may reach it.

use std::sync::Arc;

use abide_agent::{Conversation, ConversationId, Error, Settings};
use axum::{extract::FromRequestParts, http::request::Parts};
use serde::Deserialize;

use super::Caller;
use crate::http::{App, Documented, Path, Refusal, Result};

impl Caller {
    /// The conversation with this id or name, unless it does not exist or is not theirs to see.
    pub(crate) async fn find(&self, app: &App, id_or_name: &str) -> Result<Option<Conversation>> {
        // Ids come first, so that no name can stand in for another conversation.
        let id = match id_or_name.parse::<ConversationId>() {
            Ok(id) => Some(id),
            Err(_) => app.harness.engine().named(id_or_name).await?,
        };
        let Some(id) = id.filter(|id| self.sees(id.tree)) else { return Ok(None) };
        let conversation = app.harness.conversation_by_id(id);
        match conversation.record().await {
            Err(Error::NotFound(_)) => Ok(None),
            record => Ok(record.map(|_| Some(conversation))?),
        }
    }
}

/// The path's `{conversation}`, for reading it or stopping its work.
pub(crate) struct Visible(pub(crate) Conversation);

impl FromRequestParts<App> for Visible {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            conversation: String,
        }
        let Path(Named { conversation }) = Path::from_request_parts(parts, app).await?;
        let found = Caller::from_request_parts(parts, app).await?.find(app, &conversation).await?;
        found.map(Self).ok_or_else(|| Refusal::not_found(format_args!("conversation {conversation:?}")))
    }
}

impl Documented for Visible {}

/// The path's `{conversation}`, for writing to it. The only way to its handle shares it first.
pub(crate) struct Writable {
    pub(crate) caller: Caller,
    conversation: Conversation,
}

impl Writable {
    /// For checking a request, which must share nothing.
    pub(crate) async fn settings(&self) -> Result<Arc<Settings>> {
        Ok(self.conversation.settings().await?)
    }

    /// Unless the caller is an operator, this makes the conversation shared for good, so check the request first.
    pub(crate) async fn open(&self) -> Result<&Conversation> {
        if !self.caller.is_operator() {
            self.conversation.share().await?;
        }
        Ok(&self.conversation)
    }
}

impl FromRequestParts<App> for Writable {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Visible(conversation) = Visible::from_request_parts(parts, app).await?;
        Ok(Self { caller: Caller::from_request_parts(parts, app).await?, conversation })
    }
}

impl Documented for Writable {}
