//! Removing what is old, and that nothing needs any more.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use abide_agent::ledger;
use abide_core::{
    EntryRange, Error, Reader, Timestamp, TreeId, Tx,
    storage::{Erasure, Page},
};
use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    age::{ClockLog, Cutoff},
    commits::rewrite,
    forks::{self, Forks},
    lineage::Lineage,
    records::{self, OwnEntries, PAGE},
};
use crate::handles::{Conversation, Harness};

/// How many trees are pruned together.
const AT_ONCE: usize = 128;

/// What retention removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pruned {
    /// Top-level conversations that went whole.
    pub conversations: usize,
    /// Entries, finished tasks and settled submissions of those that stay.
    pub records: usize,
}

/// Retention that nobody watches. Unlike [`Harness::prune`], it believes a clock that has leapt only a day later.
pub struct Retention {
    harness: Harness,
    keep: Duration,
    pruned_at: Option<Timestamp>,
}

impl Retention {
    const LONGEST_PAUSE: Duration = Duration::from_hours(24);

    /// Retention of what is younger than `keep`.
    pub fn new(harness: &Harness, keep: Duration) -> Self {
        Self { harness: harness.clone(), keep, pruned_at: None }
    }

    /// Looks at the clock, and prunes if that is due: the first time, and then daily, or more often for a short period.
    /// Call it a few times a minute, so that no jump of the clock goes unseen.
    pub async fn enforce(&mut self) -> Result<Pruned, Error> {
        self.harness.check_erasable()?;
        let log = ClockLog::look(&self.harness).await?;
        let pause = (self.keep / 4).min(Self::LONGEST_PAUSE);
        if self.pruned_at.is_some_and(|at| log.believed.since(at).max(at.since(log.believed)) < pause) {
            return Ok(Pruned::default());
        }
        self.pruned_at = Some(log.believed);
        self.harness.prune_past(&log.cutoff(self.keep)).await
    }
}

impl Harness {
    /// Removes what is older than `keep`, and scrubs the store's files if anything went.
    ///
    /// A conversation goes whole once it has been silent that long, unless it has a live task or a fork. From the
    /// others go finished tasks, settled submissions with their request ids, and the entries that neither their
    /// context nor a fork's still holds. A conversation without entries is an application's place for documents, and
    /// stays.
    pub async fn prune(&self, keep: Duration) -> Result<Pruned, Error> {
        self.check_erasable()?;
        self.prune_past(&ClockLog::trusting(self).await?.cutoff(keep)).await
    }

    async fn prune_past(&self, cutoff: &Cutoff) -> Result<Pruned, Error> {
        let mut pruning =
            Pruning { harness: self, cutoff, lineage: Lineage::read(self).await?, gone: BTreeSet::new(), records: 0 };

        // Forks are newer than their parents, and must go first for those to be free to go.
        let mut trees = Vec::new();
        let mut page = Page { after: None, limit: PAGE };
        while let records = self.conversations(page).await?
            && let Some(last) = records.last()
        {
            page.after = Some(last.id);
            let old = records.iter().filter(|record| record.owner.is_none() && cutoff.is_past(record.created_at));
            trees.extend(old.map(|record| record.id.tree));
        }
        while let Some(first) = trees.pop() {
            let mut batch = vec![first];
            while batch.len() < AT_ONCE
                && let Some(tree) = trees.pop_if(|tree| !pruning.is_forked(*tree))
            {
                batch.push(tree);
            }
            pruning.batch(batch).await?;
        }
        let lineage = Lineage::read(self).await?;
        for source in lineage.erased_sources() {
            match forks::release(self, &lineage, source, Some(cutoff)).await {
                // One of its forks has just been erased.
                Err(Error::NotFound(_)) => {}
                released => pruning.records += released?,
            }
        }
        let pruned = Pruned { conversations: pruning.gone.len(), records: pruning.records };
        if pruned != Pruned::default() {
            self.scrub().await?;
        }
        Ok(pruned)
    }
}

