//! Reading the past: entries along a line of forks, and documents as of an entry.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::{try_join, try_join_all};

use super::{
    Engine,
    ancestry::{self, Segment},
};
use crate::{
    Address, ConversationId, Doc, Document, Entry, EntryId, Error, Fork, ForkPoint, ForkPolicy, Head,
    document::Slot,
    storage::{EntryQuery, Found, Key, Load, Order, Refresh},
};

const SEGMENTS_AT_ONCE: usize = 30;

/// Which of a conversation's entries to read, inherited ones included.
#[derive(Clone, Copy, Debug)]
pub struct EntryRange {
    from: u64,
    through: u64,
    heads_only: bool,
    /// The end that `limit` counts from.
    order: Order,
    limit: usize,
}

impl EntryRange {
    /// All of them.
    pub const ALL: Self =
        Self { from: 0, through: u64::MAX, heads_only: false, order: Order::OldestFirst, limit: usize::MAX };

    /// Starting at this entry.
    pub fn from(self, entry: EntryId) -> Self {
        Self { from: entry.number, ..self }
    }

    /// Starting after this entry, if one is given.
    pub fn after(self, entry: impl Into<Option<EntryId>>) -> Self {
        Self { from: entry.into().map_or(self.from, |entry| entry.number + 1), ..self }
    }

    /// Ending with this entry.
    pub fn through(self, entry: EntryId) -> Self {
        Self { through: entry.number, ..self }
    }

    /// Ending before this entry, if one is given.
    pub fn before(self, entry: impl Into<Option<EntryId>>) -> Self {
        Self { through: entry.into().map_or(self.through, |entry| entry.number.saturating_sub(1)), ..self }
    }

    /// Only those that carry a head.
    pub fn heads(self) -> Self {
        Self { heads_only: true, ..self }
    }

    /// At most the oldest `limit`.
    pub fn first(self, limit: usize) -> Self {
        Self { order: Order::OldestFirst, limit, ..self }
    }

    /// At most the newest `limit`.
    pub fn last(self, limit: usize) -> Self {
        Self { order: Order::NewestFirst, limit, ..self }
    }

    fn holds(&self, entry: &Entry) -> bool {
        (self.from..=self.through).contains(&entry.id.number) && (!self.heads_only || entry.head.is_some())
    }
}

impl Engine {
    /// A conversation's entries, oldest first.
    pub async fn entries(&self, conversation: ConversationId, range: EntryRange) -> Result<Vec<Arc<Entry>>, Error> {
        let tree = self.tree(conversation);
        // Only an erasure changes entries, and a step learns of one by its entry. So for a step, a cache that already
        // reaches the end of the range needs no check.
        let known = |resident: &crate::tree::Resident| {
            let newest = resident.records.conversations.get(&conversation.number).and_then(|slot| slot.newest);
            newest.is_some_and(|newest| newest.number >= range.through)
        };
        let mut access = self.access(conversation)?;
        if self.is_step() && tree.state.lock().resident.as_deref().is_some_and(known) {
            access = access.trusting_cache();
        }
        let tail = self.run(&tree, access, |tx| {
            let slot = tx.slot(conversation)?;
            let start = slot.recent.partition_point(|entry| entry.id.number < range.from);
            let recent: Vec<_> = slot.recent.range(start..).filter(|entry| range.holds(entry)).cloned().collect();
            Ok((recent, slot.recent_from, slot.record.fork))
        });
        let (mut recent, recent_from, fork) = tail.await?;
        if range.order == Order::NewestFirst && recent.len() >= range.limit {
            return Ok(recent.split_off(recent.len() - range.limit));
        }

        let own = recent_from.checked_sub(1).map(|through| (conversation, through));
        let mut inherited = fork.as_ref().map(ancestry::segment_of);
        let mut found = Vec::new();
        if range.order == Order::OldestFirst {
            let mut segments = self.ancestry(inherited, range.from).await?;
            segments.reverse();
            self.read_segments(segments.into_iter().chain(own), range, &mut found).await?;
            found.extend(recent.into_iter().take(range.limit - found.len()));
            return Ok(found);
        }

        found.extend(recent.into_iter().rev());
        self.read_segments(own, range, &mut found).await?;
        while let Some(segment) = inherited.filter(|(_, through)| *through >= range.from && found.len() < range.limit) {
            self.read_segments([segment], range, &mut found).await?;
            inherited = self.segment_before(segment.0).await?;
        }
        found.reverse();
        Ok(found)
    }

    /// The first of the entries that it has written itself, as they are stored. This loads no tree.
    pub async fn opening(&self, conversation: ConversationId, limit: usize) -> Result<Vec<Arc<Entry>>, Error> {
        let mut found = Vec::new();
        self.read_segments([(conversation, u64::MAX)], EntryRange::ALL.first(limit), &mut found).await?;
        Ok(found)
    }

