//! A guest's documents. All are of three kinds, keyed by extension and name.

use abide_core::Json;
use abide_harness::{Doc, Document, DocumentScope, Error, ForkPolicy, Reader, Tx};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A guest's value. The wrapping tells `null` from nothing, and lets a document be other than an object.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Held {
    /// It stays text, which takes a tenth of the memory. None is `null`.
    value: Option<Json>,
    /// That of the guest's type. The guest migrates an earlier one, since only it has the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
}

/// A document as a guest gets it.
#[derive(Serialize)]
pub struct Described {
    value: Option<Json>,
    version: u32,
    pub(super) digest: String,
}

/// What a guest has noted in a memo, which may be `null` too.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Memo {
    #[serde(default)]
    value: Value,
}

impl Document for Held {
    const KIND: &str = "script";
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct StoreWide(Held);

impl Document for StoreWide {
    const KIND: &str = "script.store";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct WithHistory(Held);

impl Document for WithHistory {
    const KIND: &str = "script.history";
    const FORK: ForkPolicy = ForkPolicy::AsOf;
}

/// Memos belong to a task, which the hooks of all extensions share with its tool.
pub(super) fn memo_key(extension: &str, key: &str) -> String {
    format!("script/{extension}/memo/{key}")
}

/// Names one of an extension's documents.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    name: String,
    scope: Scope,
    /// The newest version that the guest can read.
    #[serde(default)]
    version: Option<u32>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Scope {
    Conversation,
    /// A conversation's, of which a fork gets the value as of its entry.
    History,
    Store,
}

impl Place {
    fn doc<D: Document>(&self, extension: &str) -> Doc<D> {
        D::doc().key(format!("{extension}/{}", self.name))
    }

    /// Whether it belongs to no conversation.
    pub fn is_store_wide(&self) -> bool {
        matches!(self.scope, Scope::Store)
    }

    /// Its value. It fails if later code has stored that.
    pub fn get(&self, reader: &Reader<'_>, extension: &str) -> Result<Option<Described>, Error> {
        let held = match self.scope {
            Scope::Conversation => read(reader, self.doc(extension), |stored: &Held| stored)?,
            Scope::History => read(reader, self.doc(extension), |stored: &WithHistory| &stored.0)?,
            Scope::Store => read(reader, self.doc(extension), |stored: &StoreWide| &stored.0)?,
        };
        let stored = held.as_ref().map_or(1, |held| held.version);
        let known = self.version.unwrap_or(1);
        if stored > known {
            let name = &self.name;
            return Err(Error::invalid(format!(
                "the document {name:?} has version {stored}, and this code has {known}"
            )));
        }
        Ok(held)
    }

    pub(super) fn put(&self, tx: &mut Tx<'_>, extension: &str, wanted: Option<Held>) -> Result<(), Error> {
        // Earlier code must not replace what it cannot read.
        self.get(tx, extension)?;
        let wanted = wanted.map(|held| Held { value: held.value, version: self.version });
        match self.scope {
            Scope::Conversation => replace(tx, self.doc(extension), wanted),
            Scope::History => replace(tx, self.doc(extension), wanted.map(WithHistory)),
            Scope::Store => replace(tx, self.doc(extension), wanted.map(StoreWide)),
        }
    }
}

fn read<D: Document>(reader: &Reader<'_>, doc: Doc<D>, held: fn(&D) -> &Held) -> Result<Option<Described>, Error> {
    // A guest may give back what it read in other words: JavaScript writes 1.0 as 1, and rounds long integers. So it says
    // what it saw by this.
    let digest = reader.fingerprint(doc.clone())?;
    Ok(reader.document(doc)?.zip(digest).map(|(stored, digest)| {
        let Held { value, version } = held(&stored).clone();
        Described { value, version: version.unwrap_or(1), digest: format!("{digest:x}") }
    }))
}

fn replace<D: Document>(tx: &mut Tx<'_>, doc: Doc<D>, wanted: Option<D>) -> Result<(), Error> {
    match wanted {
        Some(wanted) => tx.edit(doc, |stored| *stored = wanted),
        None => tx.retire(doc).map(drop),
    }
}
