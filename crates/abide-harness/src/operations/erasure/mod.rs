//! Erasing an entry or a conversation, with the copies that the harness made of it.
//!
//! History is read outside any commit. Each tree that is affected then changes in commits of its own, made by whichever
//! process runs it. Making the trees reload instead would turn their running calls into unknown effects.

mod age;
mod commits;
mod copies;
mod forks;
mod lineage;
mod records;
mod retention;
mod scattered;
mod sweep;
mod tombstone;
mod unfinished;
mod withdrawn;

use abide_agent::{
    ledger,
    notes::Note,
    policy::Chain,
    scene::{Callback, contain},
};
use abide_core::{EngineBuilder, EntryId, Error, TreeId, Tx, storage::Erasure};
use abide_vocabulary::{Entry, kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) use self::forks::Keepers;
use self::{
    commits::{Announce, Halt, Rewrite, Rewrites, rewrite},
    forks::Inherit,
    lineage::Lineage,
    records::OwnEntries,
    sweep::{Sweep, Target},
    unfinished::Unfinished,
};
pub use self::{
    forks::Forks,
    retention::{Pruned, Retention},
    scattered::Labelled,
};
use crate::handles::{Conversation, Harness};

/// What an erasure changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Erased {
    /// How many entries lost content: those asked for, summaries that covered them, and copies.
    pub entries: usize,
    /// How many entries were [kept](Forks::Keep), since forks inherit them.
    #[serde(default)]
    pub kept: usize,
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

/// The host's hooks, which are one of the engine's services.
#[derive(Default)]
pub(crate) struct ErasureHooks(pub(crate) Vec<Callback<Erasing, Conversation, ()>>);

/// Lets an engine make the commits of an erasure that another process has begun.
pub(crate) fn admit_erasures(engine: EngineBuilder) -> EngineBuilder {
    engine.request::<Rewrite>().request::<Announce>().request::<Inherit>().request::<Halt>()
}

impl Harness {
    async fn before_erasure(&self, tree: TreeId, erasing: Erasing) -> Result<(), Error> {
        for hook in &self.service::<ErasureHooks>()?.0 {
            contain(self.engine(), hook(erasing.clone(), self.conversation_by_id(tree.root())))
                .await?
                .map_err(Error::Application)?;
        }
        Ok(())
    }

    /// Fails, before anything is aborted, on a store that cannot erase.
    fn check_erasable(&self) -> Result<(), Error> {
        self.storage().cannot_erase().map_or(Ok(()), |why| Err(Error::invalid(why)))
    }

    async fn remove_directory(&self, tree: TreeId) {
        if let Some(environments) = &self.agent().environments
            && let Err(error) = environments.forget(tree).await
        {
            self.engine().report(Some(tree.root()), "removing its directory", error);
        }
    }
}

impl Conversation {
    /// A count that grows whenever anything is erased in its tree. What keeps copies in memory drops them then.
    pub async fn erasure_count(&self) -> Result<u64, Error> {
        Ok(self.read(|reader| Rewrites::kept_by(reader, self.id().tree.root())).await?.rewrites)
    }

    /// Erases the content of an entry that it can see, for all of its forks too, and scrubs the store's files. A
    /// tombstone keeps the entry's id, kind and calls. Runs go on, unless they are making calls that hold it.
    ///
    /// If this is interrupted, call it again.
    pub async fn erase_entry(&self, id: EntryId, by: &str) -> Result<Erased, Error> {
        let harness = self.harness();
        harness.check_erasable()?;
        let entry = self.version_with(id).await?.entry(id).await?;
        let mut erased = Erased::default();
        // The entry goes last, since a second attempt finds the others by it.
        for entry in self.repetitions_of(&entry).await?.into_iter().chain([entry]) {
            erased.entries += Sweep::new(harness, Target::entry(entry), by).run().await?.entries;
        }
        harness.scrub().await?;
        Ok(erased)
    }

    /// An input that is answered again is sent again, to another [version](crate::NewConversation::latest_version_of).
    async fn repetitions_of(&self, input: &Entry) -> Result<Vec<Entry>, Error> {
        let mut found = Vec::new();
        let versions = if input.kind == kind::USER { self.all_versions().await? } else { Vec::new() };
        for version in versions.into_iter().filter(|version| version.tree != input.id.tree) {
            let mut entries = OwnEntries::of(version, 0);
            while let Some(entry) = entries.next(self.engine()).await? {
                let is_same =
                    (&entry.kind, &entry.author, &entry.messages) == (&input.kind, &input.author, &input.messages);
                found.extend(is_same.then_some(entry));
            }
        }
        Ok(found)
    }

    /// Aborts all of its work, and erases it with its subagents, tasks, submissions and documents. Its name is free
    /// again. The store's files are scrubbed.
    ///
    /// If it has [living forks](Self::heirs), this changes nothing and names them; use [`erase_with`](Self::erase_with).
    ///
    /// If this is interrupted, call it again, or [`Harness::finish_erasures`] once the conversation is gone.
    pub async fn erase(&self, by: &str) -> Result<Erased, Error> {
        self.check_is_erasable_whole().await?;
        self.refuse_heirs().await?;
        // A fork that is made from now on must not lose its history unasked.
        self.erase_with(by, Forks::Keep).await
    }

