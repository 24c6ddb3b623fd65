//! New conversations and forks.

use abide_harness::{Conversation, Document, Error, NewConversation, SettingsPatch, Sharing};

use crate::{filing::Maker, refusal::Refusal, user::User};

impl User {
    /// What to [create](abide_harness::Harness::create) for them. Anyone's but an operator's is shared from the commit
    /// that creates it.
    pub fn new_conversation(&self, name: Option<&str>) -> Result<NewConversation, Refusal> {
        let new = match name {
            Some(name) => NewConversation::named(self.name_to_store(name)?),
            None => NewConversation::new(),
        };
        if self.is_operator() {
            return Ok(new);
        }
        let maker = self.person();
        // An edit that changes nothing keeps the directory that a fork inherits.
        Ok(new.init(|tx| tx.edit(Sharing::doc(), |_| ())).init(move |tx| Maker::note(tx, maker.name())))
    }

    /// Like [`new_conversation`](Self::new_conversation), with its [first settings](Self::first_settings). One that
    /// `is_shared` works in the directory that the patch names, or else in one of its own.
    pub async fn new_conversation_with(
        &self,
        name: Option<&str>,
        patch: &SettingsPatch,
        is_shared: bool,
    ) -> Result<NewConversation, Refusal> {
        let settings = self.first_settings(patch).await?;
        let new = self.new_conversation(name)?.configure(move |new| new.clone_from(&settings));
        Ok(if is_shared { new.shared(Sharing { cwd: patch.values()?.cwd }) } else { new })
    }

    /// What to [hand](Conversation::hand_over) `left` over to, when they take a message back. Only the messages go back:
    /// the settings stay as they are now.
    pub async fn new_version(&self, left: &Conversation) -> Result<NewConversation, Refusal> {
        self.check_may_act_in(left).await?;
        let original = left.original().await?.record().await?;
        if original.owner.is_some() || original.name.as_deref().is_some_and(|name| self.chats().reserves(name)) {
            return Err(Refusal::invalid("no message can be taken back in a subagent or a channel's chat; fork it"));
        }
        Ok(NewConversation::new().latest_version_of(original.id))
    }

    /// What to [fork](Conversation::fork) `parent` into for them. Anyone's but an operator's is a
    /// [dependant](NewConversation::dependant), which spends from its parent's budget, so forking is more than reading.
    pub async fn new_fork(&self, parent: &Conversation, name: Option<&str>) -> Result<NewConversation, Refusal> {
        self.check_may_act_in(parent).await?;
        let new = self.new_conversation(name)?;
        if let Some(name) = name
            && self.find(name).await?.is_some()
        {
            return Err(Error::NameTaken(name.into()).into());
        }
        Ok(if self.is_operator() { new } else { new.dependant() })
    }
}
