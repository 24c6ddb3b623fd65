//! Forks that are only later versions of a conversation, and so are erased with it.

use abide_core::{ConversationId, Document, Error, ForkPolicy, Scope, storage::Page};
use serde::{Deserialize, Serialize};

use super::records::PAGE;
use crate::handles::{Conversation, NewConversation};

#[derive(Clone, Default, Serialize, Deserialize)]
struct Version {
    of: Option<ConversationId>,
}

impl Document for Version {
    const KIND: &str = "abide.version";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
    const LISTED: bool = true;
}

impl NewConversation {
    /// Makes a fork a later version of `first`, as when a person edits a message and goes on from there. To them it is
    /// the same conversation, so [erasing](Conversation::erase) `first` erases it too.
    pub fn version_of(self, first: ConversationId) -> Self {
        self.init(move |tx| tx.edit(Version::doc(), |version| version.of = Some(first)))
    }
}

impl Conversation {
    /// Its later versions, oldest first.
    pub(super) async fn versions(&self) -> Result<Vec<ConversationId>, Error> {
        let mut found = Vec::new();
        let mut page = Page { after: None, limit: PAGE };
        while let mut listed = self.harness().listed::<Version>(page).await?
            && !listed.is_empty()
        {
            for (address, _) in listed.iter().filter(|(_, version)| version.of == Some(self.id())) {
                if let Scope::Conversation(id) = address.scope {
                    found.push(id);
                }
            }
            page = Page { after: listed.pop().map(|(address, _)| address), limit: PAGE };
        }
        Ok(found)
    }
}
