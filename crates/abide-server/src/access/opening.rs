//! Changing which conversations a token sees.

use std::{collections::BTreeSet, sync::Arc};

use abide_app::Application;
use abide_harness::{ConversationId, Error, NewConversation, Page, Tx};

use super::{
    Caller, Tokens,
    authorship::begun_by,
    record::Record,
    tokens::{MOST_CONVERSATIONS, missing},
};
use crate::wire::{Role, Token};

impl Tokens {
    /// Lets a token see a top-level conversation, given by name or id, with its subagents. Opening one to a member makes
    /// it [shared](abide_harness::Sharing), for good.
    pub async fn open(&self, name: &str, conversation: &str) -> Result<Token, Error> {
        let record = self.adjustable(name).await?;
        let root = self.latest_version(self.root(conversation).await?).await?;
        self.share_for(record.role, [root]).await?;
        let open = |record: &mut Record| _ = record.conversations.get_or_insert_default().insert(root);
        Ok(self.change(name, &record, open).await?.describe(name))
    }

    /// Takes a conversation from a token, with the forks of it, which hold its history. The schedules that its holder set
    /// in those are cancelled. The conversation stays shared.
    pub async fn close(&self, name: &str, conversation: &str) -> Result<Token, Error> {
        let mut record = self.adjustable(name).await?;
        let root = self.root(conversation).await?;
        if record.all {
            return Err(Error::invalid(format!("{name} sees all conversations; take that back first")));
        }
        if !record.sees(root.tree) && !record.sees(self.latest_version(root).await?.tree) {
            return Err(Error::invalid(format!("{conversation} is not open to {name}")));
        }
        // What is closed cannot be forked, so the last round finds the forks that were made during the first.
        while let closing = self.with_forks(root, &record).await?
            && !closing.is_empty()
        {
            record = self.change(name, &record, |record| record.remove(&closing)).await?;
        }
        #[cfg(feature = "schedules")]
        super::lapses::cancel_schedules(&self.0, name, &record, |tree| record.sees(tree)).await?;
        Ok(record.describe(name))
    }

    /// Lets a token see every conversation, present and future. That shares none: a member can only read the others.
    pub async fn open_all(&self, name: &str) -> Result<Token, Error> {
        Ok(self.change(name, &self.adjustable(name).await?, |record| record.all = true).await?.describe(name))
    }

    /// Limits a token that sees everything to what it has begun, and what was opened to it one by one.
    pub async fn close_all(&self, name: &str) -> Result<Token, Error> {
        let record = self.adjustable(name).await?;
        let mut begun = Vec::new();
        if record.all {
            for root in begun_by(&self.0, name, &record).await? {
                begun.extend([root, self.latest_version(root).await?]);
            }
        }
        let limit = |record: &mut Record| {
            record.all = false;
            record.conversations.get_or_insert_default().extend(&begun);
        };
        let record = self.change(name, &record, limit).await?;
        #[cfg(feature = "schedules")]
        super::lapses::cancel_schedules(&self.0, name, &record, |tree| record.sees(tree)).await?;
        Ok(record.describe(name))
    }

    pub(super) async fn root(&self, conversation: &str) -> Result<ConversationId, Error> {
        let found = Application::builder(&self.0).build().operator().find_holder(conversation).await?;
        let id = found.ok_or_else(|| Error::NotFound(format!("conversation {conversation:?}")))?.id();
        let root = id.tree.root();
        if id != root {
            return Err(Error::invalid(format!("{id} is a subagent; name its top-level conversation, {root}")));
        }
        Ok(self.0.conversation_by_id(root).original().await?.id())
    }

    /// Whoever is let in sees only that, and not what has been edited out.
    pub(super) async fn latest_version(&self, root: ConversationId) -> Result<ConversationId, Error> {
        Ok(self.0.conversation_by_id(root).latest_version().await?.map_or(root, |latest| latest.id()))
    }

