//! An open store with the agent on it.

use std::sync::Arc;

use abide::{
    Conversation, ConversationId, ConversationRecord, Error, Harness, TreeId,
    storage::{Holder, Page},
};
use anyhow::Result;

use crate::{
    exit::misuse,
    setup::{Access, Setup, Store, StoreAddress},
    work::Locks,
};

/// How many records are read at once.
pub(crate) const PAGE: usize = 200;

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) setup: Arc<Setup>,
    pub(crate) harness: Harness,
    pub(crate) store: Store,
    pub(crate) locks: Locks,
}

impl Session {
    /// Opens the store for writing, creating it if need be.
    pub(crate) async fn create(setup: Setup) -> Result<Self> {
        Self::start(setup, Access::Write).await
    }

    /// Opens a store that exists. Gives nothing for the default store before its first use.
    pub(crate) async fn open_if_used(setup: Setup, access: Access) -> Result<Option<Self>> {
        match setup.store.missing() {
            None => Self::start(setup, access).await.map(Some),
            Some(_) if setup.store == StoreAddress::Sqlite(setup.home.default_store()) => Ok(None),
            Some(path) => Err(misuse(format_args!("there is no store at {}; check the path", path.display()))),
        }
    }

    /// Opens a store that exists.
    pub(crate) async fn open(setup: Setup, access: Access) -> Result<Self> {
        let session = Self::open_if_used(setup, access).await?;
        session.ok_or_else(|| misuse("there are no conversations yet; start one with `abide run`"))
    }

    async fn start(setup: Setup, access: Access) -> Result<Self> {
        if access == Access::Write {
            setup.home.create()?;
        }
        let store = setup.store.open(access).await?;
        let harness = setup.harness(store.clone()).open().await?;
        Ok(Self { locks: Locks::new(&setup.home), setup: Arc::new(setup), harness, store })
    }

    /// Closes the store after a command. The command's own error comes first.
    pub(crate) async fn close_after<T>(&self, result: Result<T>) -> Result<T> {
        // Writes have been failing for seconds, and closing would only wait for them again.
        if let Some(Error::OutcomeUnknown(_)) = result.as_ref().err().and_then(anyhow::Error::downcast_ref) {
            return result;
        }
        let closed = self.harness.close().await;
        result.and_then(|value| Ok(closed.map(|()| value)?))
    }

    pub(crate) async fn find(&self, name: &str) -> Result<Conversation> {
        self.harness.find(name).await.map_err(|error| match error {
            Error::NotFound(_) => misuse(format_args!("{error}; `{}` lists them", self.setup.command(&["ls"]))),
            error => error.into(),
        })
    }

    /// The page of conversations after `previous`, which is empty at first.
    pub(crate) async fn conversations_after(&self, previous: &[ConversationRecord]) -> Result<Vec<ConversationRecord>> {
        let after: Option<ConversationId> = previous.last().map(|record| record.id);
        Ok(self.harness.conversations(Page { after, limit: PAGE }).await?)
    }

    /// Whether another live process runs this tree, or waits to.
    pub(crate) async fn is_attended(&self, tree: TreeId) -> Result<bool> {
        Ok(self.locks.is_attended(tree)? || self.store.holder(tree).await? == Holder::Other)
    }

    /// Fails if the conversation's own model cannot be used.
    pub(crate) async fn check_model_of(&self, conversation: &Conversation) -> Result<()> {
        let model = conversation.settings().await?.model.clone();
        self.setup.check_model(&model.map_or_else(|| self.setup.default_model(), Ok)?)
    }
}

/// What people call a conversation.
pub(crate) fn label(record: &ConversationRecord) -> String {
    record.name.clone().unwrap_or_else(|| record.id.to_string())
}
