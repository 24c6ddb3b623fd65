//! Finding and erasing all that was made from an erased entry, in its tree and in forks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use abide_core::{ConversationId, EntryId, Error, Json, Outcome, SubmissionState, TaskState, TreeId, storage::Erasure};

use super::{
    Erased, Erasing,
    commits::{announce, rewrite},
    lineage::Lineage,
    records::{self, OwnEntries},
    tombstone::{self, Quotations},
};
use crate::{Entry, Harness, kind};

pub(super) enum Target {
    Entry {
        entry: Box<Entry>,
        text: Quotations,
        text_and_arguments: Quotations,
    },
    /// What forks inherit from a tree. The tree's own records are not the sweep's to change.
    Tree(TreeId),
}

impl Target {
    pub(super) fn entry(entry: Entry) -> Self {
        let (text, text_and_arguments) = (Quotations::of_text(&entry), Quotations::of_text_and_arguments(&entry));
        Self::Entry { entry: entry.into(), text, text_and_arguments }
    }

    /// How it is named in the record of its erasure.
    fn name(&self) -> String {
        match self {
            Self::Entry { entry, .. } => entry.id.to_string(),
            Self::Tree(tree) => tree.root().to_string(),
        }
    }

    fn is_named_in(&self, text: &str) -> bool {
        match self {
            Self::Entry { entry, .. } => {
                let id = entry.id.to_string();
                text.split(&id).skip(1).any(|rest| !rest.starts_with(|next: char| next.is_ascii_digit()))
            }
            Self::Tree(tree) => text.contains(EntryId { tree: *tree, number: 0 }.to_string().trim_end_matches('0')),
        }
    }
}

/// From where on a conversation's summaries cover erased content.
#[derive(Clone, Copy)]
struct Taint {
    /// Summaries that keep only entries after this number cover it.
    after: u64,
    /// The entry that brought it in.
    since: u64,
}

pub(super) struct Sweep<'a> {
    harness: &'a Harness,
    target: Target,
    by: &'a str,
    changed: BTreeSet<EntryId>,
    taints: BTreeMap<ConversationId, Taint>,
    /// For each conversation, the last entry that has been looked at, and what was known there.
    places: BTreeMap<ConversationId, Place>,
    announced: BTreeSet<ConversationId>,
}

#[derive(Clone, Default)]
struct Place {
    number: u64,
    /// Whether a reset, or the record of this erasure, has been passed. Later summaries know nothing of the target.
    is_clean: bool,
    /// Whether the latest reply was the target.
    follows_target: bool,
    /// The calls of the latest reply that name the target, as those that read it from history do.
    readers: Vec<String>,
}

impl<'a> Sweep<'a> {
    pub(super) fn new(harness: &'a Harness, target: Target, by: &'a str) -> Self {
        let (changed, taints, places, announced) = Default::default();
        Self { harness, target, by, changed, taints, places, announced }
    }

    /// The first round stops all that could make new copies, and the second finds those made in the meantime.
    pub(super) async fn run(mut self) -> Result<Erased, Error> {
        self.round().await?;
        self.round().await?;
        Ok(Erased { entries: self.changed.len() })
    }