    /// Opens a new version to all who see the one that is `left`, in the commit that creates it.
    pub(crate) async fn open_version(
        &self,
        new: NewConversation,
        left: ConversationId,
        original: ConversationId,
    ) -> Result<NewConversation, Error> {
        let holds = move |record: &Record| record.conversations.as_ref().is_some_and(|own| own.contains(&left));
        let tokens = self.0.listed::<Record>(Page::ALL).await?;
        let names = Vec::from_iter(tokens.into_iter().filter(|(_, record)| holds(record)).map(|(at, _)| at.key));
        Ok(new.init(move |tx| {
            for name in &names {
                let Some(record) = tx.document(Record::at(name))?.filter(|record| holds(record)) else { continue };
                let mut record = Arc::unwrap_or_clone(record);
                let own = record.conversations.get_or_insert_default();
                // Versions that were left must not take up the room that its holder needs.
                if own.len() > MOST_CONVERSATIONS / 2 && left != original {
                    own.remove(&left);
                }
                own.insert(tx.conversation());
                record.store(tx, name)?;
            }
            Ok(())
        }))
    }

    /// Letting a member in is the operator's decision that others may write there.
    pub(super) async fn share_for(
        &self,
        role: Role,
        roots: impl IntoIterator<Item = ConversationId>,
    ) -> Result<(), Error> {
        for root in roots.into_iter().filter(|_| role == Role::Member) {
            let conversation = self.0.conversation_by_id(root);
            conversation.original().await?.share().await?;
            conversation.share().await?;
        }
        Ok(())
    }

    async fn adjustable(&self, name: &str) -> Result<Record, Error> {
        let record = self.stored(name).await?.ok_or_else(|| missing(name))?;
        if record.role == Role::Operator {
            return Err(Error::invalid(format!("{name} is an operator, and so sees all conversations")));
        }
        self.start_tracking(name, record).await
    }

    /// Those of a token's conversations that are `root`, or descend from it through forks.
    async fn with_forks(&self, root: ConversationId, record: &Record) -> Result<BTreeSet<ConversationId>, Error> {
        let mut found = BTreeSet::new();
        for &id in record.conversations.iter().flatten() {
            let mut line = Some(id.tree);
            while let Some(tree) = line.filter(|tree| *tree != root.tree) {
                let first = self.0.root_record(tree).await?;
                line = first.and_then(|record| record.fork).map(|fork| fork.parent.tree);
            }
            found.extend(line.map(|_| id));
        }
        Ok(found)
    }

    /// Makes room in a token that has its fill of conversations, by dropping those that have been erased or pruned.
    pub(crate) async fn make_room(&self, caller: &Caller) -> Result<(), Error> {
        let Some(own) = caller.limited_to().filter(|own| own.len() >= MOST_CONVERSATIONS) else {
            return Ok(());
        };
        let mut gone = BTreeSet::new();
        for &id in own {
            let first = self.0.root_record(id.tree).await?;
            gone.extend(first.iter().all(|record| record.erased).then_some(id));
        }
        let token = Record { fingerprint: caller.fingerprint, ..Record::default() };
        self.change(&caller.name, &token, |record| record.remove(&gone)).await.map(drop)
    }
}

impl Caller {
    /// Adds the conversation that `tx` creates to those of a limited token.
    pub(crate) fn keep(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        if self.limited_to().is_none() {
            return Ok(());
        }
        let created = tx.conversation();
        let record = tx.document(Record::at(&self.name))?.filter(|record| record.fingerprint == self.fingerprint);
        let mut record = Arc::unwrap_or_clone(record.ok_or_else(|| missing(&self.name))?);
        if let Some(fork) = tx.record(created)?.fork.filter(|fork| !record.sees(fork.parent.tree)) {
            return Err(Error::NotFound(format!("conversation {}", fork.parent)));
        }
        if record.conversations.iter().flatten().count() >= MOST_CONVERSATIONS {
            let message =
                format!("this token has its {MOST_CONVERSATIONS} conversations; ask the operator to erase some");
            return Err(Error::invalid(message));
        }
        record.conversations.get_or_insert_default().insert(created);
        record.store(tx, &self.name)
    }
}
