//! The person or program behind a request.

use std::collections::BTreeSet;

use abide_agent::{ConversationId, TreeId};
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use futures_util::future::pending;

use super::{Fingerprint, cookie, tokens::name_in};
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
        let missing = || Refusal::unauthorized("send `Authorization: Bearer TOKEN`, or open the sign-in link");
        if let Some(value) = headers.get(header::AUTHORIZATION) {
            let secret = str::from_utf8(value.as_bytes()).ok().and_then(bearer);
            return Self::holding(app, &secret.ok_or_else(missing)?).await;
        }
        let ((pass, seal), now) = (cookie::sealed_pass(headers).ok_or_else(missing)?, app.harness.now());
        let caller = Self::recognise(app, Some(pass.name.clone()), |token| token.admits(&pass, seal, now)).await?;
        caller.ok_or_else(|| Refusal::unauthorized("the sign-in has expired or been revoked; sign in again"))
    }

    pub(crate) async fn holding(app: &App, secret: &str) -> Result<Self> {
        let is_theirs = |token: Fingerprint| !secret.is_empty() && token.matches(secret);
        Self::recognise(app, name_in(secret), is_theirs).await?.ok_or_else(unknown_token)
    }

    /// Tries the server's own token, and then the stored one of this name.
    async fn recognise(
        app: &App,
        name: Option<String>,
        is_theirs: impl Fn(Fingerprint) -> bool,
    ) -> Result<Option<Self>> {
        if app.options.operator.is_some_and(&is_theirs) {
            return Ok(Some(Self {
                name: OPERATOR.into(),
                role: Role::Operator,
                conversations: None,
                fingerprint: None,
            }));
        }
        let Some(name) = name else { return Ok(None) };
        Ok(app.tokens.holder(name, is_theirs).await?)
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

    /// Returns once their token has been revoked. Until it is polled, it costs nothing.
    pub(crate) fn revoked(&self, app: &App) -> impl Future<Output = Refusal> + Send + use<> {
        let (token, revocations) = (self.fingerprint, app.revocations.clone());
        async move {
            let Some(token) = token else { return pending().await };
            revocations.of(token).await;
            unknown_token()
        }
    }

    /// Returns when their long requests must end, with the reason.
    pub(crate) fn dismissed(&self, app: &App) -> impl Future<Output = Refusal> + Send + use<> {
        let (revoked, stopping) = (self.revoked(app), app.stopping.clone().cancelled_owned());
        async {
            tokio::select! {
                why = revoked => why,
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
