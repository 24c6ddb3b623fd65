//! Listings and look-ups that go straight to storage, and so show only what is flushed.

use std::sync::Arc;

use serde_json::Value;

use super::Engine;
use crate::{
    Address, BlobId, ConversationId, ConversationRecord, Document, Error, Revision, SubmissionRecord, TaskRecord,
    Timestamp, TreeId,
    document::Slot,
    storage::{EngineStorage, Order, Page, StorageError},
};

impl Engine {
    pub(super) async fn fetch<'a, T, F: Future<Output = Result<T, StorageError>>>(
        &'a self,
        read: impl Fn(&'a dyn EngineStorage) -> F,
    ) -> Result<T, Error> {
        let value = self.shared.fetch(self.patience(), || read(&*self.shared.storage)).await?;
        self.check_lease().map(|()| value)
    }

    /// The conversation that has this name.
    pub async fn named(&self, name: &str) -> Result<Option<ConversationId>, Error> {
        self.fetch(|storage| storage.named(name.into())).await
    }

    /// The conversations of one tree, or of the whole store, oldest tree first. Erased ones are included.
    pub async fn conversations(
        &self,
        tree: Option<TreeId>,
        page: Page<ConversationId>,
    ) -> Result<Vec<ConversationRecord>, Error> {
        self.fetch(|storage| storage.conversations(tree, page)).await
    }

    /// A tree's tasks, finished ones included, by number.
    pub async fn tasks(&self, tree: TreeId, order: Order, page: Page<u64>) -> Result<Vec<TaskRecord>, Error> {
        self.fetch(|storage| storage.tasks(tree, order, page)).await
    }

    /// A tree's submissions, settled ones included, by number.
    pub async fn submissions(
        &self,
        tree: TreeId,
        order: Order,
        page: Page<u64>,
    ) -> Result<Vec<SubmissionRecord>, Error> {
        self.fetch(|storage| storage.submissions(tree, order, page)).await
    }

    /// Trees, each with the minute in which it last gained an entry or a conversation, the most recent first.
    pub async fn active_trees(&self, page: Page<(Timestamp, TreeId)>) -> Result<Vec<(Timestamp, TreeId)>, Error> {
        self.fetch(|storage| storage.active_trees(page)).await
    }

    /// The documents of a [listed](Document::LISTED) type in the whole store, by tree and then by address.
    pub async fn listed<D: Document>(&self, page: Page<Address>) -> Result<Vec<(Address, Arc<D>)>, Error> {
        const { assert!(D::LISTED, "the document is not listed") };
        let mut documents = Vec::new();
        for (address, revision) in self.fetch(|storage| storage.listed(D::KIND.into(), page.clone())).await? {
            if let Some(content) = Slot::from_revisions(&address, vec![revision])?.content {
                let document = content.typed(&address)?;
                documents.push((address, document));
            }
        }
        Ok(documents)
    }

    /// A conversation's documents as they are stored, whatever their types.
    pub async fn documents(&self, conversation: ConversationId) -> Result<Vec<(Address, Value)>, Error> {
        let mut documents = Vec::new();
        for address in self.fetch(|storage| storage.addresses(conversation)).await? {
            if let Some(content) =
                Slot::from_revisions(&address, self.base_and_patches(&address, u64::MAX).await?)?.content
            {
                documents.push((address, content.value()?));
            }
        }
        Ok(documents)
    }

    /// Up to `limit` of the revisions that are kept of a document, newest first: each one's number, and the value
    /// that it left unless it retired the document. Without [history](Document::HISTORY), only the latest few are kept.
    pub async fn revisions(&self, address: &Address, limit: usize) -> Result<Vec<(u64, Option<Value>)>, Error> {
        let mut values = Vec::new();
        let mut through = Some(u64::MAX);
        while let Some(newest) = through.filter(|_| values.len() < limit) {
            let mut revisions = self.base_and_patches(address, newest).await?;
            through = revisions.first().and_then(|base| base.number.checked_sub(1));
            while let Some(number) = revisions.last().map(|revision| revision.number).filter(|_| values.len() < limit) {
                let content = Slot::from_revisions(address, revisions.clone())?.content;
                values.push((number, content.map(|content| content.value()).transpose()?));
                revisions.pop();
            }
        }
        Ok(values)
    }

    pub(super) async fn base_and_patches(&self, address: &Address, through: u64) -> Result<Vec<Revision>, Error> {
        self.fetch(|storage| storage.revisions(address.clone(), through)).await
    }

    /// The bytes of a blob.
    pub async fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>, Error> {
        self.fetch(|storage| storage.blob(id)).await
    }
}
