//! What is written.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Erasure, Lease};
use crate::{
    Address, BlobId, ConversationRecord, Entry, Json, MailId, Revision, SubmissionRecord, TaskId, TaskRecord,
    Timestamp, TreeId, is_default,
};

/// Everything that goes into one flush.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Counts this process's batches, from 1. It tells a retry from a new batch.
    pub number: u64,
    /// The lease that the writes were made under. They are all refused if that has lapsed, though mail is still
    /// posted. [`Lease::Lifelong`] stands for whichever lease the process has.
    pub lease: Lease,
    /// At most one write for each tree. The engine gives them by id, so that locking them in turn cannot deadlock.
    pub writes: Vec<TreeWrite>,
    /// Mail that is part of no commit.
    pub posts: Vec<Mail>,
    /// Mail whose verdict its sender no longer needs. A decided row is removed now, a pending one once decided.
    pub collected: Vec<(TreeId, MailId)>,
}

/// One or more commits of one tree, merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeWrite {
    /// The tree.
    pub tree: TreeId,
    /// The version that must be stored for this write to count; 0 if the tree must not exist yet.
    pub follows: u64,
    /// The version afterwards. Only an import leaves it as it was.
    pub version: u64,
    /// The next number that the tree's counter gives out.
    pub next_number: u64,
    /// Whether this process holds the tree afterwards. Otherwise nobody does.
    pub held: bool,
    /// When the tree next has work to run. Work that is ready now is due at time 0.
    pub due: Option<Timestamp>,
    /// When the tree was active.
    #[serde(default, skip_serializing_if = "is_default")]
    pub activity: Activity,
    /// New conversations, and the new records of renamed ones, whose old names become free. A name that is taken makes
    /// the write a conflict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conversations: Vec<Arc<ConversationRecord>>,
    /// New entries, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entries: Vec<Arc<Entry>>,
    /// New and changed tasks, each once. A terminal task never changes again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tasks: Vec<Arc<TaskRecord>>,
    /// New and changed submissions, each once. A settled submission never changes again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub submissions: Vec<Arc<SubmissionRecord>>,
    /// Changes to documents, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub documents: Vec<DocumentWrite>,
    /// Store-wide documents that were read, each with its newest revision number, or 0 for none. Any other stored
    /// number makes the write a conflict.
    #[serde(default, skip_serializing_if = "is_default")]
    pub read: Vec<(Address, u64)>,
    /// Tasks whose documents are all removed, after [`documents`](Self::documents) is applied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired: Vec<TaskId>,
    /// Changes to streamed output, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Vec<ProgressWrite>,
    /// Blobs that the tree uses. One that is stored already is stored no second time. Bytes are not JSON, so a
    /// backend that serializes the write keeps them elsewhere.
    #[serde(skip)]
    pub blobs: Vec<Blob>,
    /// Mail for other trees.
    #[serde(default, skip_serializing_if = "is_default")]
    pub posts: Vec<Mail>,
    /// Verdicts on this tree's mail. Mail that is not pending makes the write refused. Mail that nobody awaits is
    /// removed instead of keeping its verdict, and decided mail keeps no body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub verdicts: Vec<(MailId, Json)>,
    /// What is taken out, last of all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub erasure: Option<Box<Erasure>>,
}

/// Where a write's [active minute](TreeWrite::active_minute) comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// Its records.
    #[default]
    OfRecords,
    /// An import states it, since erasure may have parted it from the records.
    Stated(Option<Timestamp>),
}

impl TreeWrite {
    /// The start of the minute of its newest entry or conversation. Finer times would cost an index page per flush.
    pub fn active_minute(&self) -> Option<Timestamp> {
        if let Activity::Stated(minute) = self.activity {
            return minute;
        }
        let created = self.conversations.last().map(|conversation| conversation.created_at);
        let at = self.entries.last().map(|entry| entry.at).max(created)?;
        Some(Timestamp(at.0.saturating_sub(at.0.rem_euclid(60_000))))
    }

    /// A write that only moves the version on by one.
    pub fn following(tree: TreeId, follows: u64) -> Self {
        Self {
            tree,
            follows,
            version: follows + 1,
            next_number: 1,
            held: false,
            due: None,
            activity: Activity::OfRecords,
            conversations: Vec::new(),
            entries: Vec::new(),
            tasks: Vec::new(),
            submissions: Vec::new(),
            documents: Vec::new(),
            read: Vec::new(),
            retired: Vec::new(),
            progress: Vec::new(),
            blobs: Vec::new(),
            posts: Vec::new(),
            verdicts: Vec::new(),
            erasure: None,
        }
    }
}

/// What became of one [`TreeWrite`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WriteOutcome {
    /// It is stored.
    Stored,
    /// The tree has moved on. This is judged first.
    Refused,
    /// The tree has not moved, but a name is taken or a store-wide document has changed.
    Conflict,
}

/// A new revision of a document.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DocumentWrite {
    /// The document.
    pub address: Address,
    /// The revision, numbered above all of the document's others.
    pub revision: Revision,
    /// Whether the earlier revisions are removed.
    pub replaces: bool,
}

/// A change to a task's streamed output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProgressWrite {
    /// Adds a chunk, and removes those of its lane that end at or before `keep_from`.
    Append {
        /// The new text. It is never empty, and lies after the lane's other chunks.
        chunk: ProgressChunk,
        /// The offset of the first byte that is still wanted.
        keep_from: u64,
    },
    /// Removes all of a task's chunks.
    Clear(TaskId),
}

/// A piece of streamed output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgressChunk {
    /// The task that streamed it.
    pub task: TaskId,
    /// Which of the task's streams it belongs to.
    pub lane: String,
    /// How many bytes the lane had before it.
    pub offset: u64,
    /// The text.
    pub text: String,
}

/// Bytes that are stored once, by content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    /// The hash of the bytes.
    pub id: BlobId,
    /// The bytes.
    pub bytes: Arc<[u8]>,
}

/// A request to whichever process holds a tree. Posting it does not move the tree's version.
///
/// A batch's mail is posted after all of its writes, and mail whose id is stored already is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mail {
    /// Its id.
    pub id: MailId,
    /// The tree that it is for. Mail for a tree that does not exist is dropped.
    pub tree: TreeId,
    /// The request.
    pub body: Json,
    /// Whether the sender waits for the verdict. A verdict may be removed once its sender's process is dead.
    pub awaited: bool,
}
