//! Transactions: what a commit body can do.

mod conversations;
mod documents;
mod erasure;
mod log;
mod origin;
mod reader;
mod submissions;
mod tasks;

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

pub(crate) use self::{
    conversations::NameUse,
    log::{Action, Commit, Edit, Start},
    tasks::Placement,
};
pub use self::{
    conversations::{ForkPoint, NewEntry},
    reader::Reader,
    submissions::NewSubmission,
};
use crate::{
    BlobId, ConversationId, Error, Report, Request,
    engine::Letter,
    storage::Blob,
    tree::{AfterFlush, TreeLock},
};

/// The largest entry, checkpoint, document, signal or blob. A larger one is refused when it is committed, since a
/// write that a database can never take would hold up all others.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// A commit being made. All of it is stored, or none: if the body fails or panics, it leaves no trace.
///
/// It reads as a [`Reader`] does, and sees its own changes. The body may run more than once.
pub struct Tx<'a> {
    pub(crate) reader: Reader<'a>,
    pub(crate) commit: Commit,
    /// Tasks that the scheduler must look at before the commit ends.
    pub(crate) attention: VecDeque<u64>,
    /// Names belong to no tree, so each call looks up its own.
    pub(crate) names: &'a BTreeMap<String, NameUse>,
    pub(crate) missed_name: Option<String>,
}

impl<'a> Deref for Tx<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.reader
    }
}

impl<'a> Tx<'a> {
    pub(crate) fn new(reader: Reader<'a>, names: &'a BTreeMap<String, NameUse>) -> Self {
        Self { reader, commit: Commit::default(), attention: VecDeque::new(), names, missed_name: None }
    }

    /// Runs part of the commit with another conversation of the tree at hand.
    pub fn within<T>(
        &mut self,
        conversation: ConversationId,
        body: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.slot(conversation)?;
        let outer = std::mem::replace(&mut self.reader.conversation, conversation);
        let result = body(self);
        self.reader.conversation = outer;
        result
    }

    /// Runs part of the commit, and undoes just that part if it fails or panics.
    pub fn attempt<T>(&mut self, body: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        let edits = self.commit.edits.len();
        let actions = self.commit.actions.len();
        let at_hand = (self.conversation, self.task);
        let result = TreeLock::forbid_during(|| catch_unwind(AssertUnwindSafe(|| body(self))))
            .unwrap_or_else(|panic| Err(Error::from_panic(panic)));
        (self.reader.conversation, self.reader.task) = at_hand;
        if result.is_err() {
            self.undo(edits);
            self.commit.actions.truncate(actions);
        }
        result
    }

    pub(crate) fn undo(&mut self, keep: usize) {
        self.commit.undo(keep, self.reader.records, &mut self.reader.store_documents);
    }

    /// A number for an id or an idempotency key that this commit stores. It is higher than any that the tree has given
    /// out, and a [copy](crate::restoration) of the store gives out others than its original.
    pub fn unique_number(&mut self) -> u64 {
        self.reader.records.take_number()
    }

    /// Stores bytes once, by content. They can be read once the commit is flushed.
    pub fn put_blob(&mut self, bytes: Arc<[u8]>) -> Result<BlobId, Error> {
        check_size("the blob", bytes.len())?;
        let id = BlobId::of(&bytes);
        self.commit.edits.push(Edit::Blob(Blob { id, bytes }));
        Ok(id)
    }

    /// Sends a request to a conversation of any tree, as part of this commit. Whichever process runs that tree admits
    /// it, exactly once. Nobody hears the verdict; a refusal is reported there.
    pub fn post<R: Request>(&mut self, conversation: ConversationId, request: &R) -> Result<(), Error> {
        let mail = Letter::mail(self.shared, conversation, request, false)?;
        self.commit.edits.push(Edit::Post(mail));
        Ok(())
    }

    /// Calls `action` once this commit is flushed, if it is, and if this process lives to see it. It must not block.
    pub fn after_flush(&mut self, action: impl FnOnce() + Send + 'static) {
        self.commit.actions.push(Action::AfterFlush(AfterFlush::Call(Box::new(action))));
    }

    /// Passes a failure that does not fail the commit to the host's error callback, once the commit is flushed.
    pub fn report(&mut self, source: impl Into<String>, error: impl std::fmt::Display) {
        let report = Report::new(Some(self.conversation), source, error);
        self.commit.actions.push(Action::AfterFlush(AfterFlush::Report(report)));
    }
}

pub(crate) fn check_size(what: &str, bytes: usize) -> Result<(), Error> {
    if bytes > MAX_RECORD_BYTES {
        return Err(Error::invalid(format!("{what} has {bytes} bytes, and the limit is {MAX_RECORD_BYTES}")));
    }
    Ok(())
}

/// Keys are indexed, and databases limit the length of what they index.
pub(crate) fn check_key(what: &str, key: &str) -> Result<(), Error> {
    const MAX_KEY_BYTES: usize = 512;
    if key.is_empty() || key.len() > MAX_KEY_BYTES {
        return Err(Error::invalid(format!("{what} must have 1 to {MAX_KEY_BYTES} bytes, and has {}", key.len())));
    }
    Ok(())
}
