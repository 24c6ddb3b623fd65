//! Forks that are only later versions of a conversation, as when a person edits a message and goes on from there.
//!
//! The original keeps the name and the limits. Its latest version is where the conversation goes on.

use abide_agent::policy::Version;
use abide_core::{ConversationId, Doc, Document, DocumentScope, EntryId, Error};
use serde::{Deserialize, Serialize};

use crate::handles::{Conversation, NewConversation};

/// It belongs to the store, so that the commit that creates a version can write it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Versions {
    /// The oldest first.
    versions: Vec<ConversationId>,
}

impl Document for Versions {
    const KIND: &str = "abide.versions";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

impl Versions {
    fn of(original: ConversationId) -> Doc<Self> {
        Self::doc().key(original.to_string())
    }
}

impl NewConversation {
    /// Makes a fork the version that [stands for](Conversation::stands_for) `original` from now on. It works on the same
    /// files, follows the same limits and spends from the same budget. [Erasing](Conversation::erase) either erases both.
    pub fn latest_version_of(self, original: ConversationId) -> Self {
        self.following(original).init(move |tx| {
            let version = tx.conversation();
            tx.edit(Version::doc(), |version| version.of = Some(original))?;
            tx.edit(Versions::of(original), |all| all.versions.push(version))
        })
    }
}

impl Conversation {
    /// The conversation of which it is a [version](NewConversation::latest_version_of), or else itself.
    pub async fn original(&self) -> Result<Self, Error> {
        let original = self.document(Version::doc()).await?.and_then(|version| version.of);
        Ok(original.map_or_else(|| self.clone(), |id| self.harness().conversation_by_id(id)))
    }

    /// Its [latest version](NewConversation::latest_version_of), if it has one.
    pub async fn latest_version(&self) -> Result<Option<Self>, Error> {
        let latest =
            self.harness().document(Versions::of(self.id())).await?.and_then(|all| all.versions.last().copied());
        let Some(latest) = latest.map(|id| self.harness().conversation_by_id(id)) else { return Ok(None) };
        match latest.record().await {
            Err(Error::NotFound(_)) => Ok(None),
            record => record.map(|_| Some(latest)),
        }
    }

    /// The conversation of which it is the latest version, if there is one. Erasing either erases both.
    pub async fn stands_for(&self) -> Result<Option<Self>, Error> {
        let original = self.original().await?;
        if original.id() == self.id() {
            return Ok(None);
        }
        let latest = self.harness().document(Versions::of(original.id())).await?;
        Ok(latest.is_some_and(|all| all.versions.last() == Some(&self.id())).then_some(original))
    }

    /// Itself if it sees this entry, or else the version of the same conversation that wrote it.
    pub async fn version_with(&self, entry: EntryId) -> Result<Self, Error> {
        let unseen = match self.entry(entry).await {
            Err(unseen @ Error::NotFound(_)) => unseen,
            seen => return seen.map(|_| self.clone()),
        };
        let writer = self.harness().conversation_by_id(entry.tree.root());
        let is_other_version = entry.tree != self.id().tree && self.all_versions().await?.contains(&writer.id());
        if is_other_version { Ok(writer) } else { Err(unseen) }
    }

    /// Its original, and the versions of that, oldest first.
    pub async fn all_versions(&self) -> Result<Vec<ConversationId>, Error> {
        let original = self.original().await?;
        Ok([original.id()].into_iter().chain(original.versions().await?).collect())
    }

    /// Its versions, oldest first.
    pub(super) async fn versions(&self) -> Result<Vec<ConversationId>, Error> {
        let mut found = Vec::new();
        for &id in &self.harness().document(Versions::of(self.id())).await?.unwrap_or_default().versions {
            let record = self.harness().root_record(id.tree).await?;
            found.extend(record.filter(|record| !record.erased).map(|_| id));
        }
        Ok(found)
    }
}
