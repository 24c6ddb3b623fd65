//! The rule for names: which may be given, how they are stored, and what one finds.

use abide_harness::{Conversation, ConversationId, ConversationRecord, Error};

use crate::{refusal::Refusal, user::User};

const TAG_DIGITS: usize = 6;

/// What a person types to reach a conversation: its name, or else its id.
pub fn label(record: &ConversationRecord) -> String {
    record.name.clone().unwrap_or_else(|| record.id.to_string())
}

impl User {
    /// Gives them names of their own while they are [limited](Self::limited_to), which neither meet another's nor take
    /// one that the operator may come to use. `tag` starts with six hexadecimal digits that tell them from an earlier
    /// person of their name: in the store, Ann's `trip` is `ann@3f9a2c:trip`.
    pub fn with_own_names(mut self, tag: &str) -> Self {
        self.name_prefix = Some(format!("{}@{tag:.TAG_DIGITS$}:", self.person().name()));
        self
    }

    /// The conversation with this id or name, unless it does not exist or is not theirs to see. Ids come first, so that
    /// no name can stand in for another conversation, and their own names come before those of the store. A name leads
    /// on to its conversation's [latest version](Conversation::latest_version), if they see that.
    pub async fn find(&self, id_or_name: &str) -> Result<Option<Conversation>, Error> {
        match self.find_holder(id_or_name).await? {
            Some(named) if named.id().to_string() != id_or_name => {
                let latest = named.latest_version().await?.filter(|latest| self.sees(latest.id().tree));
                Ok(latest.or(Some(named)))
            }
            found => Ok(found),
        }
    }

    /// Like [`find`](Self::find), but it stops at the conversation that has the name, if they see that.
    pub async fn find_holder(&self, id_or_name: &str) -> Result<Option<Conversation>, Error> {
        if let Ok(id) = id_or_name.parse::<ConversationId>()
            && self.sees(id.tree)
        {
            let conversation = self.harness().conversation_by_id(id);
            match conversation.record().await {
                Err(Error::NotFound(_)) => {}
                record => return record.map(|_| Some(conversation)),
            }
        }
        for name in self.stored_forms(id_or_name) {
            if let Some(found) = self.harness().named(&name).await?
                && let Some(seen) = self.as_seen(found).await?
            {
                return Ok(Some(seen));
            }
        }
        Ok(None)
    }

    /// Itself, or its latest version if they were let into that alone.
    pub(crate) async fn as_seen(&self, conversation: Conversation) -> Result<Option<Conversation>, Error> {
        match self.sees(conversation.id().tree) {
            true => Ok(Some(conversation)),
            false => Ok(conversation.latest_version().await?.filter(|latest| self.sees(latest.id().tree))),
        }
    }

    /// What a name that they give may be stored as.
    pub(crate) fn stored_forms(&self, name: &str) -> impl Iterator<Item = String> + use<> {
        self.name_prefix.as_ref().map(|prefix| format!("{prefix}{name}")).into_iter().chain([name.to_owned()])
    }

    /// Like [`find`](Self::find), but fails with [`Error::NotFound`].
    pub async fn require(&self, id_or_name: &str) -> Result<Conversation, Error> {
        self.find(id_or_name).await?.ok_or_else(|| Error::NotFound(format!("conversation {id_or_name:?}")))
    }

    /// The name by which they know a conversation.
    pub fn known_name<'a>(&self, stored: &'a str) -> &'a str {
        self.name_prefix.as_ref().and_then(|prefix| stored.strip_prefix(prefix)).unwrap_or(stored)
    }

    /// A name as a title, which says whose it is if it is another's own.
    pub(crate) fn title_for(&self, stored: &str) -> String {
        let name = self.known_name(stored);
        match owner_and_name(name) {
            Some((owner, name)) => format!("{name} ({owner})"),
            None => name.into(),
        }
    }

    /// What the store is to call a conversation that they name so.
    pub(crate) fn name_to_store(&self, name: &str) -> Result<String, Refusal> {
        if name.contains(':') && !self.is_operator() {
            return Err(Refusal::forbidden("names with a colon are kept for chats and the operator; choose another"));
        }
        // It would have the operator's rights, and the chat would later take it over with all that it had read.
        if self.chats().reserves(name) {
            let why = format!("{name} is a name for a chat, which starts with that chat's next message");
            return Err(Refusal::invalid(why));
        }
        if name.parse::<ConversationId>().is_ok() {
            return Err(Refusal::invalid("a name must not look like the id of a conversation"));
        }
        if matches!(name.trim(), "" | "." | "..") || name.contains(char::is_control) {
            return Err(Refusal::invalid("a name must not be blank, `.` or `..`, nor hold control characters"));
        }
        let prefix = self.name_prefix.as_deref().filter(|_| self.limited_to().is_some());
        Ok(format!("{}{name}", prefix.unwrap_or_default()))
    }
}

fn owner_and_name(stored: &str) -> Option<(&str, &str)> {
    let (prefix, name) = stored.split_once(':')?;
    let (owner, tag) = prefix.rsplit_once('@')?;
    let is_tag = tag.len() == TAG_DIGITS && tag.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_tag.then_some((owner, name))
}

/// The start of a name that makes it someone's own, if it is.
pub(crate) fn own_prefix(stored: &str) -> Option<&str> {
    owner_and_name(stored).and_then(|(_, name)| stored.strip_suffix(name))
}
