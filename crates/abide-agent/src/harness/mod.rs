//! The handles that applications hold. They keep ids, never a tree's memory, so they stay valid whatever happens.

mod agent;
mod builder;
mod conversation;
mod environment;
mod submission;
mod tx;

use std::{
    fmt::{self, Display},
    sync::Arc,
};

use abide_core::{
    Address, ConversationId, ConversationRecord, Delivery, Doc, Document, Engine, Error, Json, Outcome, SendSignal,
    SubmissionId, Task, TaskDefinition, TaskId, TaskRecord, TaskRef, Timestamp, TreeId, Tx,
    storage::{Page, Storage},
};
use serde::Serialize;

pub(crate) use self::agent::Agent;
pub use self::{
    builder::HarnessBuilder,
    conversation::{Conversation, NewConversation},
    submission::{Answer, Submission, Withdrawal},
    tx::AgentTx,
};
use crate::{
    Approval, Decision, DocumentWatch, Extension, ModelId, Models, Settings, ToolSpec,
    extension::{Registry, Selection},
    inbox::AbortTask,
    tool::Decide,
};

/// An open store with its models and extensions. Clones share it.
///
/// Dropping the last handle stops it as a crash would, which is safe; [`close`](Self::close) is gentler.
#[derive(Clone)]
pub struct Harness {
    engine: Engine,
    pub(crate) agent: Arc<Agent>,
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("models", self.models()).finish_non_exhaustive()
    }
}

impl Harness {
    /// Starts to configure a harness on `storage`.
    pub fn builder(storage: impl Storage) -> HarnessBuilder {
        HarnessBuilder::new(storage)
    }

    pub(crate) fn on(engine: Engine) -> Result<Self, Error> {
        Ok(Self { agent: engine.service()?, engine })
    }

    /// The engine underneath, for what has no method here.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The time, by the harness's clock.
    pub fn now(&self) -> Timestamp {
        self.engine.now()
    }

    /// The providers.
    pub fn models(&self) -> &Models {
        &self.agent.models
    }

    /// The model of conversations that name none.
    pub fn default_model(&self) -> Option<&ModelId> {
        self.agent.default_model.as_ref()
    }

    /// From now on, runs any work in the store that is due and that no other process holds. Without this, timers do
    /// not fire and interrupted work waits, until something is submitted to its tree or waits on it.
    pub fn resume(&self) {
        self.engine.resume();
    }

    /// Waits until this process has nothing to run and nothing to write: only sleeps, approvals, blocked tasks and the
    /// work of other processes remain. A test calls this where it would otherwise sleep.
    pub async fn quiet(&self) -> Result<(), Error> {
        self.engine.quiet().await
    }

    /// Refuses new work, gives running steps a short time to finish, and stops the rest. Nothing is aborted:
    /// unfinished work goes on when the store is next [resumed](Self::resume).
    ///
    /// It fails if writes keep failing. What was acknowledged is safe all the same.
    pub async fn close(&self) -> Result<(), Error> {
        self.engine.close().await
    }

    /// The conversation of this name, which is created on first use.
    pub async fn conversation(&self, name: &str) -> Result<Conversation, Error> {
        self.find_or_create(NewConversation::named(name)).await
    }

    /// Creates a conversation, unless its name is taken: then it gives that one, and ignores the rest of `new`.
    pub async fn find_or_create(&self, new: NewConversation) -> Result<Conversation, Error> {
        match self.create(new).await {
            Err(Error::NameTaken(name)) => self.find(&name).await,
            created => created,
        }
    }

    /// Creates a conversation, with its settings and first documents, in one commit.
    pub async fn create(&self, new: NewConversation) -> Result<Conversation, Error> {
        new.create(self, None).await
    }

    /// The conversation that has this name, or else this id.
    pub async fn find(&self, name_or_id: &str) -> Result<Conversation, Error> {
        if let Some(id) = self.engine.named(name_or_id).await? {
            return Ok(self.conversation_by_id(id));
        }
        let id = name_or_id.parse().map_err(|_| Error::NotFound(format!("conversation {name_or_id:?}")))?;
        let conversation = self.conversation_by_id(id);
        conversation.record().await.map(|_| conversation)
    }

    /// A handle for this id. Whether the conversation exists shows when it is used.
    pub fn conversation_by_id(&self, id: ConversationId) -> Conversation {
        Conversation::new(self.clone(), id)
    }

    /// The store's conversations, subagents included, oldest tree first.
    pub async fn conversations(&self, mut page: Page<ConversationId>) -> Result<Vec<ConversationRecord>, Error> {
        let mut found = Vec::new();
        while found.len() < page.limit {
            let records = self.engine.conversations(None, page).await?;
            let is_last = records.len() < page.limit;
            page.after = records.last().map(|record| record.id);
            found.extend(records.into_iter().filter(|record| !record.erased));
            if is_last {
                break;
            }
        }
        found.truncate(page.limit);
        Ok(found)
    }

    /// A handle for a receipt from earlier, even from another process.
    pub fn submission(&self, id: SubmissionId) -> Submission {
        Submission::new(self.clone(), id)
    }

