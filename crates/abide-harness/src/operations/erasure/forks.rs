//! What becomes of the entries that forks inherit from a conversation that is erased.
//!
//! Those that are kept stay where they are, in the erased tree, until no fork needs them.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::{BlobId, ConversationId, ConversationRecord, Error, Request, TreeId, Tx, storage::Erasure};
use abide_vocabulary::Image;
use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    MOST_ATTEMPTS,
    age::Cutoff,
    lineage::Lineage,
    records::{self, OwnEntries},
    retention::context_start,
};
use crate::handles::{Conversation, Harness};

/// How many forks an error names.
const MOST_NAMED: usize = 10;

/// What happens to the history that living forks inherit from a conversation that is erased.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Forks {
    /// The forks keep it, until none of them needs it.
    Keep,
    /// Tombstones take its place. The forks keep only what they have added.
    Erase,
}

impl Conversation {
    /// The living forks that inherit entries from its tree, and their forks, oldest first. Its own
    /// [versions](crate::NewConversation::latest_version_of) are not among them.
    pub async fn heirs(&self) -> Result<Vec<ConversationRecord>, Error> {
        let harness = self.harness();
        let whole = self.stands_for().await?.unwrap_or_else(|| self.clone());
        let tree = whole.id().tree;
        let mut heirs = Vec::new();
        let versions = BTreeSet::from_iter(whole.versions().await?.iter().map(|version| version.tree));
        for id in
            Lineage::read(harness).await?.heirs_of_tree(tree).into_iter().filter(|id| !versions.contains(&id.tree))
        {
            match harness.conversation_by_id(id).record().await {
                // It has just been erased.
                Err(Error::NotFound(_)) => {}
                record => heirs.push(ConversationRecord::clone(&*record?)),
            }
        }
        heirs.sort_by_key(|heir| heir.created_at);
        Ok(heirs)
    }

    /// Fails if erasing it would take a choice of [`Forks`].
    pub(super) async fn refuse_heirs(&self) -> Result<(), Error> {
        let heirs = self.heirs().await?;
        if heirs.is_empty() {
            return Ok(());
        }
        let name =
            |heir: &ConversationRecord| heir.name.as_ref().map_or(heir.id.to_string(), |name| format!("{name:?}"));
        let mut names: Vec<_> = heirs.iter().take(MOST_NAMED).map(name).collect();
        names.extend((heirs.len() > MOST_NAMED).then(|| format!("and {} more", heirs.len() - MOST_NAMED)));
        Err(Error::invalid(format!(
            "nothing was erased, since forks inherit from this conversation: {}. Set `forks` to `keep`, which leaves \
             them that history, or to `erase`, which takes it from them too",
            names.join(", ")
        )))
    }
}

/// Finds the conversation in which an entry can be read: the one that wrote it, or else a fork that has kept it.
#[derive(Default)]
pub(crate) struct Keepers {
    is_erased: BTreeMap<TreeId, bool>,
    lineage: Option<Lineage>,
}

impl Keepers {
    /// Asks about several trees at once, which is quicker than leaving each to [`of`](Self::of).
    pub(crate) async fn learn(&mut self, harness: &Harness, mut trees: BTreeSet<TreeId>) -> Result<(), Error> {
        trees.retain(|tree| !self.is_erased.contains_key(tree));
        let roots = try_join_all(trees.iter().map(|tree| harness.root_record(*tree))).await?;
        let erased = roots.iter().map(|root| root.as_ref().is_some_and(|root| root.erased));
        self.is_erased.extend(trees.into_iter().zip(erased));
        Ok(())
    }

    pub(crate) async fn of(
        &mut self,
        harness: &Harness,
        entry: &abide_core::Entry,
    ) -> Result<Option<ConversationId>, Error> {
        self.learn(harness, [entry.id.tree].into()).await?;
        if !self.is_erased[&entry.id.tree] {
            return Ok(Some(entry.conversation));
        }
        let lineage = match self.lineage.take() {
            Some(known) => known,
            None => Lineage::read(harness).await?,
        };
        let heirs = self.lineage.insert(lineage).heirs(entry.conversation);
        Ok(heirs.iter().find(|heir| heir.through >= entry.id.number).map(|heir| heir.id))
    }
}

