//! The seam between the harness and a database.
//!
//! A backend stores and finds records. It decides nothing, except whether a write still follows what is stored, and
//! whether another process is alive.

mod batch;
#[cfg(feature = "testing")]
pub mod conformance;
mod dump;
mod erasure;
#[cfg(feature = "testing")]
mod faulty;
mod flush;
mod memory;
mod query;

use std::{fs::File, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

#[cfg(feature = "testing")]
pub use self::faulty::{Counts, Fate, Faults, Faulty};
pub use self::{
    batch::{Activity, Batch, Blob, DocumentWrite, Mail, ProgressChunk, ProgressWrite, TreeWrite, Verdict},
    dump::{Item, Items, Survey},
    erasure::Erasure,
    flush::flush_file,
    memory::Memory,
    query::{
        Due, EntryQuery, Found, Holder, Key, Load, Loaded, MailState, Order, Page, Refresh, StoredConversation,
        TreeRow, WordQuery, Words, WorkingSet,
    },
};
use crate::{
    Address, BlobId, ConversationId, ConversationRecord, Entry, MailId, Revision, SubmissionRecord, TaskRecord,
    Timestamp, TreeId,
};

/// Why a store could not be opened, read or written. The text names the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StorageError {
    /// It may work later: a full disk, a lost connection, a lock.
    #[error("{0}")]
    Unavailable(String),
    /// Trying again will not help: it is not a store, is damaged, or is from a newer version.
    #[error("{0}")]
    Unusable(String),
}

/// What a process's claims on trees rest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lease {
    /// They last as long as the process does, because others can tell for certain when it is dead.
    #[default]
    Lifelong,
    /// They last while the lease with this id is renewed.
    Held(u64),
    /// The lease ran out, and there is no new one yet. One that has lapsed never comes back.
    Lapsed,
}

