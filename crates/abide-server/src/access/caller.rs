//! The person or program behind a request.

use std::collections::BTreeSet;

use abide_agent::{ConversationId, TreeId};
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use futures_util::future::{OptionFuture, pending};

use super::{Fingerprint, cookie};
use crate::{
    http::{App, Documented, Refusal, Result},
    wire::Role,
};

/// The name of whoever has the server's own token.
pub(super) const OPERATOR: &str = "operator";

#[derive(Clone)]
pub(crate) struct Caller {
    /// The author of all that they submit.
    pub(crate) name: String,
    pub(crate) role: Role,
    /// The top-level conversations that they are limited to.
    pub(crate) conversations: Option<BTreeSet<ConversationId>>,
    /// Which stored token they hold. The server's own is not stored.
    pub(super) fingerprint: Option<Fingerprint>,
}

impl Caller {
    pub(crate) async fn identify(app: &App, headers: &HeaderMap) -> Result<Self> {
        let secret = match headers.get(header::AUTHORIZATION) {
            Some(value) => str::from_utf8(value.as_bytes()).ok().and_then(bearer),
            None => cookie::secret(headers),
        };
        let missing = || Refusal::unauthorized("send `Authorization: Bearer TOKEN`, or open the sign-in link");
        Self::holding(app, &secret.ok_or_else(missing)?).await
    }

    pub(crate) async fn holding(app: &App, secret: &str) -> Result<Self> {
        if !secret.is_empty() && app.options.operator.is_some_and(|operator| operator.matches(secret)) {
            return Ok(Self { name: OPERATOR.into(), role: Role::Operator, conversations: None, fingerprint: None });
        }
        app.tokens.holder(secret).await?.ok_or_else(unknown_token)
    }

    pub(crate) fn is_operator(&self) -> bool {
        self.role == Role::Operator
    }

    pub(crate) fn sees(&self, tree: TreeId) -> bool {
        self.conversations.as_ref().is_none_or(|roots| roots.contains(&tree.root()))
    }

    /// What their request ids are stored behind, so that nobody's can answer or block another's. The server's own
    /// token shares its ids with the command line.
    pub(crate) fn request_prefix(&self) -> String {
        self.fingerprint.map(|_| format!("token:{}:", self.name)).unwrap_or_default()
    }

    /// Returns when their long requests must end, with the reason.
    pub(crate) fn dismissed(&self, app: &App) -> impl Future<Output = Refusal> + Send + use<> {
        let revoked = OptionFuture::from(self.fingerprint.map(|token| app.revocations.of(token)));
        let revoked = async {
            if revoked.await.is_none() {
                pending().await
            }
        };
        let stopping = app.stopping.clone().cancelled_owned();
        async {
            tokio::select! {
                () = revoked => unknown_token(),
                () = stopping => Refusal::stopping(),
            }
        }
    }

    /// Waits for `work`, unless they are dismissed first.
    pub(crate) async fn wait_for<T>(&self, app: &App, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            why = self.dismissed(app) => Err(why),
        }
    }
}

fn bearer(header: &str) -> Option<String> {
    let (scheme, secret) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim().into())
}

fn unknown_token() -> Refusal {
    Refusal::unauthorized("the token is wrong or has been revoked; ask the operator for another")
}

impl FromRequestParts<App> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        parts.extensions.get().cloned().ok_or_else(|| Refusal::internal("a route without a role has no caller"))
    }
}

impl Documented for Caller {}
