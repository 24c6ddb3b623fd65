//! A tree's working set: what is live, and a few records that were used lately.

use std::{
    any::Any,
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{progress::Lanes, tasks::Tasks};
use crate::{
    Address, ConversationId, ConversationRecord, Entry, EntryId, Head, SubmissionRecord, TaskRecord,
    document::Slot,
    storage::{StoredConversation, WorkingSet},
};

// How many records that nothing live needs may stay in memory, for each tree.
const SPARE_FINISHED: usize = 4;
const SPARE_ENTRIES: usize = 6;
const SPARE_CONVERSATIONS: usize = 16;
const SPARE_DOCUMENTS: usize = 64;

/// How many conversations and documents one flush looks at, on average, to trim them and again to weigh them.
const UPKEEP: usize = 32;

/// Spreads a pass over many records across calls, so that a commit's cost does not grow with its tree.
#[derive(Default)]
struct Pace {
    credit: usize,
}

impl Pace {
    fn is_due(&mut self, records: usize) -> bool {
        self.credit += UPKEEP;
        let due = self.credit >= records;
        if due {
            self.credit = 0;
        }
        due
    }
}

/// State that an application keeps in memory beside a conversation, such as a cache. It is dropped with the tree's
/// memory, so it never outlives the commits that it was derived from.
pub trait Scratch: Any + Send + Sync {
    /// About how much memory it holds, counted against the working set's cap.
    fn bytes(&self) -> usize {
        0
    }

    /// Whether dropping it now would lose something, so that the tree should not be evicted.
    fn is_in_use(&self) -> bool {
        false
    }
}

/// Most trees have one, and a map's first node has room for eleven, so they are boxed.
pub(crate) type Conversations = BTreeMap<u64, Box<ConversationSlot>>;

pub(crate) struct ConversationSlot {
    pub(crate) record: Arc<ConversationRecord>,
    /// The newest visible entry, inherited or not.
    pub(crate) newest: Option<EntryId>,
    pub(crate) head: Option<Head>,
    /// Every entry of its own that is numbered `recent_from` or above, unflushed ones included.
    pub(crate) recent: VecDeque<Arc<Entry>>,
    pub(crate) recent_from: u64,
    pub(crate) scratches: Mutex<Vec<Arc<dyn Scratch>>>,
    /// Whether all of its documents are in memory, as they are from its creation until some are trimmed.
    pub(crate) has_all_documents: bool,
    /// The version that created it, if that was in this memory.
    version: u64,
}

impl ConversationSlot {
    pub(crate) fn new(stored: StoredConversation, version: u64) -> Box<Self> {
        let fork = stored.record.fork;
        Box::new(Self {
            record: Arc::new(stored.record),
            newest: stored.newest.or(fork.map(|fork| fork.at)),
            head: stored.head.or(fork.and_then(|fork| fork.head)),
            recent: VecDeque::new(),
            recent_from: stored.newest.map_or(0, |newest| newest.number + 1),
            scratches: Mutex::default(),
            has_all_documents: version > 0,
            version,
        })
    }

    fn is_in_use(&self) -> bool {
        self.scratches.lock().iter().any(|scratch| scratch.is_in_use())
    }

    fn bytes(&self) -> usize {
        let entries: usize = self.recent.iter().map(|entry| 192 + entry.content.as_str().len()).sum();
        512 + entries + self.scratches.lock().iter().map(|scratch| scratch.bytes()).sum::<usize>()
    }
}

#[derive(Default)]
pub(crate) struct Submissions {
    by_number: BTreeMap<u64, Arc<SubmissionRecord>>,
    /// Pairs of a conversation and a submission that is not settled.
    open: BTreeSet<(u64, u64)>,
    by_request: BTreeMap<(u64, String), u64>,
}

impl Submissions {
    pub(crate) fn get(&self, number: u64) -> Option<&Arc<SubmissionRecord>> {
        self.by_number.get(&number)
    }

    pub(crate) fn with_request_id(&self, conversation: u64, request_id: &str) -> Option<&Arc<SubmissionRecord>> {
        self.get(*self.by_request.get(&(conversation, request_id.to_owned()))?)
    }

    pub(crate) fn open(&self, conversation: u64) -> impl Iterator<Item = &Arc<SubmissionRecord>> {
        self.open.range((conversation, 0)..=(conversation, u64::MAX)).filter_map(|pair| self.get(pair.1))
    }

    /// Replaces a submission's record, or removes it. Returns the old record.
    pub(crate) fn put(&mut self, number: u64, new: Option<Arc<SubmissionRecord>>) -> Option<Arc<SubmissionRecord>> {
        let old = self.by_number.remove(&number);
        if let Some(old) = &old {
            self.open.remove(&(old.conversation.number, number));
            old.request_id.clone().map(|key| self.by_request.remove(&(old.conversation.number, key)));
        }
        if let Some(new) = new {
            self.open.extend((!new.state.is_settled()).then_some((new.conversation.number, number)));
            self.by_request.extend(new.request_id.clone().map(|key| ((new.conversation.number, key), number)));
            self.by_number.insert(number, new);
        }
        old
    }
}

/// The conversations of live tasks and open submissions are always here, with the conversations that own them.
/// Anything else that is missing is in storage, since nothing is dropped before it is flushed.
#[derive(Default)]
pub(crate) struct Records {
    pub(crate) next_number: u64,
    /// Storage has no record numbered this or above.
    pub(crate) unstored_from: u64,
    pub(crate) conversations: Conversations,
    pub(crate) tasks: Tasks,
    pub(crate) submissions: Submissions,
    pub(crate) documents: BTreeMap<Address, Slot>,
    pub(crate) lanes: Lanes,
    /// Terminal tasks and settled submissions, oldest first, each after the version that finished it.
    pub(crate) finished: VecDeque<(u64, u64)>,
    trimming: Pace,
    weighing: Pace,
    /// What the conversations and documents weighed at the last pass.
    weighed: Option<usize>,
}

impl Records {
    /// The records of a tree that is not stored. Number 0 is its root's.
    pub(crate) fn empty() -> Self {
        Self { next_number: 1, ..Self::default() }
    }

    /// Fails with the conversations that must be loaded along with this working set.
    pub(crate) fn restore(
        next_number: u64,
        working_set: WorkingSet,
        conversations: Conversations,
    ) -> Result<Self, BTreeSet<ConversationId>> {
        let WorkingSet { tasks, submissions, progress } = working_set;
        let owners = conversations.values().filter_map(|slot| Some(slot.record.owner.as_ref()?.conversation));
        let needed = owners
            .chain(tasks.iter().map(|task| task.conversation))
            .chain(submissions.iter().map(|submission| submission.conversation));
        let missing: BTreeSet<_> = needed.filter(|id| !conversations.contains_key(&id.number)).collect();
        if !missing.is_empty() {
            return Err(missing);
        }
        let lanes = Lanes::restore(progress);
        let mut records = Self { next_number, unstored_from: next_number, conversations, lanes, ..Self::default() };
        for mut task in tasks {
            task.upgrade_suspension();
            records.put_task(task.id.number, Some(Arc::new(task)));
        }
        for submission in submissions {
            records.submissions.put(submission.id.number, Some(Arc::new(submission)));
        }
        Ok(records)
    }

    pub(crate) fn take_number(&mut self) -> u64 {
        self.next_number += 1;
        self.next_number - 1
    }

    pub(crate) fn put_task(&mut self, number: u64, task: Option<Arc<TaskRecord>>) -> Option<Arc<TaskRecord>> {
        self.tasks.put(number, task, &self.conversations)
    }

    /// Drops spare records that are flushed.
    pub(crate) fn trim(&mut self, stored: u64) {
        while self.finished.len() > SPARE_FINISHED
            && let Some((_, number)) = self.finished.pop_front_if(|(version, _)| *version <= stored)
        {
            self.tasks.forget(number);
            self.submissions.put(number, None);
        }
        if !self.trimming.is_due(self.conversations.len() + self.documents.len()) {
            return;
        }
        for slot in self.conversations.values_mut() {
            while slot.recent.len() > SPARE_ENTRIES
                && let Some(entry) = slot.recent.pop_front_if(|entry| entry.version <= stored)
            {
                slot.recent_from = entry.id.number + 1;
            }
        }
        if self.documents.len() > SPARE_DOCUMENTS + 4 * self.conversations.len() {
            self.documents.retain(|_, slot| slot.revision > stored);
            self.conversations.values_mut().for_each(|slot| slot.has_all_documents = false);
        }
        if self.conversations.len() > SPARE_CONVERSATIONS {
            self.trim_conversations(stored);
        }
    }

    fn trim_conversations(&mut self, stored: u64) {
        // Owners have lower numbers than what they own, so one pass from the top finds all that must stay.
        let mut needed = BTreeSet::from([0]);
        for (&number, slot) in self.conversations.iter().rev() {
            let unflushed = slot.recent.back().map_or(slot.version, |entry| entry.version) > stored;
            let live = self.tasks.in_conversation(number).next().is_some();
            let open = self.submissions.open(number).next().is_some();
            if needed.contains(&number) || unflushed || live || open || slot.is_in_use() {
                needed.insert(number);
                needed.extend(slot.record.owner.as_ref().map(|owner| owner.conversation.number));
            }
        }
        self.conversations.retain(|number, _| needed.contains(number));
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.conversations.values().any(|slot| slot.is_in_use())
    }

    /// An estimate of the memory held.
    pub(crate) fn bytes(&mut self) -> usize {
        if self.weighing.is_due(self.conversations.len() + self.documents.len()) {
            self.weighed = None;
        }
        let weighed = *self.weighed.get_or_insert_with(|| {
            // A document is held as text and as its own type.
            let document = |slot: &Slot| 128 + slot.content.as_ref().map_or(0, |content| 4 * content.bytes());
            self.documents.values().map(document).chain(self.conversations.values().map(|slot| slot.bytes())).sum()
        });
        weighed + self.tasks.bytes() + 256 * self.submissions.by_number.len()
    }
}
