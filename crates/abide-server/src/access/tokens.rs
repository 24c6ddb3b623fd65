//! Issuing, recognising and revoking named tokens.

use std::{collections::BTreeSet, sync::Arc};

use abide_harness::{Confinement, Error, Harness, Page, Reader, Tx};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use super::{
    Fingerprint, authorship::begun_by, caller::OPERATOR, generate_secret, record::Record, sign_outs::SignOuts,
};
use crate::wire::{IssuedToken, NewToken, Role, Token};

const PREFIX: &str = "abide_";
/// The authors of what no named token has written.
const LONGEST_NAME: usize = 64;
/// How many conversations a limited token may have. Its record is read for every request.
pub(super) const MOST_CONVERSATIONS: usize = 1000;

/// The tokens of a store. Changes reach every server on it: new requests at once, and open watches within a second.
#[derive(Clone)]
pub struct Tokens(pub(super) Harness);

impl Tokens {
    /// The tokens of this harness's store.
    pub fn new(harness: &Harness) -> Self {
        Self(harness.clone())
    }

    /// Issues a token. Only a hash of its secret is kept. The conversations that a member's is for become
    /// [shared](abide_harness::Sharing), for good.
    pub async fn add(&self, NewToken { name, role, conversations }: &NewToken) -> Result<IssuedToken, Error> {
        let mut roots = BTreeSet::new();
        match conversations {
            Some(_) if *role == Role::Operator => {
                return Err(Error::invalid("an operator cannot be limited to conversations; make it a member"));
            }
            Some(names) if !(1..=MOST_CONVERSATIONS).contains(&names.len()) => {
                let message = format!("limit a token to between 1 and {MOST_CONVERSATIONS} conversations");
                return Err(Error::invalid(message));
            }
            _ => {}
        }
        for conversation in conversations.iter().flatten() {
            roots.insert(self.latest_version(self.root(conversation).await?).await?);
        }
        let creates = conversations.is_none();
        self.issue(name, Record { role: *role, conversations: Some(roots), creates, ..Record::default() }).await
    }

    /// Issues a token that sees every conversation. That shares none: a member can only read those that are not shared.
    pub async fn add_for_all(&self, name: &str, role: Role) -> Result<IssuedToken, Error> {
        self.issue(name, Record { role, all: true, creates: true, ..Record::default() }).await
    }

    async fn issue(&self, name: &str, mut record: Record) -> Result<IssuedToken, Error> {
        check_name(name)?;
        let check_free = |reader: &Reader<'_>| match reader.document(Record::at(name))? {
            Some(_) => Err(Error::invalid(format!("a token named {name:?} exists; revoke it, or choose another name"))),
            None => Ok(()),
        };
        // Sharing cannot be undone, so it comes after all that could refuse the token.
        self.0.read(check_free).await?;
        self.share_for(record.role, record.conversations.clone().unwrap_or_default()).await?;

        // The secret carries the name, so that finding its record takes one read.
        let token = format!("{PREFIX}{}.{}", BASE64_URL_SAFE_NO_PAD.encode(name), generate_secret()?);
        record.fingerprint = Some(Fingerprint::of(&token));
        record.created_at = self.0.now();
        let store = |tx: &mut Tx<'_>| {
            check_free(tx)?;
            record.store(tx, name)
        };
        self.0.commit(store).await?;
        Ok(IssuedToken { about: record.describe(name), token })
    }

    /// All tokens, by name.
    pub async fn list(&self) -> Result<Vec<Token>, Error> {
        let mut tokens = Vec::new();
        for (address, record) in self.0.listed::<Record>(Page::ALL).await? {
            tokens.push(self.tracked(&address.key, Arc::unwrap_or_clone(record)).await?.describe(&address.key));
        }
        Ok(tokens)
    }

    /// Revokes a token, with the cookies that were made from it and the schedules that its holder set.
    pub async fn revoke(&self, name: &str) -> Result<(), Error> {
        check_name(name).map_err(|_| missing(name))?;
        let retire = |tx: &mut Tx<'_>| {
            let record = tx.document(Record::at(name))?.ok_or_else(|| missing(name))?;
            tx.retire(Record::at(name))?;
            tx.retire(SignOuts::at(name))?;
            Confinement::set(tx, name, Some(BTreeSet::new())).map(|()| record)
        };
        let _revoked = self.0.commit(retire).await?;
        #[cfg(feature = "schedules")]
        super::lapses::cancel_schedules(&self.0, name, &_revoked, |_| false).await?;
        Ok(())
    }

    /// The token of this name, if `is_theirs` recognises it.
    pub(super) async fn held(
        &self,
        name: &str,
        is_theirs: impl Fn(Fingerprint) -> bool,
    ) -> Result<Option<Record>, Error> {
        match self.stored(name).await?.filter(|record| record.fingerprint.is_some_and(is_theirs)) {
            Some(record) => self.start_tracking(name, record).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn stored(&self, name: &str) -> Result<Option<Record>, Error> {
        if check_name(name).is_err() {
            return Ok(None);
        }
        Ok(self.0.document(Record::at(name)).await?.map(Arc::unwrap_or_clone))
    }

    /// Changes a token, unless it has been revoked since `read` was read.
    pub(super) async fn change(
        &self,
        name: &str,
        read: &Record,
        change: impl Fn(&mut Record) + Sync,
    ) -> Result<Record, Error> {
        let commit = |tx: &mut Tx<'_>| {
            let stored = tx.document(Record::at(name))?.filter(|stored| stored.fingerprint == read.fingerprint);
            let mut record = Arc::unwrap_or_clone(stored.ok_or_else(|| missing(name))?);
            change(&mut record);
            record.store(tx, name).map(|()| record)
        };
        self.0.commit(commit).await
    }

    /// A token that has no note of its conversations keeps those that it began.
    async fn tracked(&self, name: &str, record: Record) -> Result<Record, Error> {
        if !record.is_untracked() {
            return Ok(record);
        }
        Ok(Record { conversations: Some(begun_by(&self.0, name, &record).await?), creates: true, ..record })
    }

    /// Stores what [`tracked`](Self::tracked) finds, so that the store is searched only once.
    pub(super) async fn start_tracking(&self, name: &str, record: Record) -> Result<Record, Error> {
        if !record.is_untracked() {
            return Ok(record);
        }
        let tracked = self.tracked(name, record).await?;
        let store = |stored: &mut Record| {
            if stored.is_untracked() {
                stored.clone_from(&tracked);
            }
        };
        match self.change(name, &tracked, store).await {
            Err(Error::ReadOnly) => Ok(tracked),
            stored => stored,
        }
    }
}

pub(super) fn missing(name: &str) -> Error {
    Error::NotFound(format!("token named {name:?}"))
}

pub(super) fn name_in(secret: &str) -> Option<String> {
    let (name, _) = secret.strip_prefix(PREFIX)?.split_once('.')?;
    String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(name).ok()?).ok()
}

/// A name is shown as the author of inputs, so it must not pass for another.
fn check_name(name: &str) -> Result<(), Error> {
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name == name.trim_end()
        && name.chars().all(|letter| letter.is_alphanumeric() || " .-_@".contains(letter));
    if !is_plain || name.chars().count() > LONGEST_NAME {
        return Err(Error::invalid(format!(
            "a token's name starts with a letter or digit, and has up to {LONGEST_NAME} of those, inner spaces and . - _ @"
        )));
    }
    if name.eq_ignore_ascii_case(OPERATOR) || abide_app::is_automatic(name) {
        return Err(Error::invalid(format!("Abide itself writes under the name {name:?}; choose another")));
    }
    Ok(())
}
