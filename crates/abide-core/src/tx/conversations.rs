//! Creating conversations and appending entries.

use std::{borrow::Cow, sync::Arc};

use serde::Serialize;

use super::{Edit, Tx, check_key, check_size};
use crate::{
    Address, ConversationId, ConversationRecord, Entry, EntryId, Error, Fork, Head, Json, Owner, Scope,
    document::{Content, Slot},
    storage::StoredConversation,
    tree::ConversationSlot,
};

/// An entry to append.
#[derive(Clone, Debug)]
pub struct NewEntry {
    kind: String,
    content: Result<Json, Error>,
    author: Option<String>,
    /// `Some(None)` makes the entry its own head.
    head: Option<Option<EntryId>>,
}

impl NewEntry {
    /// An entry of any kind, with any content.
    pub fn new(kind: impl Into<String>, content: &impl Serialize) -> Self {
        Self { kind: kind.into(), content: Json::new(content), author: None, head: None }
    }

    /// Records who it came from.
    pub fn author(mut self, author: Option<String>) -> Self {
        self.author = author;
        self
    }

    /// Makes context start at an earlier entry. Only its position is checked, so pass one that the conversation has.
    pub fn head(mut self, start: EntryId) -> Self {
        self.head = Some(Some(start));
        self
    }

    /// Makes context start at this entry.
    pub fn own_head(mut self) -> Self {
        self.head = Some(None);
        self
    }
}

/// What a fork starts from: a stored entry, and the documents that it gets. See
/// [`Engine::fork_point`](crate::Engine::fork_point).
#[derive(Clone)]
pub struct ForkPoint {
    pub(crate) fork: Fork,
    pub(crate) documents: Vec<(Cow<'static, str>, String, Arc<Content>)>,
}

/// What storage has said of a name that a commit wants.
#[derive(Clone, Copy)]
pub(crate) enum NameUse {
    Unknown,
    Free,
    Taken,
}

impl Tx<'_> {
    /// Appends an entry to the conversation.
    pub fn append(&mut self, entry: NewEntry) -> Result<EntryId, Error> {
        let NewEntry { kind, content, author, head } = entry;
        let content = content?;
        check_key("an entry's kind", &kind)?;
        check_size("the entry", content.as_str().len())?;
        let old_newest = self.newest_entry()?;
        let old_head = self.head()?;
        if let Some(Some(start)) = head
            && old_newest.is_none_or(|newest| newest.number < start.number)
        {
            return Err(Error::NotFound(format!("entry {start} in this conversation")));
        }

        let conversation = self.conversation;
        let id = EntryId { tree: conversation.tree, number: self.reader.records.take_number() };
        let head = head.map(|start| start.unwrap_or(id));
        let version = self.version + 1;
        let at = self.now();
        let task = self.task;
        let entry = Arc::new(Entry { id, conversation, version, at, kind, author, head, task, content });
        if let Some(slot) = self.reader.records.conversations.get_mut(&conversation.number) {
            slot.newest = Some(id);
            slot.head = Head::of(&entry).or(old_head);
            slot.recent.push_back(entry.clone());
        }
        self.commit.edits.push(Edit::Entry { entry, old_newest, old_head });
        Ok(id)
    }

    /// Creates a conversation that the calling task owns, empty or as a fork.
    pub fn create_conversation(&mut self, fork: Option<&ForkPoint>) -> Result<ConversationId, Error> {
        let task = self.adopter()?;
        let tasks = &self.records.tasks;
        let line: Vec<_> = std::iter::successors(Some(task), |task| tasks.live(task.owner?.number)).collect();
        let owner = Owner {
            task: task.id,
            ancestors: line[1..].iter().map(|task| task.id).collect(),
            conversation: task.conversation,
            background: line.last().is_some_and(|top| top.background),
        };
        let id = ConversationId { tree: task.id.tree, number: self.reader.records.take_number() };
        self.insert_conversation(id, None, Some(owner), fork)?;
        Ok(id)
    }

    /// Gives the conversation, which must be top-level, another name. Its old one is then free.
    pub fn rename(&mut self, name: &str) -> Result<(), Error> {
        check_key("a conversation's name", name)?;
        let old = self.record(self.conversation)?.clone();
        if old.owner.is_some() {
            return Err(Error::invalid("a subagent cannot have a name"));
        }
        if old.name.as_deref() == Some(name) {
            return Ok(());
        }
        match self.names.get(name) {
            Some(NameUse::Free) => {}
            Some(NameUse::Taken) => return Err(Error::NameTaken(name.into())),
            Some(NameUse::Unknown) | None => {
                self.missed_name = Some(name.into());
                return Err(Error::NotLoaded);
            }
        }
        let new = Arc::new(ConversationRecord { name: Some(name.into()), ..ConversationRecord::clone(&old) });
        if let Some(slot) = self.reader.records.conversations.get_mut(&new.id.number) {
            slot.record = new.clone();
        }
        self.commit.edits.push(Edit::Rename { old, new });
        Ok(())
    }

    pub(crate) fn insert_conversation(
        &mut self,
        id: ConversationId,
        name: Option<String>,
        owner: Option<Owner>,
        point: Option<&ForkPoint>,
    ) -> Result<(), Error> {
        name.as_deref().map_or(Ok(()), |name| check_key("a conversation's name", name))?;
        let fork = point.map(|point| point.fork);
        let record = ConversationRecord {
            id,
            name,
            created_at: self.now(),
            nonce: self.shared.random(),
            owner,
            fork,
            erased: false,
        };
        let slot = ConversationSlot::new(StoredConversation { record, newest: None, head: None }, self.version + 1);
        self.commit.edits.push(Edit::Conversation(slot.record.clone()));
        let records = &mut *self.reader.records;
        records.conversations.insert(id.number, slot);
        // Numbering on from the fork's entry keeps numbers growing along the whole line of entries.
        records.next_number = records.next_number.max(fork.map_or(0, |fork| fork.at.number + 1));

        for (kind, key, content) in point.into_iter().flat_map(|point| point.documents.iter().cloned()) {
            self.put_document(Address { scope: Scope::Conversation(id), kind, key }, Slot::default(), Some(content));
        }
        Ok(())
    }
}
