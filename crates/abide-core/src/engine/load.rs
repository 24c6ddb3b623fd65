//! Bringing a tree, and the records that a body missed, into memory.

use std::{collections::BTreeMap, sync::Arc};

use super::{Shared, access::Cache};
use crate::{
    Address, ConversationId, Error, Scope, TreeId,
    document::Slot,
    storage::{Found, Holder, Key, Load, Loaded, Refresh, StorageError},
    tree::{ConversationSlot, Conversations, Patience, Records, Resident, Tree, TreeState},
    tx::NameUse,
};

/// What one access has asked storage for, and what it holds in the tree meanwhile.
pub(super) struct Lookups<'a> {
    tree: &'a Tree,
    conversation: ConversationId,
    /// Everything that the body has missed. All of it is asked for at each load, so that it is of one moment.
    wanted: Vec<Key>,
    pub(super) absent: Vec<Key>,
    pub(super) store_documents: BTreeMap<Address, Slot>,
    pub(super) names: BTreeMap<String, NameUse>,
    /// The loading of the tree that the findings belong to.
    epoch: u64,
    fresh: bool,
    /// The version of a write that was releasing the tree when the access began.
    pub(super) released_at: Option<u64>,
    pinned: bool,
    reserved: bool,
}

impl<'a> Lookups<'a> {
    pub(super) fn new(tree: &'a Tree, conversation: ConversationId, cache: Cache) -> Self {
        let released_at = match cache {
            Cache::Trust => None,
            Cache::Check => tree.state.lock().resident.as_deref().and_then(Resident::release_under_way),
        };
        Self {
            tree,
            conversation,
            wanted: Vec::new(),
            absent: Vec::new(),
            store_documents: BTreeMap::new(),
            names: BTreeMap::new(),
            epoch: 0,
            fresh: cache == Cache::Trust,
            released_at,
            pinned: false,
            reserved: false,
        }
    }

    pub(super) fn is_fresh(&self) -> bool {
        self.fresh
    }

    pub(super) fn want(&mut self, keys: impl IntoIterator<Item = Key>) {
        self.wanted.extend(keys);
        self.wanted.sort();
        self.wanted.dedup();
    }

    pub(super) fn follow(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.forget_findings();
        }
    }

    pub(super) fn forget_findings(&mut self) {
        self.absent.clear();
        self.store_documents.clear();
    }

    pub(super) fn has_reserved(&self) -> bool {
        self.reserved
    }

    pub(super) fn reserve(&mut self, state: &mut TreeState) {
        self.reserved = true;
        state.reserved = true;
    }

    /// Lets go of the pin and the reservation. The tree's lock must not be held.
    pub(super) fn release(&mut self) {
        if std::mem::take(&mut self.pinned) {
            let mut state = self.tree.state.lock();
            state.pins -= 1;
            state.trim();
        }
        if std::mem::take(&mut self.reserved) {
            self.tree.state.lock().reserved = false;
            self.tree.changed.fire();
        }
    }
}

impl Drop for Lookups<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

impl Shared {
    /// Checks the tree against storage unless this process is sure of it, and fetches what `lookups` wants.
    pub(super) async fn load(
        self: &Arc<Self>,
        tree: &Arc<Tree>,
        lookups: &mut Lookups<'_>,
        patience: Patience,
    ) -> Result<(), Error> {
        let (epoch, refresh) = {
            let mut state = tree.state.lock();
            // Trimming now could let an older stored copy of a record take the place of a newer one.
            state.pins += usize::from(!std::mem::replace(&mut lookups.pinned, true));
            let refresh = match state.resident.as_deref() {
                Some(resident) if resident.is_authoritative() => Refresh::Never,
                resident => Refresh::Unless(resident.map_or(0, |resident| resident.line.version)),
            };
            if state.resident.as_ref().is_none_or(|resident| resident.holder == Holder::Other) {
                lookups.want([tree.id.root(), lookups.conversation].map(Key::Conversation));
            }
            (state.epoch, refresh)
        };
        for (name, state) in &mut lookups.names {
            let owner = self.fetch(patience, || self.storage.named(name.clone())).await?;
            *state = if owner.is_some() { NameUse::Taken } else { NameUse::Free };
        }
        let load = Load { tree: tree.id, refresh, keys: lookups.wanted.clone() };
        let loaded = self.fetch(patience, || self.storage.load(load.clone())).await?;

        let old = {
            let mut state = tree.state.lock();
            self.check_open()?;
            if state.epoch != epoch {
                return Ok(());
            }
            let old = install(tree.id, &mut state, lookups, loaded);
            self.residents.weigh(&mut state);
            if state.epoch != epoch {
                tree.wake_all();
            }
            // The old memory's timers go with it, and the caller may be a reader, which sets none.
            if state.driven && matches!(old, Ok(Some(_))) {
                self.poke_soon(tree.clone());
            }
            old?
        };
        drop(old);
        self.residents.sweep();
        Ok(())
    }
}

