//! Renaming and archiving, and whose those are to do.

use abide_harness::{Conversation, Document, Error, ForkPolicy, Tx};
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

impl User {
    /// Gives a top-level conversation another name. One that is in someone's own names stays there, whoever renames it.
    pub async fn rename(&self, conversation: &Conversation, name: &str) -> Result<(), Refusal> {
        self.check_may_file(conversation).await?;
        let old = conversation.record().await?.name.clone().unwrap_or_default();
        if self.chats().reserves(&old) {
            return Err(Refusal::invalid("a chat finds its conversation by that name, so it cannot change"));
        }
        let mut stored = self.name_to_store(name)?;
        if let Some(prefix) = crate::names::own_prefix(&old).filter(|_| !stored.contains(':')) {
            stored.insert_str(0, prefix);
        }
        match conversation.rename(&stored).await {
            Err(Error::NameTaken(_)) => Err(Error::NameTaken(name.into()).into()),
            renamed => Ok(renamed?),
        }
    }

    /// Puts a top-level conversation out of everyone's lists until its next input, or brings it back.
    pub async fn set_archived(&self, conversation: &Conversation, is_archived: bool) -> Result<(), Refusal> {
        self.check_may_file(conversation).await?;
        Ok(conversation.set_archived(is_archived).await?)
    }

    /// Being let into a conversation does not make it theirs.
    async fn check_may_file(&self, conversation: &Conversation) -> Result<(), Refusal> {
        self.check_may_act_in(conversation).await?;
        if self.is_operator() {
            return Ok(());
        }
        let has_own_name =
            conversation.record().await?.name.as_deref().is_some_and(|name| self.known_name(name) != name);
        let maker = conversation.document(Maker::doc()).await?;
        if has_own_name || maker.is_some_and(|maker| maker.name == self.person().name()) {
            return Ok(());
        }
        Err(Refusal::forbidden("only its maker or an operator can rename or archive a conversation"))
    }
}
