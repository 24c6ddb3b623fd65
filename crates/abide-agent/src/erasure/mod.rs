//! Erasing an entry or a conversation, with the copies that the harness made of it.
//!
//! History is read outside any commit. Each tree that is affected then changes in commits of its own, made by whichever
//! process runs it. Making the trees reload instead would turn their running calls into unknown effects.

mod commits;
mod copies;
mod lineage;
mod records;
mod retention;
mod sweep;
mod tombstone;
mod unfinished;

use abide_core::{EntryId, Error, TreeId, storage::Erasure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::commits::{Announce, Halt, Rewrite};
pub use self::retention::Pruned;
use self::{
    commits::rewrite,
    lineage::Lineage,
    records::OwnEntries,
    sweep::{Sweep, Target},
    unfinished::Unfinished,
};
use crate::{Conversation, Entry, Harness, extension::contain};

/// What an erasure changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    /// How many entries lost content: those asked for, summaries that covered them, and copies.
    pub entries: usize,
}

/// What is about to be erased from a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Erasing {
    /// Content of these entries.
    Entries(Vec<EntryId>),
    /// Everything, once its tasks have been aborted and none has taken their place.
    Everything,
}

/// How often a part of an erasure is tried, while new work or another erasure gets in its way.
const MOST_ATTEMPTS: usize = 20;

impl Harness {
    async fn before_erasure(&self, tree: TreeId, erasing: Erasing) -> Result<(), Error> {
        for hook in &self.agent.erasure_hooks {
            contain(self.engine(), hook(erasing.clone(), self.conversation_by_id(tree.root())))
                .await?
                .map_err(Error::Application)?;
        }
        Ok(())
    }

    /// Fails, before anything is aborted, on a store that cannot erase.
    fn check_erasable(&self) -> Result<(), Error> {
        self.engine().storage().cannot_erase().map_or(Ok(()), |why| Err(Error::invalid(why)))
    }

    async fn remove_directory(&self, tree: TreeId) {
        if let Some(environments) = &self.agent.environments
            && let Err(error) = environments.forget(tree).await
        {
            self.engine().report(Some(tree.root()), "removing its directory", error);
        }
    }
}

impl Conversation {
    /// Erases the content of an entry that it can see, for all of its forks too, and scrubs the store's files. A
    /// tombstone keeps the entry's id, kind and calls. Runs go on, unless they are making calls that hold it.
    ///
    /// If this is interrupted, call it again.
    pub async fn erase_entry(&self, id: EntryId, by: &str) -> Result<Erased, Error> {
        let harness = self.harness();
        harness.check_erasable()?;
        let entry = self.entry(id).await?;
        let erased = Sweep::new(harness, Target::entry(entry), by).run().await?;
        self.engine().scrub().await?;
        Ok(erased)
    }

    /// Aborts all of its work, and erases it with its subagents, tasks, submissions and documents. Its name is free
    /// again. Its forks go on, with tombstones for what they inherited from it. The store's files are scrubbed.
    ///
    /// If this is interrupted, call it again, or [`Harness::finish_erasures`] once the conversation is gone.
    pub async fn erase(&self, by: &str) -> Result<Erased, Error> {
        let harness = self.harness();
        harness.check_erasable()?;
        if self.record().await?.owner.is_some() {
            let root = self.id().tree.root();
            return Err(Error::invalid(format!("a subagent is erased entry by entry, or with {root} as a whole")));
        }
        // What forks have goes first, since nothing could name this conversation in a second attempt.
        self.halt().await?;
        rewrite(harness, self.id().tree, Erasure { whole: false, ..self.whole_erasure().await?.0 }, None).await?;
        let copies = Sweep::new(harness, Target::Tree(self.id().tree), by).run().await?;
        Unfinished::note(harness, self.id().tree).await?;
        let mut attempts = 1..MOST_ATTEMPTS;
        let own = loop {
            self.halt().await?;
            harness.before_erasure(self.id().tree, Erasing::Everything).await?;
            let (erasure, own) = self.whole_erasure().await?;
            match self.commit(|tx| tx.erase(erasure.clone())).await {
                // Someone has just submitted again.
                Err(Error::Busy | Error::HeldElsewhere(_)) if attempts.next().is_some() => {}
                result => break result.map(|()| own)?,
            }
        };
        harness.finish_erasures().await?;
        Ok(Erased { entries: own + copies.entries })
    }

    async fn halt(&self) -> Result<(), Error> {
        let tasks = self.engine().request(self.id(), &Halt).await?;
        self.harness().wait_until_ended(self.id(), &tasks).await
    }

    /// The erasure of its tree, and how many entries that has.
    async fn whole_erasure(&self) -> Result<(Erasure, usize), Error> {
        let (engine, lineage) = (self.engine(), Lineage::read(self.harness()).await?);
        let (mut erasure, mut count) = (Erasure { whole: true, ..Erasure::default() }, 0);
        for conversation in records::conversations(engine, self.id().tree).await? {
            let heirs = lineage.heirs(conversation.id);
            let inherited = heirs.iter().filter(|heir| heir.id.tree != self.id().tree).map(|heir| heir.through).max();
            let mut entries = OwnEntries::of(conversation.id, 0);
            while let Some(entry) = entries.next(engine).await? {
                count += 1;
                if Some(entry.id.number) <= inherited {
                    entries.replace(Entry { author: None, ..tombstone::of(&entry) }, &mut erasure)?;
                }
            }
        }
        Ok((erasure, count))
    }
}
