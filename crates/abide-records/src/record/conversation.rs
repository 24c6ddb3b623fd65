use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Head, is_default};
use crate::{ConversationId, EntryId, TaskId, Timestamp};

/// A line of entries. Of the record only the name can change; all else that does is kept in the conversation's documents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConversationRecord {
    /// Its id.
    pub id: ConversationId,
    /// Unique in the store. Only a top-level conversation can have one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// When it was created.
    pub created_at: Timestamp,
    /// A random number that is this conversation's alone, even among its forks.
    pub nonce: u64,
    /// The task that owns it, unless it is top-level.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<Owner>,
    /// The history that it inherits.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fork: Option<Fork>,
    /// Whether its tree was erased. The record stays only so that its forks can find what they inherit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub erased: bool,
}

/// Where an owned conversation hangs in its tree. It says enough to follow ownership without loading finished tasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// The owning task.
    pub task: TaskId,
    /// The tasks above the owning task in its conversation, nearest first.
    pub ancestors: Vec<TaskId>,
    /// The owning task's conversation.
    pub conversation: ConversationId,
    /// Whether the topmost of those tasks is a background task.
    pub background: bool,
}

/// The point at which a conversation branched off another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fork {
    /// The conversation that was forked.
    pub parent: ConversationId,
    /// The last inherited entry.
    pub at: EntryId,
    /// The conversation that wrote that entry: the parent, or an ancestor of it.
    pub source: ConversationId,
    /// The newest head among the inherited entries.
    pub head: Option<Head>,
}

impl ConversationRecord {
    /// What stays of it once its tree is erased.
    pub fn erased(&self) -> Self {
        Self { name: None, erased: true, ..self.clone() }
    }
}
