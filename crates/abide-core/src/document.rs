//! Typed, mutable JSON that changes in the same commits as entries and tasks.

use std::{
    any::Any,
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Address, Change, ConversationId, Error, ForkPolicy, Json, Result, Revision, Scope, Shape, TaskId, patch,
    storage::StorageError,
};

/// A value up to this long is stored whole at each change: a patch would save little, and cost a row.
const SMALL_BYTES: usize = 512;

/// Reading a document applies at most this many patches.
const MAX_PATCHES: usize = 1000;

/// A type that is stored as a document. It must serialize as a JSON object; the order of its keys is not kept.
///
/// ```
/// use abide_core::{Document, ForkPolicy};
///
/// #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
/// struct Todo {
///     items: Vec<String>,
/// }
///
/// impl Document for Todo {
///     const KIND: &str = "app.todo";
///     const FORK: ForkPolicy = ForkPolicy::AsOf;
/// }
/// ```
pub trait Document: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The name that it is stored under.
    const KIND: &'static str;
    /// What it belongs to.
    const SCOPE: DocumentScope = DocumentScope::Conversation;
    /// Raise this when the type changes so that old values no longer parse, and write [`migrate`](Self::migrate).
    const VERSION: u32 = 1;
    /// What a fork gets. Conversation documents only.
    const FORK: ForkPolicy = ForkPolicy::Current;
    /// Whether earlier values are kept, for reading as of an entry. Conversation documents only.
    const HISTORY: bool = matches!(Self::FORK, ForkPolicy::AsOf);
    /// Whether [`Engine::listed`](crate::Engine::listed) finds it, in whichever tree it is. It then keeps no history,
    /// and is stored whole at each change.
    const LISTED: bool = false;

    /// Converts a value that an earlier version stored.
    fn migrate(version: u32, value: Value) -> Result<Self> {
        let _ = value;
        anyhow::bail!("there is no migration from version {version}")
    }

    /// The document of this type that belongs to the conversation or task at hand, or to the store.
    fn doc() -> Doc<Self> {
        Doc { owner: None, key: String::new(), of_type: PhantomData }
    }
}

/// What documents of one type belong to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DocumentScope {
    /// The whole store. A commit that touches one is stored before it is applied, and runs again on a conflict.
    Store,
    /// A conversation.
    Conversation,
    /// A task, until it ends.
    Task,
}

/// Points at one document of type `D`. See [`Document::doc`].
#[derive(Clone, Debug)]
pub struct Doc<D> {
    owner: Option<Scope>,
    key: String,
    of_type: PhantomData<fn() -> D>,
}

impl<D: Document> Doc<D> {
    /// Picks one of many documents of this type.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = key.into();
        self
    }

    /// Picks the document of another conversation or task in the same tree.
    pub fn of(mut self, owner: impl Into<Scope>) -> Self {
        self.owner = Some(owner.into());
        self
    }

    pub(crate) fn address(self, conversation: ConversationId, task: Option<TaskId>) -> Result<Address, Error> {
        let scope = scope_of(D::KIND, D::SCOPE, self.owner, conversation, task)?;
        Ok(Address { scope, kind: D::KIND.into(), key: self.key })
    }
}

/// Whose a document is: the `owner` that was named, or else the conversation or the task at hand.
fn scope_of(
    kind: &str,
    scope: DocumentScope,
    owner: Option<Scope>,
    conversation: ConversationId,
    task: Option<TaskId>,
) -> Result<Scope, Error> {
    match (scope, owner, task) {
        (DocumentScope::Store, None | Some(Scope::Store), _) => Ok(Scope::Store),
        (DocumentScope::Conversation, None, _) => Ok(Scope::Conversation(conversation)),
        (DocumentScope::Conversation, Some(owner @ Scope::Conversation(_)), _)
        | (DocumentScope::Task, Some(owner @ Scope::Task(_)), _) => Ok(owner),
        (DocumentScope::Task, None, Some(task)) => Ok(Scope::Task(task)),
        (DocumentScope::Task, None, None) => {
            Err(Error::invalid(format!("document {kind} belongs to a task; name one")))
        }
        (_, Some(_), _) => Err(Error::invalid(format!("document {kind} has {scope:?} scope"))),
    }
}

