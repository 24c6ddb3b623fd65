//! A whole store as a stream of items, and figures about it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ProgressChunk;
use crate::{
    Address, BlobId, ConversationId, ConversationRecord, Entry, Json, Revision, SubmissionRecord, TaskRecord, Timestamp,
};

/// One thing that a store holds. A tree is named by its root, since many readers of JSON round large numbers.
///
/// What belongs to processes is not among them: claims, leases and verdicts on mail. Nor is the search index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Item {
    /// A conversation, or the shell of an erased one.
    Conversation(Arc<ConversationRecord>),
    /// An entry.
    Entry(Arc<Entry>),
    /// A task, live or finished.
    Task(Arc<TaskRecord>),
    /// A submission, open or settled.
    Submission(Arc<SubmissionRecord>),
    /// One revision of a document. Those of one document come oldest first.
    Document {
        /// The document.
        address: Address,
        /// The revision.
        revision: Revision,
    },
    /// A piece of streamed output. Those of one lane come in order.
    Progress(ProgressChunk),
    /// A blob.
    Blob {
        /// The hash of its bytes.
        id: BlobId,
        /// The trees that use it, in order.
        trees: Vec<ConversationId>,
        /// Its bytes.
        #[serde(rename = "base64", with = "as_base64")]
        bytes: Arc<[u8]>,
    },
    /// Mail that awaits a verdict. That of one tree comes in the order of posting.
    Mail {
        /// The tree that it is for.
        tree: ConversationId,
        /// The request.
        body: Json,
    },
    /// A tree's row. These come after all other items.
    Tree {
        /// The tree.
        id: ConversationId,
        /// Its version.
        version: u64,
        /// The next number that its counter gives out.
        next_number: u64,
        /// When it next has work to run.
        due: Option<Timestamp>,
        /// The latest minute in which it was active.
        active: Option<Timestamp>,
    },
}

/// Takes a store's items. Sending waits while its reader is behind, and fails once that has gone.
pub type Items = tokio::sync::mpsc::Sender<Item>;

/// Figures about a store that are quick to get, whatever its size. A backend leaves out those that it has not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    /// The room that it takes, without its write-ahead log.
    pub bytes: Option<u64>,
    /// The size of a write-ahead log that is the store's alone.
    pub log_bytes: Option<u64>,
    /// About how many entries the search index has yet to take in.
    pub unindexed: Option<u64>,
    /// How many live processes have it open for writing.
    pub processes: Option<u64>,
}

mod as_base64 {
    use std::sync::Arc;

    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(super) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[u8]>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Into::into).map_err(de::Error::custom)
    }
}