struct Pruning<'a> {
    harness: &'a Harness,
    cutoff: &'a Cutoff,
    lineage: Lineage,
    gone: BTreeSet<TreeId>,
    records: usize,
}

/// What a tree's unfinished work may still need.
struct Live {
    version: u64,
    /// Its tasks' records as JSON, in which any id that they hold appears.
    records: String,
    is_idle: bool,
}

impl Live {
    fn read(reader: &Reader<'_>) -> Result<Self, Error> {
        let tasks: Vec<_> = reader.live_tasks_of_tree().collect();
        Ok(Self { version: reader.version(), records: serde_json::to_string(&tasks)?, is_idle: tasks.is_empty() })
    }

    fn holds(&self, id: impl std::fmt::Display) -> bool {
        self.records.contains(&format!("\"{id}\""))
    }
}

/// What became of a tree that was looked at.
enum Verdict {
    /// So many of its records went.
    Thinned(usize),
    /// It is to go whole, if it still has this version.
    Spent { version: u64 },
}

/// Does `work` on all trees at once, so that they share their flushes.
async fn for_each<T, F: Future<Output = Result<T, Error>>>(
    trees: impl IntoIterator<Item = TreeId>,
    work: impl Fn(TreeId) -> F,
) -> Result<BTreeMap<TreeId, T>, Error> {
    let trees = Vec::from_iter(trees);
    let mut done = BTreeMap::new();
    for (tree, result) in trees.iter().zip(join_all(trees.iter().copied().map(work)).await) {
        match result {
            Ok(value) => drop(done.insert(*tree, value)),
            // It has just come to life again, or another process got there first.
            Err(Error::Busy | Error::HeldElsewhere(_) | Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

impl Pruning<'_> {
    fn is_forked(&self, tree: TreeId) -> bool {
        self.lineage.sources_in(tree).next().is_some()
    }

    /// None of these trees is a fork of another.
    async fn batch(&mut self, trees: Vec<TreeId>) -> Result<(), Error> {
        let harness = self.harness;
        let root = |tree: TreeId| harness.conversation_by_id(tree.root());
        // Pruning a large store takes long, and a fork leaves no mark in its parent.
        self.lineage.catch_up(harness).await?;
        let mut spent = BTreeMap::new();
        for (tree, verdict) in for_each(trees, |tree| self.judge(tree)).await? {
            match verdict {
                Verdict::Thinned(records) => self.records += records,
                Verdict::Spent { version } => drop(spent.insert(tree, version)),
            }
        }
        let lineage = &self.lineage;
        let settle = |tree| async move { root(tree).settle_affairs(lineage, Forks::Keep).await };
        let mut ready = BTreeSet::from_iter(for_each(spent.keys().copied(), settle).await?.into_keys());
        ledger::keep_spending(harness.engine(), &ready).await?;

        self.lineage.catch_up(harness).await?;
        ready.retain(|tree| self.lineage.heirs_of_tree(*tree).iter().all(|heir| self.gone.contains(&heir.tree)));
        let spent = &spent;
        let erase = |tree| async move {
            let whole = || Erasure { whole: true, ..Erasure::default() };
            let commit =
                |tx: &mut Tx<'_>| if tx.version() == spent[&tree] { tx.erase(whole()) } else { Err(Error::Busy) };
            root(tree).try_commit(commit).await?;
            harness.remove_directory(tree).await;
            Ok(())
        };
        self.gone.extend(for_each(ready, erase).await?.into_keys());
        Ok(())
    }

    /// A version that was cut at an entry that its original only inherits is no heir, but needs the name and the files.
    async fn is_needed_by_version(&self, root: &Conversation) -> Result<bool, Error> {
        let is_fork = self.lineage.ancestors(root.id().tree).next().is_some();
        Ok(is_fork && root.latest_version().await?.is_some())
    }

    /// Without its latest version, a conversation that stays would go on from what was taken back.
    async fn would_bring_back(&self, root: &Conversation) -> Result<bool, Error> {
        let is_fork = self.lineage.ancestors(root.id().tree).next().is_some();
        let Some(original) = (if is_fork { root.stands_for().await? } else { None }) else { return Ok(false) };
        let heirs = self.lineage.heirs_of_tree(original.id().tree);
        for other in heirs.into_iter().chain(original.all_versions().await?).filter(|id| !self.gone.contains(&id.tree))
        {
            let other = self.harness.conversation_by_id(other);
            let last = other.entries(EntryRange::ALL.last(1)).await?.pop();
            let goes_too = other.original().await?.id() == original.id()
                && last.is_none_or(|entry| self.cutoff.is_past(entry.at))
                && other.read(Live::read).await?.is_idle;
            if !goes_too {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn judge(&self, tree: TreeId) -> Result<Verdict, Error> {
        let engine = self.harness.engine();
        let root = self.harness.conversation_by_id(tree.root());
        let live = root.read(Live::read).await?;
        let mut has_entries = false;
        let mut all_silent = true;
        let mut has_heirs = false;
        let mut needed = Vec::new();
        for record in records::conversations(engine, tree).await? {
            let conversation = self.harness.conversation_by_id(record.id);
            let last = conversation.entries(EntryRange::ALL.last(1)).await?.pop();
            let is_silent = last.as_ref().is_none_or(|entry| self.cutoff.is_past(entry.at));
            // Until the context that started it has dropped that call, its parent can give a subagent more to do.
            let is_spent = match &record.owner {
                Some(owner) if is_silent && !live.holds(record.id) => {
                    let parent = needed.iter().find(|(id, _)| *id == owner.conversation);
                    parent.is_none_or(|&(_, from)| from > record.id.number)
                }
                _ => false,
            };
            let mut from = if is_spent { u64::MAX } else { context_start(&conversation).await? };
            for heir in self.lineage.heirs(record.id).iter().filter(|heir| !self.gone.contains(&heir.id.tree)) {
                has_heirs |= heir.id.tree != tree;
                from = from.min(context_start(&self.harness.conversation_by_id(heir.id)).await?);
            }
            has_entries |= last.is_some();
            all_silent &= is_silent;
            needed.push((record.id, from));
        }

        let is_spent = has_entries && all_silent && live.is_idle && !has_heirs;
        if is_spent && !self.is_needed_by_version(&root).await? && !self.would_bring_back(&root).await? {
            return Ok(Verdict::Spent { version: live.version });
        }

        let mut erasure = Erasure::default();
        for (conversation, from) in needed {
            let mut entries = OwnEntries::of(conversation, 0);
            while let Some(entry) = entries.next(engine).await?
                && entry.id.number < from
                && self.cutoff.is_past(entry.at)
                && !live.holds(entry.id)
            {
                erasure.blobs.extend(records::blobs(&entry));
                erasure.entries.insert(entry.id.number, (conversation, None));
            }
        }
        records::finished_tasks(engine, tree, |task| {
            let is_old = task.trail.last().is_some_and(|phase| self.cutoff.is_past(phase.at));
            let is_needed = live.holds(task.id) || task.owner.is_some_and(|owner| live.holds(owner));
            erasure.tasks.extend((is_old && !is_needed).then_some((task.id.number, None)));
            Ok(())
        })
        .await?;
        records::submissions(engine, tree, |submission| {
            if submission.state.is_settled() && self.cutoff.is_past(submission.at) && !live.holds(submission.id) {
                erasure.blobs.extend(records::withdrawn_images(&submission)?);
                erasure.submissions.insert(submission.id.number, None);
            }
            Ok(())
        })
        .await?;
        records::spare_shown_blobs(engine, tree, &mut erasure).await?;
        let records = erasure.entries.len() + erasure.tasks.len() + erasure.submissions.len();
        rewrite(self.harness, tree, erasure, None).await.map(|()| Verdict::Thinned(records))
    }
}

/// The number of the oldest entry that a conversation's context holds.
pub(super) async fn context_start(conversation: &Conversation) -> Result<u64, Error> {
    conversation.read(|reader| Ok(reader.head()?.map_or(0, |head| head.start.number))).await
}