fn shape_of<D: Document>() -> Shape {
    const {
        assert!(D::HISTORY || !matches!(D::FORK, ForkPolicy::AsOf), "forking as of an entry needs history");
        assert!(!D::HISTORY || matches!(D::SCOPE, DocumentScope::Conversation), "only conversations keep history");
        assert!(!(D::HISTORY && D::LISTED), "a listed document keeps no history");
    }
    Shape { version: D::VERSION, history: D::HISTORY, fork: D::FORK, listed: D::LISTED }
}

type Typed = Arc<dyn Any + Send + Sync>;

/// What is needed of a document's type. The code around it is then compiled once, and not for each type in each crate.
struct Codec {
    kind: &'static str,
    shape: Shape,
    /// Reads a value of this version or an earlier one.
    read: fn(u32, &Json) -> anyhow::Result<Typed>,
    is_own: fn(&Typed) -> bool,
}

impl Codec {
    fn of<D: Document>() -> Self {
        Self { kind: D::KIND, shape: shape_of::<D>(), read: read_as::<D>, is_own: |typed| typed.is::<D>() }
    }
}

// Without inlining, a crate shares the copy for each type that one below it has read.
#[inline(never)]
fn read_as<D: Document>(version: u32, json: &Json) -> anyhow::Result<Typed> {
    let document: D =
        if version == D::VERSION { serde_json::from_str(json.as_str())? } else { D::migrate(version, json.parse()?)? };
    Ok(Arc::new(document))
}

/// A document's value at one moment.
pub(crate) struct Content {
    pub(crate) shape: Shape,
    json: Json,
    fingerprint: u64,
    typed: OnceLock<Typed>,
}

impl Content {
    pub(crate) fn new<D: Document>(document: &D) -> Result<Self, Error> {
        Self::of_json(Json::new(document)?, &Codec::of::<D>())
    }

    fn of_json(json: Json, &Codec { kind, shape, read, .. }: &Codec) -> Result<Self, Error> {
        // Going through the text refuses what could not be read back, such as nesting that is too deep.
        let fingerprint = json.fingerprint()?;
        if !json.as_str().starts_with('{') {
            return Err(Error::invalid(format!("document {kind} must serialize as a JSON object")));
        }
        // Keeping what was read back, and not what was given, also means that a restart changes nothing.
        let typed = read(shape.version, &json).map_err(|error| {
            Error::invalid(format!("document {kind} could not be read back ({error}); JSON has no NaN or infinity"))
        })?;
        Ok(Self { shape, json, fingerprint, typed: OnceLock::from(typed) })
    }

    pub(crate) fn value(&self) -> Result<Value, Error> {
        self.json.parse()
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        self.fingerprint
    }

    pub(crate) fn bytes(&self) -> usize {
        self.json.as_str().len()
    }

    pub(crate) fn same_as(&self, other: &Self) -> bool {
        let have_same_value = || self.value().is_ok_and(|own| other.value().is_ok_and(|others| own == others));
        (self.shape, self.fingerprint) == (other.shape, other.fingerprint)
            && (self.json == other.json || have_same_value())
    }

    /// The value as `D`, migrated in memory if an earlier version stored it.
    pub(crate) fn typed<D: Document>(&self, address: &Address) -> Result<Arc<D>, Error> {
        let typed = self.read(address, &Codec::of::<D>())?;
        Ok(typed.downcast().unwrap_or_else(|_| unreachable!("a codec gives only its own type")))
    }

    /// A copy to change.
    #[inline(never)]
    pub(crate) fn copy<D: Document>(&self, address: &Address) -> Result<D, Error> {
        self.typed(address).map(Arc::unwrap_or_clone)
    }

