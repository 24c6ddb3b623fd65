//! Reading a tree at one version.

use std::{
    any::Any,
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    sync::Arc,
};

use crate::{
    Address, ConversationId, ConversationRecord, Doc, Document, Entry, EntryId, Error, Head, Json, Lane, Outcome,
    Scope, Scratch, SubmissionId, SubmissionRecord, Task, TaskId, TaskRecord, TaskRef, TaskState, Timestamp, TreeId,
    document::Slot,
    engine::Shared,
    restoration::SUSPENDED,
    storage::Key,
    tree::{ConversationSlot, Records},
};

/// A tree at one version, seen from one of its conversations.
///
/// Its methods do not wait. One that needs a record from storage fails with [`Error::NotLoaded`], and the body is run
/// again once the record is in memory. So a body must have no effects of its own.
pub struct Reader<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) records: &'a mut Records,
    /// Keys that storage was asked for and does not have, in order.
    pub(crate) absent: &'a [Key],
    /// Store-wide documents belong to no tree, so each call loads its own.
    pub(crate) store_documents: BTreeMap<Address, Slot>,
    pub(crate) misses: RefCell<Vec<Key>>,
    pub(crate) conversation: ConversationId,
    pub(crate) task: Option<TaskId>,
    /// What stands in for the calling task's origin.
    pub(crate) origin: Option<Json>,
    /// The clock is read once at most, and most reads do not need it.
    pub(crate) now: OnceCell<Timestamp>,
    pub(crate) version: u64,
}

