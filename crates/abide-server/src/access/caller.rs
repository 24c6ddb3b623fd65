//! The person or program behind a request.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use abide_app::{Reach, User};
use abide_harness::{Person, SubmissionRecord, TreeId};
use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};
use futures_util::future::pending;

use super::{
    Fingerprint, cookie, record::Record, revocations::Grounds, secrets::PassId, sign_outs::SignOuts, tokens::name_in,
};
use crate::{
    http::{App, Documented, Refusal, Result},
    wire::Role,
};

/// The name of whoever has the server's own token.
pub(super) const OPERATOR: &str = "operator";

const LONGEST_REQUEST_ID: usize = 200;

#[derive(Clone)]
pub(crate) struct Caller {
    /// The author of all that they submit.
    pub(crate) name: String,
    pub(crate) role: Role,
    user: User,
    pub(crate) may_create: bool,
    /// Which stored token they hold. The server's own is not stored.
    pub(super) fingerprint: Option<Fingerprint>,
    /// Their sign-in, if they came with the inspector's cookie.
    pass: Option<PassId>,
    /// The tree that the request's path leads to, once that has been looked up.
    tree: Arc<OnceLock<TreeId>>,
}

impl Deref for Caller {
    type Target = User;

    fn deref(&self) -> &User {
        &self.user
    }
}

impl Caller {
    fn new(app: &App, name: String, token: &Record) -> Self {
        let Record { role, fingerprint, .. } = *token;
        let person = if role == Role::Operator { Person::operator(&name) } else { Person::guest(&name) };
        let mut user = app.application.user(person, token.limit().map_or(Reach::All, Reach::Only));
        if let Some(fingerprint) = fingerprint {
            user = user.with_own_names(&fingerprint.tag());
        }
        Self { name, role, user, may_create: token.may_create(), fingerprint, pass: None, tree: Arc::default() }
    }

    pub(crate) async fn identify(app: &App, headers: &HeaderMap) -> Result<Self> {
        let missing = || Refusal::unauthorized("send `Authorization: Bearer TOKEN`, or open the sign-in link");
        if let Some(value) = headers.get(header::AUTHORIZATION) {
            let secret = str::from_utf8(value.as_bytes()).ok().and_then(bearer);
            return Self::holding(app, &secret.ok_or_else(missing)?).await;
        }
        let sealed = cookie::sealed_pass(headers).ok_or_else(missing)?;
        Self::signed_in(app, sealed).await?.ok_or_else(signed_out)
    }

    pub(crate) async fn holding(app: &App, secret: &str) -> Result<Self> {
        let is_theirs = |token: Fingerprint| !secret.is_empty() && token.matches(secret);
        Self::recognise(app, name_in(secret), is_theirs).await?.ok_or_else(unknown_token)
    }

    async fn signed_in(app: &App, (pass, seal): cookie::SealedPass) -> Result<Option<Self>> {
        let is_theirs = |token: Fingerprint| token.admits(&pass, seal, app.harness.now());
        let Some(caller) = Self::recognise(app, Some(pass.name.clone()), is_theirs).await? else { return Ok(None) };
        let is_given_up = SignOuts::of(&app.harness, &caller.name).await?.has(pass.id());
        Ok((!is_given_up).then(|| Self { pass: Some(pass.id()), ..caller }))
    }

    /// Ends the sign-in that a request came with, if it has one that still counts.
    pub(crate) async fn sign_out(app: &App, headers: &HeaderMap) -> Result<()> {
        let Some(sealed) = cookie::sealed_pass(headers) else { return Ok(()) };
        let Some(Self { name, pass: Some(pass), .. }) = Self::signed_in(app, sealed).await? else { return Ok(()) };
        let now = app.harness.now();
        app.harness.commit(|tx| tx.edit(SignOuts::at(&name), |given_up| given_up.add(pass, now))).await?;
        Ok(app.revocations.check().await?)
    }

    /// Tries the server's own token, and then the stored one of this name.
    async fn recognise(
        app: &App,
        name: Option<String>,
        is_theirs: impl Fn(Fingerprint) -> bool,
    ) -> Result<Option<Self>> {
        if app.options.operator.is_some_and(&is_theirs) {
            return Ok(Some(Self::new(app, OPERATOR.into(), &Record { role: Role::Operator, ..Record::default() })));
        }
        let Some(name) = name else { return Ok(None) };
        Ok(app.tokens.held(&name, is_theirs).await?.map(|token| Self::new(app, name, &token)))
    }

    /// With what has been opened to them, and what they have made, since the request came.
    pub(crate) async fn refreshed(&self, app: &App) -> Result<Self> {
        let Some(own) = self.fingerprint else { return Ok(self.clone()) };
        let token = app.tokens.held(&self.name, |token| token == own).await?.ok_or_else(unknown_token)?;
        Ok(Self { user: Self::new(app, self.name.clone(), &token).user, ..self.clone() })
    }

    /// Has their long requests end when they lose sight of this tree.
    pub(crate) fn watch_over(&self, tree: TreeId) {
        self.tree.get_or_init(|| tree);
    }

    /// Whether they are its author, or an operator.
    pub(crate) fn answers_for(&self, submission: &SubmissionRecord) -> bool {
        self.is_operator() || submission.author.as_ref() == Some(&self.name)
    }

    /// What their request ids are stored behind, so that nobody's can answer or block another's. The server's own
    /// token shares its ids with the command line.
    pub(crate) fn request_prefix(&self) -> String {
        self.fingerprint.map(|_| abide_app::request_prefix(&self.name)).unwrap_or_default()
    }

    /// A stored request id as they gave it, if it is theirs.
    pub(crate) fn own_request_id<'a>(&self, stored: &'a str) -> Option<&'a str> {
        let as_given = abide_app::request_id_as_given(stored);
        (stored.strip_suffix(as_given) == Some(&self.request_prefix())).then_some(as_given)
    }

    /// A request id of theirs, as it is stored.
    pub(crate) fn request_id(&self, id: &str) -> Result<String> {
        if !(1..=LONGEST_REQUEST_ID).contains(&id.len()) || id.contains(char::is_control) {
            let message = format!("a request id has 1 to {LONGEST_REQUEST_ID} bytes, and no control characters");
            return Err(Refusal::invalid(message));
        }
        Ok(self.request_prefix() + id)
    }

    /// Returns once what let the request in has been taken away. Until it is polled, it costs nothing.
    pub(crate) fn revoked(&self, app: &App) -> impl Future<Output = Refusal> + Send + use<> {
        let name = self.name.clone();
        let tree = self.tree.get().copied();
        let revocations = app.revocations.clone();
        let grounds = Grounds { name, token: self.fingerprint, pass: self.pass, tree };
        async move {
            // Nothing in the store can take back the server's own token.
            if grounds.token.is_none() && grounds.pass.is_none() {
                pending().await
            } else {
                revocations.of(grounds).await
            }
        }
    }

    /// Returns when their long requests must end, with the reason.
    pub(crate) fn dismissed(&self, app: &App) -> impl Future<Output = Refusal> + Send + use<> {
        let revoked = self.revoked(app);
        let stopping = app.stopping.clone().cancelled_owned();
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

pub(super) fn signed_out() -> Refusal {
    Refusal::unauthorized("the sign-in has ended, expired or been revoked; sign in again")
}

pub(super) fn unknown_token() -> Refusal {
    Refusal::unauthorized("the token is wrong or has been revoked; ask the operator for another")
}

impl FromRequestParts<App> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self> {
        parts.extensions.get().cloned().ok_or_else(|| Refusal::internal("a route without a role has no caller"))
    }
}

impl Documented for Caller {}