    fn read(&self, address: &Address, codec: &Codec) -> Result<Typed, Error> {
        let stored = self.shape;
        let wanted = codec.shape;
        let refuse = |why: String| Error::invalid(format!("document {address} cannot be read: {why}"));
        if (stored.history, stored.fork) != (wanted.history, wanted.fork) {
            return Err(refuse("it was stored with another history or fork policy".into()));
        }
        if stored.version > wanted.version {
            return Err(refuse(format!("it has version {}, and this code has {}", stored.version, wanted.version)));
        }
        if let Some(typed) = self.typed.get().filter(|typed| (codec.is_own)(typed)) {
            return Ok(typed.clone());
        }
        let document = (codec.read)(stored.version, &self.json).map_err(|error| refuse(format!("{error:#}")))?;
        self.typed.get_or_init(|| document.clone());
        Ok(document)
    }
}

/// A document's address in memory: its value, if it has one, and how that is stored.
#[derive(Clone, Default)]
pub(crate) struct Slot {
    pub(crate) content: Option<Arc<Content>>,
    /// The number of the newest revision, or 0.
    pub(crate) revision: u64,
    patches: usize,
    patch_bytes: usize,
}

impl Slot {
    pub(crate) fn from_revisions(address: &Address, revisions: Vec<Revision>) -> Result<Self, Error> {
        Self::replay(revisions)
            .map_err(|error| StorageError::Unusable(format!("document {address} is damaged: {error}")).into())
    }

    fn replay(revisions: Vec<Revision>) -> Result<Self, Error> {
        let mut slot = Self::default();
        let mut latest: Option<(Shape, Json, Vec<Json>)> = None;
        for Revision { number, shape, change } in revisions {
            slot.revision = number;
            match change {
                Change::Value(json) => latest = Some((shape, json, Vec::new())),
                Change::Retired => latest = None,
                Change::Patch(json) => {
                    let (_, _, patches) =
                        latest.as_mut().ok_or_else(|| Error::invalid("a patch has no value before it"))?;
                    slot.patches += 1;
                    slot.patch_bytes += json.as_str().len();
                    patches.push(json);
                }
            }
        }
        if let Some((shape, mut json, patches)) = latest {
            if !patches.is_empty() {
                let mut value = json.parse()?;
                patches.iter().try_for_each(|json| patch::apply(&mut value, json.parse::<Vec<_>>()?))?;
                json = Json::new(&value)?;
            }
            slot.content =
                Some(Arc::new(Content { shape, fingerprint: json.fingerprint()?, json, typed: OnceLock::new() }));
        }
        Ok(slot)
    }

    /// The revision that stores the change from `before`, if there is one. Patches are used until together they
    /// outweigh the value, so both writing and reading stay proportional to the work.
    pub(crate) fn revise(&mut self, before: &Self, number: u64) -> Option<Revision> {
        let (shape, change) = match (&before.content, &self.content) {
            (None, None) => return None,
            (Some(old), Some(new)) if old.same_as(new) => return None,
            (Some(old), None) => (old.shape, Change::Retired),
            (old, Some(new)) => {
                let patch = old.as_ref().and_then(|old| self.patch(old, new));
                (new.shape, patch.map_or_else(|| Change::Value(new.json.clone()), Change::Patch))
            }
        };
        (self.patches, self.patch_bytes) = match &change {
            Change::Patch(json) => (self.patches + 1, self.patch_bytes + json.as_str().len()),
            _ => (0, 0),
        };
        self.revision = number;
        Some(Revision { number, shape, change })
    }

    /// Has its next revision hold the whole value.
    pub(crate) fn forgo_patch(&mut self) {
        self.patches = MAX_PATCHES;
    }

    fn patch(&self, old: &Content, new: &Content) -> Option<Json> {
        if new.bytes() <= SMALL_BYTES || new.shape.listed || old.shape != new.shape || self.patches >= MAX_PATCHES {
            return None;
        }
        let json = Json::new(&patch::diff_texts(&old.json, &new.json).ok()?).ok()?;
        // A patch nests a little deeper than its value, so check that it can be read back too.
        (self.patch_bytes + json.as_str().len() < new.bytes() && json.fingerprint().is_ok()).then_some(json)
    }
}
