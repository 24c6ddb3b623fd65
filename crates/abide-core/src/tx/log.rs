//! A transaction changes the tree in place and logs each change. The log is then undone, or turned into a write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::sync::OwnedSemaphorePermit;

use crate::{
    Address, Change, ConversationRecord, Entry, EntryId, Head, Json, MailId, Scope, SubmissionRecord, TaskId,
    TaskRecord,
    document::Slot,
    storage::{Blob, DocumentWrite, Erasure, Mail, ProgressWrite, TreeWrite},
    task::{Checkpoint, Code},
    tree::{AfterFlush, Records},
};

/// A change to what is stored, with what it takes to undo it.
pub(crate) enum Edit {
    Conversation(Arc<ConversationRecord>),
    Rename {
        old: Arc<ConversationRecord>,
        new: Arc<ConversationRecord>,
    },
    Entry {
        entry: Arc<Entry>,
        old_newest: Option<EntryId>,
        old_head: Option<Head>,
    },
    Task {
        old: Option<Arc<TaskRecord>>,
        new: Arc<TaskRecord>,
    },
    Submission {
        old: Option<Arc<SubmissionRecord>>,
        new: Arc<SubmissionRecord>,
    },
    Document {
        address: Address,
        old: Slot,
    },
    ClearProgress(TaskId),
    /// Changes nothing, but makes a write, which streamed output rides on.
    SaveProgress,
    Blob(Blob),
    Post(Mail),
    Verdict(MailId, Json),
    Erasure(Box<Erasure>),
}

/// Something to do in this process if the commit goes through.
pub(crate) enum Action {
    EndStep(u64),
    StartStep(Box<Start>),
    /// A task that has crashed before must wait for another such task to prove itself.
    AwaitProbation,
    AfterFlush(AfterFlush),
}

pub(crate) struct Start {
    pub(crate) record: Arc<TaskRecord>,
    pub(crate) checkpoint: Checkpoint,
    pub(crate) code: Code,
    pub(crate) probation: Option<OwnedSemaphorePermit>,
}

/// What a transaction did.
#[derive(Default)]
pub(crate) struct Commit {
    pub(crate) edits: Vec<Edit>,
    pub(crate) actions: Vec<Action>,
    /// How many of the tree's stranded tasks it dealt with.
    pub(crate) rescued: usize,
    /// The generation of the definitions with which it tried all pending tasks.
    pub(crate) scanned: Option<u64>,
}

impl Commit {
    pub(crate) fn renames(&self) -> bool {
        self.edits.iter().any(|edit| matches!(edit, Edit::Rename { .. }))
    }

    /// Undoes all edits after the first `keep`.
    pub(crate) fn undo(&mut self, keep: usize, records: &mut Records, store_documents: &mut BTreeMap<Address, Slot>) {
        for edit in self.edits.drain(keep..).rev() {
            match edit {
                Edit::Conversation(record) => drop(records.conversations.remove(&record.id.number)),
                Edit::Rename { old, .. } => {
                    if let Some(slot) = records.conversations.get_mut(&old.id.number) {
                        slot.record = old;
                    }
                }
                Edit::Entry { entry, old_newest, old_head } => {
                    if let Some(slot) = records.conversations.get_mut(&entry.conversation.number) {
                        slot.recent.pop_back();
                        slot.newest = old_newest;
                        slot.head = old_head;
                    }
                }
                Edit::Task { old, new } => drop(records.put_task(new.id.number, old)),
                Edit::Submission { old, new } => drop(records.submissions.put(new.id.number, old)),
                Edit::Document { address, old } if address.scope == Scope::Store => {
                    store_documents.insert(address, old);
                }
                Edit::Document { address, old } => drop(records.documents.insert(address, old)),
                Edit::ClearProgress(_)
                | Edit::SaveProgress
                | Edit::Blob(_)
                | Edit::Post(_)
                | Edit::Verdict(..)
                | Edit::Erasure(_) => {}
            }
        }
    }

    /// Merges the edits into the tree's next write.
    pub(crate) fn stage(
        &self,
        write: &mut TreeWrite,
        records: &mut Records,
        store_documents: &mut BTreeMap<Address, Slot>,
    ) {
        let mut revised = BTreeSet::new();
        for edit in &self.edits {
            match edit {
                Edit::Conversation(record) => write.conversations.push(record.clone()),
                Edit::Rename { new, .. } => {
                    write.conversations.retain(|record| record.id != new.id);
                    write.conversations.push(new.clone());
                }
                Edit::Entry { entry, .. } => write.entries.push(entry.clone()),
                Edit::Task { new, .. } => {
                    write.retired.extend((new.has_documents && new.state.is_terminal()).then_some(new.id));
                    // Letting go of the state before saves holding every one until the flush. Looking only a
                    // short way back keeps this linear, and the writer drops whatever else is repeated.
                    match write.tasks.iter_mut().rev().take(8).find(|staged| staged.id == new.id) {
                        Some(staged) => *staged = new.clone(),
                        None => write.tasks.push(new.clone()),
                    }
                }
                Edit::Submission { new, .. } => write.submissions.push(new.clone()),
                // The first edit of a document holds the value from before the commit.
                Edit::Document { address, old } if revised.insert(address) => {
                    let (slot, number) = match address.scope {
                        Scope::Store => (store_documents.get_mut(address), old.revision + 1),
                        _ => (records.documents.get_mut(address), write.version),
                    };
                    if let Some(revision) = slot.and_then(|slot| slot.revise(old, number)) {
                        let replaces = !revision.shape.history && !matches!(revision.change, Change::Patch(_));
                        write.documents.push(DocumentWrite { address: address.clone(), revision, replaces });
                    }
                }
                Edit::ClearProgress(task) if records.lanes.has_saved(*task) => {
                    write.progress.push(ProgressWrite::Clear(*task));
                }
                Edit::Blob(blob) => write.blobs.push(blob.clone()),
                Edit::Post(mail) => write.posts.push(mail.clone()),
                Edit::Verdict(id, verdict) => write.verdicts.push((*id, verdict.clone())),
                Edit::Erasure(erasure) => write.erasure.get_or_insert_default().merge(Erasure::clone(erasure)),
                Edit::Document { .. } | Edit::ClearProgress(_) | Edit::SaveProgress => {}
            }
        }
    }

    /// Makes the changes in memory that are left until the commit can no longer be undone on its own.
    pub(crate) fn confirm(&self, records: &mut Records, version: u64) {
        for edit in &self.edits {
            match edit {
                Edit::Task { new, .. } if new.state.is_terminal() => {
                    records.finished.push_back((version, new.id.number));
                }
                Edit::Submission { new, .. } if new.state.is_settled() => {
                    records.finished.push_back((version, new.id.number));
                }
                Edit::ClearProgress(task) => records.lanes.clear(*task),
                Edit::Erasure(erasure) => records.erase(erasure),
                _ => {}
            }
        }
    }
}
