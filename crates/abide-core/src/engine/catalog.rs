//! Listings and look-ups that go straight to storage, and so show only what is flushed.

use std::sync::Arc;

use super::Engine;
use crate::{
    BlobId, ConversationId, ConversationRecord, Error, SubmissionRecord, TaskRecord, TreeId,
    storage::{Page, Storage, StorageError},
};

impl Engine {
    pub(super) async fn fetch<'a, T, F: Future<Output = Result<T, StorageError>>>(
        &'a self,
        read: impl Fn(&'a dyn Storage) -> F,
    ) -> Result<T, Error> {
        self.shared.fetch(self.is_step(), || read(&*self.shared.storage)).await
    }

    /// The conversation that has this name.
    pub async fn named(&self, name: &str) -> Result<Option<ConversationId>, Error> {
        self.fetch(|storage| storage.named(name.into())).await
    }

    /// The conversations of one tree, or of the whole store, oldest tree first.
    pub async fn conversations(
        &self,
        tree: Option<TreeId>,
        page: Page<ConversationId>,
    ) -> Result<Vec<ConversationRecord>, Error> {
        self.fetch(|storage| storage.conversations(tree, page)).await
    }

    /// A tree's tasks, finished ones included, oldest first.
    pub async fn tasks(&self, tree: TreeId, page: Page<u64>) -> Result<Vec<TaskRecord>, Error> {
        self.fetch(|storage| storage.tasks(tree, page)).await
    }

    /// A tree's submissions, settled ones included, oldest first.
    pub async fn submissions(&self, tree: TreeId, page: Page<u64>) -> Result<Vec<SubmissionRecord>, Error> {
        self.fetch(|storage| storage.submissions(tree, page)).await
    }

    /// The bytes of a blob.
    pub async fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>, Error> {
        self.fetch(|storage| storage.blob(id)).await
    }
}
