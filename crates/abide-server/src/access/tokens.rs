//! Named tokens. Each is a store-wide document, so every process on the store knows the same ones.

use std::{collections::BTreeSet, sync::Arc};

use abide_agent::{ConversationId, Document, DocumentScope, Error, Harness, Timestamp, Tx};
use abide_core::storage::Page;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{Caller, Fingerprint, caller::OPERATOR, generate_secret};
use crate::wire::{IssuedToken, NewToken, Role, Token};

const PREFIX: &str = "abide_";
/// The authors of what no named token has written.
const OWN_AUTHORS: [&str; 3] = [OPERATOR, abide_tools::schedules::AUTHOR, "abide"];
const LONGEST_NAME: usize = 64;
/// How many conversations a limited token may have. Its record is read for every request.
const MOST_CONVERSATIONS: usize = 1000;

/// What is stored of a token, under its name.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    fingerprint: Option<Fingerprint>,
    role: Role,
    conversations: Option<BTreeSet<ConversationId>>,
    created_at: Timestamp,
}

impl Document for Record {
    const KIND: &str = "abide.token";
    const SCOPE: DocumentScope = DocumentScope::Store;
    const LISTED: bool = true;
}

impl Record {
    fn describe(&self, name: &str) -> Token {
        let conversations = self.conversations.as_ref().map(|ids| ids.iter().copied().collect());
        Token { name: name.into(), role: self.role, conversations, created_at: self.created_at }
    }
}

/// The tokens of a store. Changes reach every server on it: new requests at once, and open watches within a second.
#[derive(Clone)]
pub struct Tokens(Harness);

impl Tokens {
    /// The tokens of this harness's store.
    pub fn new(harness: &Harness) -> Self {
        Self(harness.clone())
    }

    /// Issues a token. Only a hash of its secret is kept.
    pub async fn add(&self, new: &NewToken) -> Result<IssuedToken, Error> {
        let name = &new.name;
        check_name(name)?;
        let conversations = match &new.conversations {
            Some(_) if new.role == Role::Operator => {
                return Err(Error::invalid("an operator cannot be limited to conversations; make it a member"));
            }
            Some(names) => Some(self.trees(names).await?),
            None => None,
        };
        // The secret carries the name, so that finding its record takes one read.
        let token = format!("{PREFIX}{}.{}", BASE64_URL_SAFE_NO_PAD.encode(name), generate_secret()?);
        let (fingerprint, created_at) = (Some(Fingerprint::of(&token)), self.0.now());
        let record = Record { fingerprint, role: new.role, conversations, created_at };
        let store = |tx: &mut Tx<'_>| match tx.document(Record::doc().key(name))? {
            Some(_) => Err(Error::invalid(format!("a token named {name:?} exists; revoke it, or choose another name"))),
            None => tx.edit(Record::doc().key(name), |stored| stored.clone_from(&record)),
        };
        self.0.commit(store).await?;
        Ok(IssuedToken { about: record.describe(name), token })
    }

    async fn trees(&self, names: &[String]) -> Result<BTreeSet<ConversationId>, Error> {
        if !(1..=MOST_CONVERSATIONS).contains(&names.len()) {
            return Err(Error::invalid(format!("limit a token to between 1 and {MOST_CONVERSATIONS} conversations")));
        }
        let mut roots = BTreeSet::new();
        for name in names {
            let id = self.0.find(name).await?.id();
            let root = id.tree.root();
            if id != root {
                return Err(Error::invalid(format!("{id} is a subagent; name its top-level conversation, {root}")));
            }
            roots.insert(root);
        }
        Ok(roots)
    }

    /// All tokens, by name.
    pub async fn list(&self) -> Result<Vec<Token>, Error> {
        let records = self.0.listed::<Record>(Page::ALL).await?;
        Ok(records.iter().map(|(address, record)| record.describe(&address.key)).collect())
    }

    /// Revokes a token, with the cookies that were made from it.
    pub async fn revoke(&self, name: &str) -> Result<(), Error> {
        let existed = check_name(name).is_ok() && self.0.commit(|tx| tx.retire(Record::doc().key(name))).await?;
        existed.then_some(()).ok_or_else(|| Error::NotFound(format!("token named {name:?}")))
    }

    pub(super) async fn fingerprints(&self) -> Result<Vec<Fingerprint>, Error> {
        Ok(self.0.listed::<Record>(Page::ALL).await?.iter().filter_map(|(_, record)| record.fingerprint).collect())
    }

    /// The holder of the token of this name, if `is_theirs` recognises it.
    pub(super) async fn holder(
        &self,
        name: String,
        is_theirs: impl Fn(Fingerprint) -> bool,
    ) -> Result<Option<Caller>, Error> {
        if check_name(&name).is_err() {
            return Ok(None);
        }
        let record = self.0.document(Record::doc().key(&name)).await?.map(Arc::unwrap_or_clone);
        let record = record.filter(|record| record.fingerprint.is_some_and(is_theirs));
        Ok(record.map(|Record { fingerprint, role, conversations, .. }| Caller {
            name,
            role,
            conversations,
            fingerprint,
        }))
    }
}

impl Caller {
    /// Adds the conversation that `tx` creates to those of a limited token.
    pub(crate) fn keep(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        let Some(_) = &self.conversations else { return Ok(()) };
        let (doc, created) = (Record::doc().key(&self.name), tx.conversation());
        match tx.document(doc.clone())?.filter(|record| record.fingerprint == self.fingerprint) {
            None => Err(Error::NotFound(format!("token named {:?}", self.name))),
            Some(record) if record.conversations.iter().flatten().count() >= MOST_CONVERSATIONS => {
                Err(Error::invalid(format!("this token has its {MOST_CONVERSATIONS} conversations; ask for another")))
            }
            Some(_) => tx.edit(doc, |record| record.conversations.get_or_insert_default().extend([created])),
        }
    }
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
    // A subagent's reports carry its id.
    if OWN_AUTHORS.iter().any(|own| name.eq_ignore_ascii_case(own)) || name.parse::<ConversationId>().is_ok() {
        return Err(Error::invalid(format!("Abide itself writes under the name {name:?}; choose another")));
    }
    Ok(())
}