/// Puts what was loaded into the tree. Returns the memory that it replaced.
fn install(
    tree: TreeId,
    state: &mut TreeState,
    lookups: &mut Lookups<'_>,
    loaded: Loaded,
) -> Result<Option<Box<Resident>>, Error> {
    let Loaded { row, working_set, found } = loaded;
    let (version, holder) = row.map_or((0, Holder::Nobody), |row| (row.version, row.holder));
    let mut old = None;
    match state.resident.as_deref_mut() {
        Some(resident) if resident.is_authoritative() || resident.line.version > version => {}
        Some(resident) if resident.line.version == version => resident.holder = holder,
        // The tree was this process's own when it asked, and another has written since.
        _ if row.is_some() && working_set.is_none() => return Ok(None),
        _ => {
            let records = match row.zip(working_set) {
                None => Ok(Records::empty()),
                Some((row, working_set)) => Records::restore(row.next_number, working_set, conversations(&found)),
            };
            match records {
                Ok(records) => old = state.replace_resident(Some(Resident::new(records, version, holder))),
                Err(missing) if missing.iter().any(|id| lookups.wanted.contains(&Key::Conversation(*id))) => {
                    let message = format!("the store is damaged: a conversation below {} is missing", tree.root());
                    return Err(StorageError::Unusable(message).into());
                }
                Err(missing) => {
                    lookups.want(missing.into_iter().map(Key::Conversation));
                    return Ok(None);
                }
            }
        }
    }

    lookups.follow(state.epoch);
    lookups.forget_findings();
    lookups.fresh = true;
    let Some(records) = state.resident.as_deref_mut().map(|resident| &mut resident.records) else { return Ok(old) };
    // What is in memory is at least as new as what was loaded, so it stays.
    for (key, found) in lookups.wanted.iter().zip(found) {
        match (key, found) {
            (Key::Document(address), found) => {
                let revisions = if let Some(Found::Document(revisions)) = found { revisions } else { Vec::new() };
                let documents = match address.scope {
                    Scope::Store => &mut lookups.store_documents,
                    _ => &mut records.documents,
                };
                if !documents.contains_key(address) {
                    documents.insert(address.clone(), Slot::from_revisions(address, revisions)?);
                }
            }
            (_, Some(Found::Conversation(stored))) => {
                records
                    .conversations
                    .entry(stored.record.id.number)
                    .or_insert_with(|| ConversationSlot::new(stored, 0));
            }
            (_, Some(Found::Task(task))) if task.state.is_terminal() => {
                if records.tasks.get(task.id.number).is_none() {
                    records.finished.push_back((0, task.id.number));
                    records.tasks.remember(task);
                }
            }
            (_, Some(Found::Submission(submission))) if submission.state.is_settled() => {
                match records.submissions.get(submission.id.number) {
                    None => {
                        records.finished.push_back((0, submission.id.number));
                        records.submissions.put(submission.id.number, Some(Arc::new(submission)));
                    }
                    Some(own)
                        if (own.conversation, &own.request_id) == (submission.conversation, &submission.request_id) => {
                    }
                    // Another process used the number first, so our write will be refused and the body will run again.
                    Some(_) => lookups.absent.push(key.clone()),
                }
            }
            _ => lookups.absent.push(key.clone()),
        }
    }
    Ok(old)
}

fn conversations(found: &[Option<Found>]) -> Conversations {
    let stored = found.iter().filter_map(|found| match found {
        Some(Found::Conversation(stored)) => Some(stored),
        _ => None,
    });
    stored.map(|stored| (stored.record.id.number, ConversationSlot::new(stored.clone(), 0))).collect()
}