/// Has a fork's tree use an image that it inherits, since an erased tree can use none.
#[derive(Serialize, Deserialize)]
pub(super) struct Inherit(Image);

impl Request for Inherit {
    const KIND: &str = "abide.inherit_image";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        tx.put_blob(self.0.bytes.clone()).map(drop)
    }
}

/// Hands to each living fork the images that it inherits from a tree, or through it from erased ones.
pub(super) async fn hand_on_images(
    harness: &Harness,
    lineage: &Lineage,
    tree: TreeId,
    forks: Forks,
) -> Result<(), Error> {
    let (engine, mut owed) = (harness.engine(), BTreeMap::<BlobId, BTreeSet<ConversationId>>::new());
    let own = lineage.sources_in(tree).filter(|_| forks == Forks::Keep);
    for source in own.chain(lineage.erased_ancestors(tree)) {
        let heirs = lineage.heirs(source);
        let mut entries = OwnEntries::of(source, 0);
        while let Some(entry) = entries.next(engine).await? {
            for image in records::images(&entry) {
                let shown_in = heirs.iter().filter(|heir| heir.id.tree != tree && heir.through >= entry.id.number);
                owed.entry(image).or_default().extend(shown_in.map(|heir| heir.id));
            }
        }
    }
    for (image, heirs) in owed {
        let Some(bytes) = engine.blob(image).await? else { continue };
        let inherit = Inherit(Image { media_type: String::new(), bytes });
        for heir in heirs {
            match engine.request(heir, &inherit).await {
                Ok(()) | Err(Error::NotFound(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

/// Has the forks of an erased tree let go of images that it no longer shows them.
pub(super) async fn take_back_images(
    harness: &Harness,
    lineage: &Lineage,
    tree: TreeId,
    images: &BTreeSet<BlobId>,
) -> Result<(), Error> {
    for heir in lineage.heirs_of_tree(tree).into_iter().filter(|_| !images.is_empty()) {
        let mut erasure = Erasure { blobs: images.clone(), ..Erasure::default() };
        records::spare_shown_blobs(harness.engine(), heir.tree, &mut erasure).await?;
        match super::rewrite(harness, heir.tree, erasure, None).await {
            Ok(()) | Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Removes from an erased conversation the entries that no living fork inherits. With a `cutoff`, those go too that are
/// older and in no fork's context. Returns how many went.
pub(super) async fn release(
    harness: &Harness,
    lineage: &Lineage,
    source: ConversationId,
    cutoff: Option<&Cutoff>,
) -> Result<usize, Error> {
    let engine = harness.engine();
    let heirs = lineage.heirs(source);
    let through = heirs.iter().map(|heir| heir.through).max();
    let mut from = u64::MAX;
    for heir in heirs.iter().filter(|_| cutoff.is_some()) {
        from = from.min(context_start(&harness.conversation_by_id(heir.id)).await?);
    }
    let mut erasure = Erasure::default();
    let mut entries = OwnEntries::of(source, 0);
    while let Some(entry) = entries.next(engine).await? {
        let is_old = cutoff.is_some_and(|cutoff| cutoff.is_past(entry.at));
        if Some(entry.id.number) > through || (is_old && entry.id.number < from) {
            erasure.blobs.extend(records::images(&entry));
            erasure.entries.insert(entry.id.number, (source, None));
        }
    }
    if erasure.is_empty() {
        return Ok(0);
    }
    records::spare_shown_blobs(engine, source.tree, &mut erasure).await?;
    take_back_images(harness, lineage, source.tree, &erasure.blobs).await?;
    let mut attempts = 1..MOST_ATTEMPTS;
    loop {
        // A removal brings nothing back, so any version will do.
        match engine.erase_remains(source.tree, &erasure, records::version(engine, source.tree).await?).await {
            Err(Error::Busy) if attempts.next().is_some() => {}
            result => return result.map(|()| erasure.entries.len()),
        }
    }
}