    async fn round(&mut self) -> Result<(), Error> {
        let (engine, lineage) = (self.harness.engine(), Lineage::read(self.harness).await?);
        let mut trees = VecDeque::new();
        match &self.target {
            Target::Entry { entry, .. } => trees.push_back(entry.id.tree),
            &Target::Tree(tree) => {
                for source in records::conversations(engine, tree).await? {
                    trees.extend(self.pass_on(&lineage, source.id, Taint { after: 0, since: 0 }));
                }
            }
        }
        let (mut erasures, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(tree) = trees.pop_front() {
            if !seen.insert(tree) {
                continue;
            }
            let mut erasure = Erasure::default();
            for conversation in records::conversations(engine, tree).await?.iter().filter(|record| !record.erased) {
                self.look_through(conversation.id, &mut erasure).await?;
                if let Some(&taint) = self.taints.get(&conversation.id) {
                    trees.extend(self.pass_on(&lineage, conversation.id, taint));
                }
            }
            self.look_through_records(tree, &mut erasure).await?;
            records::spare_shown_blobs(engine, tree, &mut erasure).await?;
            erasures.push((tree, erasure));
        }

        // The target goes last, since a second attempt needs its text to find the copies.
        let mut stale: BTreeSet<_> = self.taints.keys().filter(|id| !self.announced.contains(id)).copied().collect();
        for (tree, erasure) in erasures.into_iter().rev() {
            for (conversation, _) in erasure.entries.values() {
                stale.insert(*conversation);
                stale.extend(
                    lineage.heirs(*conversation).iter().map(|heir| heir.id).filter(|id| self.taints.contains_key(id)),
                );
            }
            if !erasure.entries.is_empty() {
                let entries = erasure.entries.keys().map(|&number| EntryId { tree, number });
                self.harness.before_erasure(tree, Erasing::Entries(entries.collect())).await?;
            }
            rewrite(self.harness, tree, erasure).await?;
        }
        let quotations = if let Target::Entry { text_and_arguments, .. } = &self.target {
            text_and_arguments
        } else {
            &Quotations::default()
        };
        for id in stale {
            announce(&self.harness.conversation_by_id(id), &self.target.name(), self.by, quotations).await?;
            self.announced.insert(id);
        }
        Ok(())
    }

    /// Taints the forks that inherit what tainted `source`, and gives their trees.
    fn pass_on(&mut self, lineage: &Lineage, source: ConversationId, taint: Taint) -> Vec<TreeId> {
        let mut heirs = lineage.heirs(source);
        heirs.retain(|heir| {
            heir.through >= taint.since && !matches!(self.target, Target::Tree(tree) if tree == heir.id.tree)
        });
        heirs.iter().for_each(|heir| self.taint(heir.id, taint));
        heirs.iter().map(|heir| heir.id.tree).collect()
    }

    fn taint(&mut self, conversation: ConversationId, new: Taint) {
        let taint = self.taints.entry(conversation).or_insert(new);
        *taint = Taint { after: taint.after.min(new.after), since: taint.since.min(new.since) };
    }

    /// The number from which on copies can be. A reply that was cut short by a crash comes before the whole one.
    fn start(&self) -> u64 {
        let Target::Entry { entry, .. } = &self.target else { return 0 };
        entry.task.filter(|_| entry.reply().is_some()).map_or(entry.id.number, |task| task.number)
    }

    async fn look_through(&mut self, conversation: ConversationId, erasure: &mut Erasure) -> Result<(), Error> {
        let mut place = self.places.remove(&conversation).unwrap_or_default();
        let mut entries = OwnEntries::of(conversation, self.start().max(place.number + 1));
        while let Some(entry) = entries.next(self.harness.engine()).await? {
            let new = self.judge(&entry, &mut place);
            place.number = entry.id.number;
            let is_target = matches!(&self.target, Target::Entry { entry: target, .. } if target.id == entry.id);
            if new != entry || is_target {
                // What stands at a head is folded into the next summary, wherever that one cuts.
                let after = if entry.head.is_some() { 0 } else { entry.id.number };
                self.taint(conversation, Taint { after, since: entry.id.number });
                place.is_clean = false;
            }
            if new != entry {
                self.changed.insert(entry.id);
                erasure.blobs.extend(records::images(&entry));
                entries.replace(new, erasure)?;
            }
        }
        self.places.insert(conversation, place);
        Ok(())
    }

    /// What an entry must become.
    fn judge(&self, entry: &Entry, place: &mut Place) -> Entry {
        let target = if let Target::Entry { entry, .. } = &self.target { Some(&**entry) } else { None };
        let is_target = target.is_some_and(|target| target.id == entry.id);
        if let Some(reply) = entry.reply() {
            let readers = reply.calls().filter(|call| self.target.is_named_in(&call.arguments));
            (place.follows_target, place.readers) = (is_target, readers.map(|call| call.id.clone()).collect());
        }
        let is_reset = entry.head == Some(entry.id);
        place.is_clean |= is_reset || (entry.kind == kind::ERASURE && entry.data["of"] == self.target.name());

        let taint = self.taints.get(&entry.conversation).filter(|_| !place.is_clean && !entry.messages.is_empty());
        let is_summary = entry.head.zip(taint).is_some_and(|(start, taint)| start.number > taint.after);
        let is_partial = entry.reply().is_some_and(|reply| !reply.is_sent())
            && target
                .is_some_and(|target| target.reply().is_some() && target.task.is_some() && target.task == entry.task);
        let is_excerpt = entry
            .result()
            .is_some_and(|result| place.readers.contains(&result.call) || self.target.is_named_in(&result.text()));
        let is_approval = entry.kind == kind::APPROVAL && place.follows_target;
        if is_target || is_summary || is_partial || is_excerpt || is_approval {
            return tombstone::of(entry);
        }

        let mut new = entry.clone();
        for edit in &mut new.edits {
            if self.changed.contains(&edit.target)
                || matches!(self.target, Target::Tree(tree) if tree == edit.target.tree)
            {
                edit.messages.iter_mut().for_each(tombstone::blank);
            }
        }
        if let Target::Entry { entry: target, text, text_and_arguments } = &self.target {
            let is_subagent = entry.conversation != target.conversation && entry.id.tree == target.id.tree;
            // Arguments are copied into a subagent's task and a handoff's note. Elsewhere the same path or command is
            // a coincidence, as is a speaker's saying the same again.
            let is_repeat = !is_subagent && entry.kind == target.kind && entry.result().is_none();
            if is_reset || (is_subagent && entry.kind == kind::USER) {
                text_and_arguments.remove_from_entry(&mut new);
            } else if !is_repeat && entry.id.number > target.id.number {
                text.remove_from_entry(&mut new);
            }
        }
        new
    }

    /// Finished tasks and submissions hold copies in their outputs and in the words of failures.
    async fn look_through_records(&self, tree: TreeId, erasure: &mut Erasure) -> Result<(), Error> {
        let Target::Entry { text_and_arguments: quotations, .. } = &self.target else { return Ok(()) };
        let engine = self.harness.engine();
        records::finished_tasks(engine, tree, 0, |mut task| {
            let mut changed = false;
            match &mut task.state {
                TaskState::Terminal(Outcome::Completed(output)) => {
                    let mut value = output.parse().unwrap_or_default();
                    if quotations.remove_from_value(&mut value) {
                        (*output, changed) = (Json::new(&value)?, true);
                    }
                }
                TaskState::Terminal(Outcome::Failed(failure) | Outcome::Faulted(failure)) => {
                    changed = quotations.remove_from_text(&mut failure.message);
                }
                _ => {}
            }
            if quotations.remove_from_value(&mut serde_json::to_value(&task.wake)?) {
                (task.wake, changed) = (None, true);
            }
            erasure.tasks.extend(changed.then_some((task.id.number, Some(task))));
            Ok(())
        })
        .await?;
        records::settled_submissions(engine, tree, |mut submission| {
            if let SubmissionState::Unanswered { reason, .. } = &mut submission.state
                && quotations.remove_from_text(&mut reason.message)
            {
                erasure.submissions.insert(submission.id.number, Some(submission));
            }
        })
        .await
    }
}
