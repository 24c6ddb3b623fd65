//! The handles that applications hold. They keep ids, never a tree's memory, so they stay valid whatever happens.

mod conversation;
mod place;
mod records;
mod submission;
mod tx;

use std::{
    any::Any,
    fmt::{self, Display},
    sync::Arc,
    time::Duration,
};

use abide_agent::{
    requests::AbortTask,
    scene::{Agent, Extensions, Selection},
    tool::{Approval, Decide, Decision},
};
use abide_core::{
    Address, BlobId, ConversationId, ConversationRecord, Delivery, Doc, Document, Engine, Error, Json, Outcome, Reader,
    SendSignal, SubmissionId, Task, TaskId, TaskRecord, TaskRef, Timestamp, TreeId, Tx, storage::Page,
};
use abide_storage::Storage;
use abide_vocabulary::{ModelId, Models, Settings, ToolSpec};
use serde::Serialize;

pub(crate) use self::place::SharingHooks;
pub use self::{
    conversation::{Conversation, NewConversation},
    submission::{Answer, Submission},
    tx::AgentTx,
};
use crate::registry::Installed;

/// An open store with its models and extensions. Clones share it.
///
/// Dropping the last handle stops it as a crash would, which is safe; [`close`](Self::close) is gentler.
///
/// ```
/// use abide_harness::{Harness, Result};
/// use abide_storage::Memory;
/// use abide_testing::ScriptedModel;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<()> {
/// let harness = Harness::builder(Memory::new()).scripted(ScriptedModel::replies(["Hello."])).open().await?;
/// harness.resume();
///
/// let chat = harness.conversation("support").await?;
/// assert_eq!(chat.ask("Hi.").await?.text, "Hello.");
/// harness.close().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Harness {
    engine: Engine,
    parts: Arc<Parts>,
}

/// What a harness has beside its engine. It is one of the engine's services, so that a step can find it.
pub(crate) struct Parts {
    pub(crate) agent: Arc<Agent>,
    pub(crate) installed: Arc<Installed>,
    pub(crate) storage: Arc<dyn Storage>,
    /// The kinds of task that belong to no extension.
    pub(crate) reserved_tasks: Vec<&'static str>,
}

impl fmt::Debug for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Harness").field("models", self.models()).finish_non_exhaustive()
    }
}

impl Harness {
    pub(crate) fn on(engine: Engine) -> Result<Self, Error> {
        Ok(Self { parts: engine.service()?, engine })
    }

    /// The engine underneath, for what has no method here.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(crate) fn parts(&self) -> &Parts {
        &self.parts
    }

    pub(crate) fn agent(&self) -> &Agent {
        &self.parts.agent
    }

    /// The storage underneath, for questions about the whole store. Never write to it.
    pub fn storage(&self) -> &dyn Storage {
        &*self.parts.storage
    }

    /// A value that was given to the builder's [`service`](crate::HarnessBuilder::service).
    pub fn service<T: Any + Send + Sync>(&self) -> Result<Arc<T>, Error> {
        self.engine.service()
    }

    /// Passes a failure that nobody is waiting for to the builder's [`on_report`](crate::HarnessBuilder::on_report).
    pub fn report(&self, conversation: Option<ConversationId>, source: impl Into<String>, error: impl Display) {
        self.engine.report(conversation, source, error);
    }

    /// Whether [`close`](Self::close) has been called.
    pub fn is_closing(&self) -> bool {
        self.engine.is_closing()
    }

    /// The bytes of an image.
    pub async fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>, Error> {
        self.engine.blob(id).await
    }

    /// The time, by the harness's clock.
    pub fn now(&self) -> Timestamp {
        self.engine.now()
    }

    /// A random number, which the builder's [`seed`](crate::HarnessBuilder::seed) makes repeatable.
    pub fn random(&self) -> u64 {
        self.engine.random()
    }

    /// The providers.
    pub fn models(&self) -> &Models {
        &self.agent().providers.models
    }

    /// The model of conversations that name none.
    pub fn default_model(&self) -> Option<&ModelId> {
        self.agent().providers.default_model.as_ref()
    }

    /// From now on, runs any work in the store that is due and that no other process holds. Without this, timers do
    /// not fire and interrupted work waits, until something is submitted to its tree or waits on it. Work that is left
    /// so is [reported](crate::HarnessBuilder::without_resume).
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

    /// Like [`close`](Self::close), but gives running steps this long.
    pub async fn close_within(&self, grace: Duration) -> Result<(), Error> {
        self.engine.close_within(grace).await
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
    ///
    /// # Errors
    ///
    /// [`Error::NameTaken`], and any error of the `init` bodies, leave nothing behind. After [`Error::OutcomeUnknown`]
    /// it may exist, which only a name lets you find out.
    pub async fn create(&self, new: NewConversation) -> Result<Conversation, Error> {
        new.create(self, None).await
    }

    /// The conversation that has this name, if one has.
    pub async fn named(&self, name: &str) -> Result<Option<Conversation>, Error> {
        Ok(self.engine.named(name).await?.map(|id| self.conversation_by_id(id)))
    }

    /// The conversation that has this name, or else this id.
    pub async fn find(&self, name_or_id: &str) -> Result<Conversation, Error> {
        if let Some(conversation) = self.named(name_or_id).await? {
            return Ok(conversation);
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

    /// Reads several store-wide documents as of one moment.
    pub async fn read<T: Send>(&self, body: impl FnMut(&Reader<'_>) -> Result<T, Error> + Send) -> Result<T, Error> {
        self.store().read(body).await
    }

    /// Reads a store-wide document.
    pub async fn document<D: Document>(&self, doc: Doc<D>) -> Result<Option<Arc<D>>, Error> {
        self.store().document(doc).await
    }

    /// The documents of a [listed](Document::LISTED) type in the whole store, by tree and then by address.
    pub async fn listed<D: Document>(&self, page: Page<Address>) -> Result<Vec<(Address, Arc<D>)>, Error> {
        self.engine.listed(page).await
    }

    pub(crate) fn store(&self) -> Conversation {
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

    /// The names of the installed extensions, in order.
    pub fn extensions(&self) -> Vec<String> {
        self.parts.installed.now().names()
    }

    /// All the tools that a conversation with these settings has, even those that its model is not offered.
    pub fn tools(&self, settings: &Settings) -> Vec<ToolSpec> {
        self.select(settings).tools.iter().map(|tool| ToolSpec::clone(&tool.spec)).collect()
    }

    pub(crate) fn select(&self, settings: &Settings) -> Arc<Selection> {
        self.parts.installed.select(TreeId::STORE, settings, &self.engine)
    }
}
