//! A tree that is only a later version of another.

use abide_core::{ConversationId, Document, Error, ForkPolicy, Reader, TreeId};
use serde::{Deserialize, Serialize};

/// On the root of such a tree.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Version {
    /// The original.
    pub of: Option<ConversationId>,
}

impl Document for Version {
    const KIND: &str = "abide.version";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
}

impl Version {
    /// The conversation whose files the one at hand works on.
    pub fn owner_of_files(reader: &Reader<'_>) -> Result<ConversationId, Error> {
        let own = reader.conversation();
        // The store stands in for a conversation that is yet to be created.
        if own.tree == TreeId::STORE {
            return Ok(own);
        }
        Ok(reader.document(Self::doc().of(own.tree.root()))?.and_then(|version| version.of).unwrap_or(own))
    }
}