/// One process's connection to a store.
///
/// Each value is one *process* as far as claims go: it is alive from its creation until it is closed or dropped, or
/// the operating system ends it. Every read sees whole batches, and every batch whose `write` has returned.
#[async_trait]
pub trait Storage: Send + Sync + 'static {
    /// Stores a batch atomically, and returns once it would survive a power loss. Gives one verdict for each of
    /// [`Batch::writes`], judged in order; a write that is not stored leaves no trace, and does not affect the others.
    ///
    /// One batch is written at a time. After an error the same batch is passed again. If it was stored after all,
    /// as its [`number`](Batch::number) shows, this returns the first verdicts and changes nothing.
    ///
    /// An empty batch is a [check of health](crate::Engine::check_health), so it must fail where a small one would.
    ///
    /// Callers hear of trouble only through an error, so give up on a write that hangs.
    async fn write(&self, batch: Arc<Batch>) -> Result<Vec<Verdict>, StorageError>;

    /// Reads a tree's row and the records asked for, all as of one moment.
    async fn load(&self, load: Load) -> Result<Loaded, StorageError>;

    /// The versions of these trees, in the same order; 0 for one that does not exist.
    async fn versions(&self, trees: Vec<TreeId>) -> Result<Vec<u64>, StorageError>;

    /// Entries that one conversation wrote itself.
    async fn entries(&self, query: EntryQuery) -> Result<Vec<Entry>, StorageError>;

    /// A tree's tasks, finished ones included, by number.
    async fn tasks(&self, tree: TreeId, order: Order, page: Page<u64>) -> Result<Vec<TaskRecord>, StorageError>;

    /// A tree's submissions, settled ones included, by number.
    async fn submissions(
        &self,
        tree: TreeId,
        order: Order,
        page: Page<u64>,
    ) -> Result<Vec<SubmissionRecord>, StorageError>;

    /// The conversations of one tree, or of the whole store, by id.
    async fn conversations(
        &self,
        tree: Option<TreeId>,
        page: Page<ConversationId>,
    ) -> Result<Vec<ConversationRecord>, StorageError>;

    /// The conversation that has this name.
    async fn named(&self, name: String) -> Result<Option<ConversationId>, StorageError>;

    /// The revisions that make up a document's value, oldest first: those numbered up to `through`, starting at the
    /// newest of them that is not a patch. Empty if there are none.
    async fn revisions(&self, address: Address, through: u64) -> Result<Vec<Revision>, StorageError>;

    /// The addresses that have revisions in a conversation's scope, in order.
    async fn addresses(&self, conversation: ConversationId) -> Result<Vec<Address>, StorageError>;

    /// The documents of a kind that are [listed](crate::Shape::listed) and not retired, by tree and then by address.
    /// Finding them must not scan the others.
    async fn listed(&self, kind: String, page: Page<Address>) -> Result<Vec<(Address, Revision)>, StorageError>;

    /// Trees with the latest of their [active minutes](TreeWrite::active_minute), in descending order.
    async fn active_trees(&self, page: Page<(Timestamp, TreeId)>) -> Result<Vec<(Timestamp, TreeId)>, StorageError>;

    /// The indexed entries that have all of the words, and every entry that is not indexed. Each comes with its place
    /// in the order in which the store got its entries, the latest first. An erasure may move an entry to the end.
    /// Large entries may cut a page short, so only an empty one is the last.
    async fn candidates(&self, query: WordQuery) -> Result<Vec<(u64, Entry)>, StorageError>;

    /// Indexes some of the entries that are not indexed yet, briefly enough not to hold up writes, and returns how
    /// many. An erasure takes an entry's words out again. A backend without an index need do nothing.
    async fn index(&self, words: Words) -> Result<usize, StorageError> {
        let _ = words;
        Ok(0)
    }

    /// A blob's bytes.
    async fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>, StorageError>;

    /// Trees that no live process holds, this one included, and whose [`due`](TreeWrite::due) is `now` or earlier,
    /// ordered by that time and then by id.
    async fn due(&self, now: Timestamp, page: Page<(Timestamp, TreeId)>) -> Result<Due, StorageError>;

    /// Trees with mail that awaits a verdict, by id, and who holds each.
    async fn mailboxes(&self) -> Result<Vec<(TreeId, Holder)>, StorageError>;

    /// The oldest mail that awaits a verdict in a tree, in the order that it was stored.
    async fn mail(&self, tree: TreeId, limit: usize) -> Result<Vec<Mail>, StorageError>;

    /// What has become of a piece of mail.
    async fn mail_state(&self, tree: TreeId, id: MailId) -> Result<MailState, StorageError>;

    /// Sends everything that the store holds, as of one moment and without holding up writers, however slowly it is
    /// taken. Trees come last, by id. It ends early, without an error, if nobody takes the items any more.
    async fn dump(&self, items: Items) -> Result<(), StorageError>;

    /// Like [`dump`](Self::dump), but passes over damage, and returns a line for each thing that was lost to it. What
    /// it sends is fit to be imported. A backend that cannot read round damage need only dump.
    async fn salvage(&self, items: Items) -> Result<Vec<String>, StorageError> {
        self.dump(items).await.map(|()| Vec::new())
    }

    /// Figures for an operator.
    async fn survey(&self) -> Result<Survey, StorageError> {
        Ok(Survey::default())
    }

    /// Looks for damage, which may take time in proportion to the store. A backend that finds it on opening, or leaves
    /// it to a server, need do nothing.
    async fn verify(&self) -> Result<(), StorageError> {
        Ok(())
    }

    /// Rids the store's files of whatever is no longer stored, as far as the backend can, and returns once that is
    /// flushed. It may take time in proportion to the store. A backend that keeps no old bytes need do nothing.
    async fn scrub(&self) -> Result<(), StorageError> {
        Ok(())
    }

    /// Why an [`Erasure`] would not really remove anything, if it would not.
    fn cannot_erase(&self) -> Option<&'static str> {
        None
    }

    /// Ends this process's part in the store. Trees that it still holds then have a dead holder.
    async fn close(&self) -> Result<(), StorageError>;

    /// Whether writes are refused.
    fn is_read_only(&self) -> bool {
        false
    }

    /// The locked file that shows this process to be alive, if the backend uses one. A child that inherits it keeps
    /// other processes from taking over until that child has exited too.
    fn process_lock(&self) -> Option<Arc<File>> {
        None
    }

    /// The lease as it stands at this instant. It must lapse here before any other process sees its holder as dead.
    /// Trees that were held under an earlier lease then belong to another holder, to this process as to the rest.
    ///
    /// The gate asks this, so it must do no I/O.
    fn lease(&self) -> Lease {
        Lease::Lifelong
    }

    /// Returns once [`lease`](Self::lease) is other than `from`.
    async fn lease_changed(&self, _from: Lease) {
        std::future::pending().await
    }

    /// Whether this process should take a [`due`](Self::due) tree at once. If not, it leaves others a moment to do so,
    /// which spreads the trees. The answer is only a hint.
    fn is_first_in_line(&self, _tree: TreeId) -> bool {
        true
    }
}
