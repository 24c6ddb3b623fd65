//! A guest's documents. All are of three kinds, keyed by extension and name.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use abide_harness::{BlobId, Doc, Document, DocumentScope, Error, ForkPolicy, Reader, Tx};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// A guest's value. The wrapping tells `null` from nothing, and lets a document be other than an object.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Held {
    #[serde(default)]
    value: Arc<Value>,
    /// That of the guest's type. The guest migrates an earlier one, since only it has the code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    version: Option<u32>,
    #[serde(skip)]
    digest: Arc<OnceLock<BlobId>>,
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
    pub fn get(&self, reader: &Reader<'_>, extension: &str) -> Result<Option<Held>, Error> {
        let held = match self.scope {
            Scope::Conversation => reader.document(self.doc::<Held>(extension))?.as_deref().cloned(),
            Scope::History => reader.document(self.doc::<WithHistory>(extension))?.map(|stored| stored.0.clone()),
            Scope::Store => reader.document(self.doc::<StoreWide>(extension))?.map(|stored| stored.0.clone()),
        };
        let stored = held.as_ref().and_then(|held| held.version).unwrap_or(1);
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
        let wanted = wanted.map(|held| Held { value: held.value, version: self.version, ..Held::default() });
        match self.scope {
            Scope::Conversation => replace(tx, self.doc(extension), wanted),
            Scope::History => replace(tx, self.doc(extension), wanted.map(WithHistory)),
            Scope::Store => replace(tx, self.doc(extension), wanted.map(StoreWide)),
        }
    }
}

fn replace<D: Document>(tx: &mut Tx<'_>, doc: Doc<D>, wanted: Option<D>) -> Result<(), Error> {
    match wanted {
        Some(wanted) => tx.edit(doc, |stored| *stored = wanted),
        None => tx.retire(doc).map(drop),
    }
}

impl Held {
    /// A guest may give back what it read in other words: JavaScript writes 1.0 as 1, and rounds long integers. So it
    /// says what it saw by this.
    pub fn digest(&self) -> Result<String, Error> {
        if let Some(known) = self.digest.get() {
            return Ok(known.to_string());
        }
        let json = serde_json::to_vec(&(self.version, Sorted(&self.value)))?;
        Ok(self.digest.get_or_init(|| BlobId::of(&json)).to_string())
    }

    /// As a guest gets it.
    pub fn described(held: Option<Self>) -> Result<Value, Error> {
        let Some(held) = held else { return Ok(Value::Null) };
        let digest = held.digest()?;
        Ok(serde_json::json!({ "value": held.value, "version": held.version.unwrap_or(1), "digest": digest }))
    }
}

/// Serializes with its keys in order, since the order in which they are stored is not kept.
struct Sorted<'a>(&'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(fields) => {
                BTreeMap::from_iter(fields.iter().map(|(key, value)| (key, Sorted(value)))).serialize(serializer)
            }
            plain => plain.serialize(serializer),
        }
    }
}