impl Reader<'_> {
    /// The conversation at hand.
    pub fn conversation(&self) -> ConversationId {
        self.conversation
    }

    /// The task whose step is calling, if any.
    pub fn current_task(&self) -> Option<TaskId> {
        self.task
    }

    /// The time on the harness's clock.
    pub fn now(&self) -> Timestamp {
        *self.now.get_or_init(|| self.shared.clock.now())
    }

    /// The tree's version: how many commits it has had.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// A value that was given to [`EngineBuilder::service`](crate::EngineBuilder::service).
    pub fn service<T: Any + Send + Sync>(&self) -> Result<Arc<T>, Error> {
        self.shared.service()
    }

    /// Notes that `key` must be loaded, unless it is known not to exist.
    fn miss(&self, tree: TreeId, number: u64, key: Key) -> Result<(), Error> {
        if tree != self.conversation.tree
            || number >= self.records.unstored_from
            || self.absent.binary_search(&key).is_ok()
        {
            return Ok(());
        }
        self.misses.borrow_mut().push(key);
        Err(Error::NotLoaded)
    }

    /// A conversation, once it and those that own it are in memory.
    pub(crate) fn slot(&self, id: ConversationId) -> Result<&ConversationSlot, Error> {
        let resident = |id: ConversationId| match self.records.conversations.get(&id.number) {
            Some(slot) if slot.record.id == id => Ok(&**slot),
            _ => self
                .miss(id.tree, id.number, Key::Conversation(id))
                .and_then(|()| Err(self.not_here("conversation", id))),
        };
        let slot = resident(id)?;
        // The owners of a conversation with live work are never dropped, which cuts the walk short.
        let mut above = slot;
        while let Some(owner) = &above.record.owner
            && self.records.tasks.is_idle(above.record.id.number)
        {
            above = resident(owner.conversation)?;
        }
        Ok(slot)
    }

    pub(crate) fn require_conversation(&self) -> Result<(), Error> {
        let is_erased = || self.records.conversations.get(&0).is_some_and(|root| root.record.erased);
        match self.slot(self.conversation).map(|_| is_erased()) {
            Ok(true) | Err(Error::NotFound(_)) => Err(Error::NotFound(format!("conversation {}", self.conversation))),
            result => result.map(drop),
        }
    }

    pub(crate) fn not_here(&self, noun: &str, id: impl std::fmt::Display) -> Error {
        Error::NotFound(format!("{noun} {id} in this tree"))
    }

    /// The record of a conversation in this tree.
    pub fn record(&self, conversation: ConversationId) -> Result<&Arc<ConversationRecord>, Error> {
        Ok(&self.slot(conversation)?.record)
    }

    /// The conversation's newest entry, inherited or not.
    pub fn newest_entry(&self) -> Result<Option<EntryId>, Error> {
        Ok(self.slot(self.conversation)?.newest)
    }

    /// An entry that a conversation of this tree wrote, if it is among the few in memory. This never needs storage.
    pub fn recent_entry(&self, conversation: ConversationId, id: EntryId) -> Option<&Arc<Entry>> {
        self.records.conversations.get(&conversation.number)?.recent.iter().rfind(|entry| entry.id == id)
    }

    /// The conversation's newest head, inherited or not.
    pub fn head(&self) -> Result<Option<Head>, Error> {
        Ok(self.slot(self.conversation)?.head)
    }

    /// The conversation's in-memory state of type `T`, made on first use.
    pub fn scratch<T: Scratch + Default>(&self) -> Result<Arc<T>, Error> {
        let mut scratches = self.slot(self.conversation)?.scratches.lock();
        let found = scratches.iter().find_map(|item| (item.clone() as Arc<dyn Any + Send + Sync>).downcast().ok());
        Ok(found.unwrap_or_else(|| {
            let scratch = Arc::new(T::default());
            scratches.push(scratch.clone());
            scratch
        }))
    }

    /// A task of this tree, live or finished.
    pub fn task(&self, id: impl Into<TaskId>) -> Result<Option<&Arc<TaskRecord>>, Error> {
        let id = id.into();
        match self.records.tasks.get(id.number) {
            Some(task) if task.id == id => Ok(Some(task)),
            _ => self.miss(id.tree, id.number, Key::Task(id)).map(|()| None),
        }
    }

    pub(crate) fn existing_task(&self, id: TaskId) -> Result<&Arc<TaskRecord>, Error> {
        self.task(id)?.ok_or_else(|| self.not_here("task", id))
    }

    /// A task's outcome, once it has ended.
    pub fn outcome<T: Task>(&self, task: TaskRef<T>) -> Result<Option<Outcome<T::Output>>, Error> {
        match &self.existing_task(task.id)?.state {
            TaskState::Terminal(outcome) => outcome.try_map(|output| output.parse()).map(Some),
            _ => Ok(None),
        }
    }

    /// The conversation's live tasks, oldest first.
    pub fn live_tasks(&self) -> impl Iterator<Item = &Arc<TaskRecord>> {
        self.records.tasks.in_conversation(self.conversation.number)
    }

    /// The live foreground tasks that the conversation itself owns, oldest first.
    pub fn foreground_tasks(&self) -> impl DoubleEndedIterator<Item = &Arc<TaskRecord>> {
        self.records.tasks.below(self.conversation.number).filter_map(|node| self.records.tasks.live(node))
    }

    /// The live foreground tasks that a task owns, oldest first.
    pub fn children(&self, task: TaskId) -> impl Iterator<Item = &Arc<TaskRecord>> {
        self.records.tasks.below(task.number).filter_map(|node| self.records.tasks.live(node))
    }

    /// The live tasks that the owner of a live task started before it, newest first.
    pub fn elder_siblings(&self, task: TaskId) -> impl Iterator<Item = &Arc<TaskRecord>> {
        let tasks = &self.records.tasks;
        let owner = tasks.live(task.number).and_then(|task| task.owner);
        let nodes = owner.into_iter().flat_map(move |owner| tasks.below_before(owner.number, task.number));
        nodes.filter_map(|node| tasks.live(node))
    }

    /// The live tasks of the whole tree, oldest first.
    pub fn live_tasks_of_tree(&self) -> impl Iterator<Item = &Arc<TaskRecord>> {
        self.records.tasks.all_live()
    }

    /// Whether the conversation has no live foreground task, in itself or in the conversations below it.
    pub fn is_idle(&self) -> bool {
        self.records.tasks.is_idle(self.conversation.number)
    }

    /// Whether a task of this tree has not ended. This never needs storage.
    pub fn is_live(&self, task: TaskId) -> bool {
        self.records.tasks.live(task.number).is_some_and(|live| live.id == task)
    }

    /// Whether `inner`, the conversation of a live task, is `outer` or lies below it.
    pub fn is_within(&self, inner: ConversationId, outer: ConversationId) -> bool {
        let owner = |id: &ConversationId| self.records.conversations.get(&id.number)?.record.owner.as_ref();
        std::iter::successors(Some(inner), |id| Some(owner(id)?.conversation)).any(|id| id == outer)
    }

    /// The memo that the calling task has under `key`, if any.
    pub fn recall<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        let task = self.task.and_then(|task| self.records.tasks.live(task.number));
        task.and_then(|task| task.memos.get(key)).map(|memo| memo.parse()).transpose()
    }

    /// Why a pending task cannot run in this process, if it cannot.
    pub fn blocked(&self, task: &TaskRecord) -> Option<String> {
        match task.state {
            TaskState::Pending if task.suspension.is_some() => Some(SUSPENDED.into()),
            TaskState::Pending => self.shared.load_checkpoint(task).err(),
            _ => None,
        }
    }

    /// One lane of a task's streamed output. Unlike all else here, it may not be stored yet.
    pub fn progress(&self, task: TaskId, lane: &str) -> Option<&Lane> {
        self.records.lanes.get(task, lane)
    }

    /// A submission of this tree.
    pub fn submission(&self, id: SubmissionId) -> Result<Option<&Arc<SubmissionRecord>>, Error> {
        match self.records.submissions.get(id.number) {
            Some(submission) if submission.id == id => Ok(Some(submission)),
            _ => self.miss(id.tree, id.number, Key::Submission(id)).map(|()| None),
        }
    }

    /// The conversation's submission that has this request id.
    pub fn submission_by_request(&self, request_id: &str) -> Result<Option<&Arc<SubmissionRecord>>, Error> {
        let id = self.conversation;
        match self.records.submissions.with_request_id(id.number, request_id) {
            Some(submission) => Ok(Some(submission)),
            None => self.miss(id.tree, id.number, Key::Request(id, request_id.into())).map(|()| None),
        }
    }

    /// The conversation's queued and placed submissions, in order of arrival.
    pub fn open_submissions(&self) -> impl Iterator<Item = &Arc<SubmissionRecord>> {
        self.records.submissions.open(self.conversation.number)
    }

    /// A document's value, or `None` if it does not exist.
    pub fn document<D: Document>(&self, doc: Doc<D>) -> Result<Option<Arc<D>>, Error> {
        let address = doc.address(self.conversation, self.task)?;
        self.document_slot(&address)?.content.map(|content| content.typed(&address)).transpose()
    }

    /// A hash of a document's value, which is the same in every process, or `None` if it does not exist.
    pub fn fingerprint<D: Document>(&self, doc: Doc<D>) -> Result<Option<u64>, Error> {
        let address = doc.address(self.conversation, self.task)?;
        Ok(self.document_slot(&address)?.content.map(|content| content.fingerprint()))
    }

    pub(crate) fn document_slot(&self, address: &Address) -> Result<Slot, Error> {
        let (resident, owner) = match address.scope {
            Scope::Store => {
                return self.store_documents.get(address).cloned().ok_or_else(|| {
                    self.misses.borrow_mut().push(Key::Document(address.clone()));
                    Error::NotLoaded
                });
            }
            Scope::Conversation(id) => match (self.slot(id)?.has_all_documents, self.records.documents.get(address)) {
                (true, None) => return Ok(Slot::default()),
                (_, resident) => (resident, id.number),
            },
            Scope::Task(id) => match self.existing_task(id)? {
                task if task.has_documents && !task.state.is_terminal() => {
                    (self.records.documents.get(address), id.number)
                }
                _ => return Ok(Slot::default()),
            },
        };
        match resident {
            Some(slot) => Ok(slot.clone()),
            None => self.miss(self.conversation.tree, owner, Key::Document(address.clone())).map(|()| Slot::default()),
        }
    }
}
