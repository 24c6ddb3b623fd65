//! What is stored, as it is stored, for inspectors and tools that list things.

use std::sync::Arc;

use abide_core::{
    Address, ConversationId, ConversationRecord, Entry, EntryRange, Error, Observer, SubmissionRecord, TaskRecord,
    Timestamp, TreeId,
    storage::{Order, Page},
};
use serde_json::Value;

use super::{Conversation, Harness};

impl Harness {
    /// Trees, each with the minute in which it last gained an entry or a conversation, the most recent first.
    pub async fn active_trees(&self, page: Page<(Timestamp, TreeId)>) -> Result<Vec<(Timestamp, TreeId)>, Error> {
        self.engine.active_trees(page).await
    }

    /// The record of a tree's top-level conversation. Unlike a handle, this also finds one that was erased.
    pub async fn root_record(&self, tree: TreeId) -> Result<Option<ConversationRecord>, Error> {
        Ok(self.engine.conversations(Some(tree), Page { after: None, limit: 1 }).await?.pop())
    }

    /// The first entries that a conversation has written itself. Unlike a handle, this loads no tree.
    pub async fn opening(
        &self,
        conversation: ConversationId,
        limit: usize,
    ) -> Result<Vec<abide_vocabulary::Entry>, Error> {
        self.engine
            .opening(conversation, limit)
            .await?
            .iter()
            .map(|entry| abide_vocabulary::Entry::read(entry))
            .collect()
    }

    /// A tree's tasks, finished ones included, by number.
    pub async fn tasks(&self, tree: TreeId, order: Order, page: Page<u64>) -> Result<Vec<TaskRecord>, Error> {
        self.engine.tasks(tree, order, page).await
    }

    /// A tree's submissions, settled ones included, by number.
    pub async fn submissions(
        &self,
        tree: TreeId,
        order: Order,
        page: Page<u64>,
    ) -> Result<Vec<SubmissionRecord>, Error> {
        self.engine.submissions(tree, order, page).await
    }

    /// Up to `limit` of the revisions that are kept of a document, newest first: each one's number, and the value that
    /// it left unless it retired the document.
    pub async fn revisions(&self, address: &Address, limit: usize) -> Result<Vec<(u64, Option<Value>)>, Error> {
        self.engine.revisions(address, limit).await
    }
}

impl Conversation {
    /// Like [`entries`](Self::entries), but with their content not yet parsed, for sifting many.
    pub async fn stored_entries(&self, range: EntryRange) -> Result<Vec<Arc<Entry>>, Error> {
        self.engine().entries(self.id(), range).await
    }

    /// Its documents as JSON, whatever their types.
    pub async fn documents(&self) -> Result<Vec<(Address, Value)>, Error> {
        self.engine().documents(self.id()).await
    }

    /// A way to read its tree after each change. Unlike [`wait`](Self::wait), it starts no work.
    pub fn observe(&self) -> Observer {
        self.engine().observe(self.id())
    }
}