    /// Makes a commit that touches only store-wide documents.
    pub async fn commit<T: Send>(&self, body: impl FnMut(&mut Tx<'_>) -> Result<T, Error> + Send) -> Result<T, Error> {
        self.store().commit(body).await
    }

    /// Reads a store-wide document.
    pub async fn document<D: Document>(&self, doc: Doc<D>) -> Result<Option<Arc<D>>, Error> {
        self.store().document(doc).await
    }

    /// The documents of a [listed](Document::LISTED) type in the whole store, by tree and then by address.
    pub async fn listed<D: Document>(&self, page: Page<Address>) -> Result<Vec<(Address, Arc<D>)>, Error> {
        self.engine.listed(page).await
    }

    /// Watches a store-wide document.
    pub fn watch_document<D: Document>(&self, doc: Doc<D>) -> DocumentWatch<D> {
        self.store().watch_document(doc)
    }

    fn store(&self) -> Conversation {
        self.conversation_by_id(TreeId::STORE.root())
    }

    /// A task's record, with its trail, whether it is live or has ended.
    pub async fn task(&self, task: impl Into<TaskId>) -> Result<Arc<TaskRecord>, Error> {
        let id = task.into();
        let found = self.engine.read(id.tree.root(), |reader| Ok(reader.task(id)?.cloned())).await?;
        found.ok_or_else(|| Error::NotFound(format!("task {id}")))
    }

    /// Waits until a task has ended, running its tree unless another process does.
    pub async fn wait_for<T: Task>(&self, task: TaskRef<T>) -> Result<Outcome<T::Output>, Error> {
        self.engine.wait(task.id.tree.root(), |reader| reader.outcome(task)).await
    }

    /// Sends a task a signal. Keys that start with `abide.` are the harness's own.
    pub async fn signal(&self, task: impl Into<TaskId>, key: &str, value: impl Serialize) -> Result<Delivery, Error> {
        if key.starts_with("abide.") {
            return Err(Error::invalid(format!("the signal key {key:?} is reserved")));
        }
        let signal = SendSignal { task: task.into(), key: key.into(), value: Json::new(&value)? };
        match self.engine.request(signal.task.tree.root(), &signal).await {
            Err(Error::NotFound(_)) => Ok(Delivery::NotFound),
            delivery => delivery,
        }
    }

    /// Aborts a task and the foreground work below it, and returns once it has ended.
    pub async fn abort_task(&self, task: impl Into<TaskId>) -> Result<(), Error> {
        let id = task.into();
        self.engine.request(id.tree.root(), &AbortTask(id)).await?;
        self.wait_until_ended(id.tree.root(), &[id]).await
    }

    pub(crate) async fn wait_until_ended(&self, conversation: ConversationId, tasks: &[TaskId]) -> Result<(), Error> {
        self.engine
            .wait(conversation, |reader| Ok((!tasks.iter().any(|task| reader.is_live(*task))).then_some(())))
            .await
    }

    /// Decides a pending approval, and returns what was decided on. One that is decided or has expired is not found.
    pub async fn decide(&self, approval: TaskId, decision: Decision) -> Result<Approval, Error> {
        self.engine.request(approval.tree.root(), &Decide(approval, decision)).await
    }

    /// Installs an extension, or replaces the one of that name in its place. Steps that are running finish on the old
    /// code. An extension that is not valid changes nothing.
    pub fn install(&self, extension: Extension) -> Result<(), Error> {
        self.change_registry(|registry| {
            registry.check(&extension, &self.agent.reserved_tasks)?;
            Ok(registry.with(extension.name(), Some(Ok(Arc::new(extension.clone())))))
        })
    }

    /// Records that an extension could not be loaded. It may have been a guard, so until it is installed or
    /// uninstalled, conversations that select it run no tool.
    pub fn install_failed(&self, name: &str, why: impl Display) -> Result<(), Error> {
        self.change_registry(|registry| Ok(registry.with(name, Some(Err(format!("{why:#}"))))))
    }

    /// Removes an extension. Conversations that name it then run no tool, and its tasks are blocked.
    pub fn uninstall(&self, name: &str) -> Result<(), Error> {
        self.change_registry(|registry| Ok(registry.with(name, None)))
    }

    fn change_registry(&self, change: impl FnOnce(&Registry) -> Result<Registry, Error>) -> Result<(), Error> {
        // Holding this keeps changes in order, yet lets in the readers that `redefine` may have to wait for.
        let registry = self.agent.registry.upgradable_read();
        let new = change(&registry)?;
        let old_tasks = registry.tasks();
        self.engine.redefine(&Vec::from_iter(old_tasks.iter().map(TaskDefinition::kind)), &new.tasks());
        *parking_lot::RwLockUpgradableReadGuard::upgrade(registry) = Arc::new(new);
        self.engine.wake_observers();
        Ok(())
    }

    /// The names of the installed extensions, in order.
    pub fn extensions(&self) -> Vec<String> {
        self.agent.registry().names()
    }

    /// The tools that a conversation with these settings is offered.
    pub fn tools(&self, settings: &Settings) -> Vec<ToolSpec> {
        self.select(settings).specs.clone()
    }

    pub(crate) fn select(&self, settings: &Settings) -> Arc<Selection> {
        self.agent.registry().select(settings, &self.engine)
    }
}
