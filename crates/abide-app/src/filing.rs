//! Renaming and archiving, and whose those are to do.

use abide_harness::{BlobId, Conversation, ConversationId, Doc, Document, DocumentScope, Error, ForkPolicy, Tx};
use serde::{Deserialize, Serialize};

use crate::{refusal::Refusal, user::User};

/// Who made a conversation, unless an operator did.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Maker {
    name: String,
}

impl Document for Maker {
    const KIND: &str = "abide.maker";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
}

impl Maker {
    pub(crate) fn note(tx: &mut Tx<'_>, name: &str) -> Result<(), Error> {
        tx.edit(Self::doc(), |maker| maker.name = name.into())
    }
}

/// The conversation that last gave up a name. The key is the name's hash, since this outlasts an erasure.
#[derive(Clone, Default, Serialize, Deserialize)]
struct FormerName {
    of: Option<ConversationId>,
}

impl Document for FormerName {
    const KIND: &str = "abide.former_name";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

impl FormerName {
    fn at(stored: &str) -> Doc<Self> {
        Self::doc().key(BlobId::of(stored.as_bytes()).to_string())
    }
}

impl User {
    /// Gives a top-level conversation another name. One that is in someone's own names stays there, whoever renames it.
    pub async fn rename(&self, conversation: &Conversation, name: &str) -> Result<(), Refusal> {
        self.check_may_file(conversation).await?;
        let original = conversation.stands_for().await?;
        let conversation = original.as_ref().unwrap_or(conversation);
        let old = conversation.record().await?.name.clone().unwrap_or_default();
        if self.chats().reserves(&old) {
            return Err(Refusal::invalid("a chat finds its conversation by that name, so it cannot change"));
        }
        let mut stored = self.name_to_store(name)?;
        if let Some(prefix) = crate::names::own_prefix(&old).filter(|_| !stored.contains(':')) {
            stored.insert_str(0, prefix);
        }
        if !old.is_empty() {
            let id = Some(conversation.id());
            self.harness().commit(|tx| tx.edit(FormerName::at(&old), |former| former.of = id)).await?;
        }
        match conversation.rename(&stored).await {
            Err(Error::NameTaken(_)) => Err(Error::NameTaken(name.into()).into()),
            renamed => Ok(renamed?),
        }
    }

    /// The conversation that was last [renamed](Self::rename) from this name, if they see it.
    pub async fn find_renamed(&self, name: &str) -> Result<Option<Conversation>, Error> {
        for stored in self.stored_forms(name) {
            if let Some(id) = self.harness().document(FormerName::at(&stored)).await?.and_then(|former| former.of)
                && let Some(seen) = self.as_seen(self.harness().conversation_by_id(id)).await?
                && let Some(found) = self.find(&seen.id().to_string()).await?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Puts a top-level conversation out of everyone's lists until its next input, or brings it back.
    pub async fn set_archived(&self, conversation: &Conversation, is_archived: bool) -> Result<(), Refusal> {
        self.check_may_file(conversation).await?;
        Ok(conversation.set_archived(is_archived).await?)
    }

    async fn check_may_file(&self, conversation: &Conversation) -> Result<(), Refusal> {
        self.check_may_act_in(conversation).await?;
        match self.is_theirs(conversation).await? {
            true => Ok(()),
            false => Err(Refusal::forbidden("only its maker or an operator can rename or archive a conversation")),
        }
    }

    /// Being let into a conversation does not make it theirs.
    async fn is_theirs(&self, conversation: &Conversation) -> Result<bool, Error> {
        if self.is_operator() {
            return Ok(true);
        }
        let conversation = conversation.original().await?;
        let has_own_name =
            conversation.record().await?.name.as_deref().is_some_and(|name| self.known_name(name) != name);
        let maker = conversation.document(Maker::doc()).await?;
        Ok(has_own_name || maker.is_some_and(|maker| maker.name == self.person().name()))
    }
}