    /// Like [`erase`](Self::erase), with the choice of what becomes of the entries that its forks inherit. The forks go
    /// on either way.
    pub async fn erase_with(&self, by: &str, forks: Forks) -> Result<Erased, Error> {
        self.check_is_erasable_whole().await?;
        let whole = self.stands_for().await?.unwrap_or_else(|| self.clone());
        let mut entries_of_versions = 0;
        for version in whole.versions().await?.into_iter().rev() {
            match self.harness().conversation_by_id(version).erase_tree(by, forks).await {
                Err(Error::NotFound(_)) => {}
                erased => entries_of_versions += erased?.entries,
            }
        }
        let own = whole.erase_tree(by, forks).await?;
        self.harness().finish_erasures().await?;
        Ok(Erased { entries: own.entries + entries_of_versions, ..own })
    }

    /// All but the scrubbing of the store's files.
    async fn erase_tree(&self, by: &str, forks: Forks) -> Result<Erased, Error> {
        let harness = self.harness();
        let tree = self.id().tree;
        self.halt().await?;
        let mut copies = Erased::default();
        if forks == Forks::Erase {
            // Hooks may need to read what is about to be blanked.
            harness.before_erasure(tree, Erasing::Everything).await?;
            // What forks have goes first, since nothing could name this conversation in a second attempt.
            rewrite(harness, tree, Erasure { whole: false, ..self.whole_erasure(forks).await?.0 }, None).await?;
            copies = Sweep::new(harness, Target::Tree(tree), by).run().await?;
        }
        Unfinished::note(harness, tree).await?;
        let mut attempts = 1..MOST_ATTEMPTS;
        let own = loop {
            self.halt().await?;
            harness.before_erasure(tree, Erasing::Everything).await?;
            ledger::keep_spending(self.engine(), &[tree].into()).await?;
            self.settle_affairs(&Lineage::read(harness).await?, forks).await?;
            let rewrites = self.read(Rewrites::of).await?.rewrites;
            let (erasure, own) = self.whole_erasure(forks).await?;
            let commit = |tx: &mut Tx<'_>| match Rewrites::of(tx)?.rewrites == rewrites {
                true => tx.erase(erasure.clone()),
                false => Err(Error::Busy),
            };
            match self.try_commit(commit).await {
                // Someone has just submitted again, or has erased an entry that this would bring back.
                Err(Error::Busy | Error::HeldElsewhere(_)) if attempts.next().is_some() => {}
                result => break result.map(|()| own)?,
            }
        };
        Ok(Erased { entries: own.entries + copies.entries, ..own })
    }

    async fn check_is_erasable_whole(&self) -> Result<(), Error> {
        self.harness().check_erasable()?;
        if self.record().await?.owner.is_some() {
            let root = self.id().tree.root();
            return Err(Error::invalid(format!("a subagent is erased entry by entry, or with {root} as a whole")));
        }
        Ok(())
    }

    /// Its limits go on holding for its dependants, its attachments go, and its forks keep their images.
    async fn settle_affairs(&self, lineage: &Lineage, forks: Forks) -> Result<(), Error> {
        Chain::bequeath(self.engine(), self.id()).await?;
        self.remove_attachments(|_| true).await?;
        forks::hand_on_images(self.harness(), lineage, self.id().tree, forks).await
    }

    async fn halt(&self) -> Result<(), Error> {
        let tasks = self.engine().request(self.id(), &Halt).await?;
        self.harness().wait_until_ended(self.id(), &tasks).await
    }

    /// The erasure of its tree, and what that comes to.
    async fn whole_erasure(&self, forks: Forks) -> Result<(Erasure, Erased), Error> {
        let engine = self.engine();
        let lineage = Lineage::read(self.harness()).await?;
        let mut erasure = Erasure { whole: true, ..Erasure::default() };
        let mut erased = Erased::default();
        for conversation in records::conversations(engine, self.id().tree).await? {
            let heirs = lineage.heirs(conversation.id);
            let inherited = heirs.iter().filter(|heir| heir.id.tree != self.id().tree).map(|heir| heir.through).max();
            let mut entries = OwnEntries::of(conversation.id, 0);
            while let Some(entry) = entries.next(engine).await? {
                match (Some(entry.id.number) <= inherited).then_some(forks) {
                    Some(Forks::Keep) => entries.replace(entry, &mut erasure).map(|()| erased.kept += 1)?,
                    Some(Forks::Erase) => {
                        entries.replace(Entry { author: None, ..tombstone::of(&entry) }, &mut erasure)?;
                        erased.entries += 1;
                    }
                    None => erased.entries += 1,
                }
            }
        }
        Ok((erasure, erased))
    }
}