    /// Adds their entries in the range to `found`, up to its limit.
    async fn read_segments(
        &self,
        segments: impl IntoIterator<Item = Segment>,
        range: EntryRange,
        found: &mut Vec<Arc<Entry>>,
    ) -> Result<(), Error> {
        let EntryRange { from, heads_only, order, .. } = range;
        let segments = segments.into_iter().map(|(conversation, through)| (conversation, through.min(range.through)));
        let segments = Vec::from_iter(segments.filter(|(_, through)| from <= *through));
        // Under a limit, each answer decides how much to ask for next.
        for segments in segments.chunks(if range.limit == usize::MAX { SEGMENTS_AT_ONCE } else { 1 }) {
            let limit = range.limit - found.len();
            if limit == 0 {
                break;
            }
            let read = segments.iter().map(|&(conversation, through)| {
                let query = EntryQuery { conversation, from, through, heads_only, order, limit };
                self.fetch(move |storage| storage.entries(query))
            });
            found.extend(try_join_all(Vec::from_iter(read)).await?.into_iter().flatten().map(Arc::new));
        }
        Ok(())
    }

    pub(super) async fn find(&self, conversation: ConversationId, keys: Vec<Key>) -> Result<Vec<Option<Found>>, Error> {
        let load = Load { tree: conversation.tree, refresh: Refresh::Never, keys };
        Ok(self.fetch(|storage| storage.load(load.clone())).await?.found)
    }

    /// An entry that the conversation can see.
    pub async fn entry(&self, conversation: ConversationId, id: EntryId) -> Result<Arc<Entry>, Error> {
        let entry = self.entries(conversation, EntryRange::ALL.from(id).through(id).last(1)).await?.pop();
        entry.filter(|entry| entry.id == id).ok_or_else(|| Error::NotFound(format!("entry {id} in this conversation")))
    }

    /// A conversation's document as it stood once the commit that wrote `at` had finished.
    pub async fn document_as_of<D: Document>(
        &self,
        conversation: ConversationId,
        doc: Doc<D>,
        at: EntryId,
    ) -> Result<Option<Arc<D>>, Error> {
        if !D::HISTORY {
            return Err(Error::invalid(format!("document {} keeps no history", D::KIND)));
        }
        self.gate(conversation).await?;
        let entry = self.entry(conversation, at).await?;
        let address = doc.address(entry.conversation, None)?;
        let content = self.slot_at(&address, entry.version).await?.content;
        content.map(|content| content.typed(&address)).transpose()
    }

    async fn slot_at(&self, address: &Address, version: u64) -> Result<Slot, Error> {
        Slot::from_revisions(address, self.base_and_patches(address, version).await?)
    }

    /// Gathers what a fork of `parent` at the entry `at` starts with. It reads only stored state.
    pub async fn fork_point(&self, parent: ConversationId, at: EntryId) -> Result<ForkPoint, Error> {
        self.fork_point_near(parent, &*self.entry(parent, at).await?, at).await
    }

    /// Likewise for a fork that inherits no entry, not even `first`. The commit that creates it must give it one.
    pub async fn fork_point_before(&self, parent: ConversationId, first: EntryId) -> Result<ForkPoint, Error> {
        let at = EntryId { number: first.number.saturating_sub(1), ..first };
        self.fork_point_near(parent, &*self.entry(parent, first).await?, at).await
    }

    /// Its documents are as of `entry`.
    async fn fork_point_near(&self, parent: ConversationId, entry: &Entry, at: EntryId) -> Result<ForkPoint, Error> {
        // Reading the entry has just checked the tree against storage.
        let flushed = self.access(parent)?.gated().trusting_cache();
        let head = match self.run(&self.tree(parent), flushed, |tx| tx.head()).await? {
            Some(newest) if newest.entry.number > at.number => {
                let older = self.entries(parent, EntryRange::ALL.through(at).heads().last(1)).await?.pop();
                older.and_then(|entry| Head::of(&entry))
            }
            newest => newest,
        };
        let fork = Fork { parent, at, source: entry.conversation, head };

        let mut documents = BTreeMap::new();
        let mut keep = |address: Address, slot: Slot, policy| {
            let content = slot.content.filter(|content| content.shape.fork == policy);
            documents.extend(content.map(|content| ((address.kind, address.key), content)));
        };
        let addresses = self.fetch(|storage| storage.addresses(parent)).await?;
        let current = self.find(parent, addresses.iter().cloned().map(Key::Document).collect());
        let (current, mut source) =
            try_join(current, self.find(fork.source, vec![Key::Conversation(fork.source)])).await?;
        // An erased conversation has no past documents. Defaults in their place could drop a guard.
        let has_no_past = matches!(source.pop().flatten(), Some(Found::Conversation(stored)) if stored.record.erased);
        let mut as_of = Vec::new();
        for (address, found) in addresses.into_iter().zip(current) {
            let Some(Found::Document(revisions)) = found else { continue };
            let has_history = revisions.iter().any(|revision| revision.shape.history);
            let slot = Slot::from_revisions(&address, revisions)?;
            let is_unchanged = fork.source == parent && slot.revision <= entry.version;
            as_of.extend((has_history && !is_unchanged).then(|| address.clone()));
            if has_no_past || is_unchanged {
                keep(address.clone(), slot.clone(), ForkPolicy::AsOf);
            }
            keep(address, slot, ForkPolicy::Current);
        }
        if fork.source != parent {
            as_of = self.fetch(|storage| storage.addresses(fork.source)).await?;
        }
        for address in as_of {
            let slot = self.slot_at(&address, entry.version).await?;
            keep(address, slot, ForkPolicy::AsOf);
        }
        Ok(ForkPoint {
            fork,
            documents: documents.into_iter().map(|((kind, key), value)| (kind, key, value)).collect(),
        })
    }
}
