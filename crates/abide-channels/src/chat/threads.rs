//! Threads. Each is a fork of its chat's conversation, at the message that it answers.

use abide_agent::{Conversation, Document, EntryId, Error, Reader};

use super::{
    Chat, ChatKind, Incoming, Reception,
    binding::Terms,
    commands::Command,
    directory::Record,
    message::local_time,
    receive::{Item, Receive, Role},
    responder::Suspicion,
};
use crate::outbox::LastSend;

/// The thread that a message is in, or would open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The id of its first message, which is in the chat itself.
    pub root: String,
    /// Where replies in it go.
    pub address: String,
}

/// A thread's first message, when the chat's conversation has not received it.
#[derive(Clone, Debug)]
pub enum Root {
    /// It is this answer of the agent's.
    Answer(EntryId),
    /// It is someone's message.
    Message(Box<Incoming>),
}

impl Reception {
    /// Like [`receive`](Self::receive), for a service with threads. A message whose id is the thread's root was
    /// written in the chat itself.
    ///
    /// There, a message that names the agent is answered in its thread, with the chat's options. Replies in a thread
    /// get the options of threads. `root` is awaited only if a new thread's first message has no entry.
    pub async fn receive_in_thread(
        &self,
        chat: &Chat,
        thread: &Thread,
        message: Incoming,
        root: impl Future<Output = Option<Root>> + Send,
    ) -> Result<(), Error> {
        if self.harness().engine().restoration().await?.may_have_handled(message.at) {
            return Ok(());
        }
        let is_root = message.id == thread.root;
        let opens = message.named && !message.passive && chat.kind != ChatKind::Direct;
        if !self.is_allowed(chat).await? || (is_root && !(opens && Command::of(&message).is_none())) {
            return self.receive(chat, vec![message], None).await;
        }
        let mut inner = Chat::new(format!("{}/{}", chat.id, thread.root), ChatKind::Thread);
        let known = self.harness().document(Record::at(self.name(), &inner.id)).await?;
        if known.as_ref().is_some_and(|known| known.switch == Some(false)) {
            return Ok(());
        }
        inner.address.clone_from(&thread.address);
        // It quotes no message, since erasing that would not reach it.
        let title = || format!("{}, thread of {}", chat.title, local_time(message.at, &self.zone));
        inner.title = known.map_or_else(title, |known| known.chat.title.clone());

        let (parent, parent_terms) = self.enter(chat).await?;
        let terms = Terms::of_thread(&*self.channel, &inner, (chat, Some(parent.id())), is_root);
        if is_root {
            let said = self.context(message).await;
            if !self.admit_mention(&parent, parent_terms, chat, &said).await? {
                return Ok(());
            }
            // A late repeat must not give the thread its chat's options back.
            let id = format!("{}/open", said.id);
            if self.has_received(&inner, &id).await? {
                return Ok(());
            }
            let conversation = self.enter_thread(&parent, chat, &inner, &terms, thread, async { None }).await?;
            let opening = Item { id, role: Role::Opening(entry_of(&parent, &thread.root).await?), ..said };
            return self.request(&conversation, Receive::new(terms, &inner, vec![opening])).await;
        }
        let conversation = self.enter_thread(&parent, chat, &inner, &terms, thread, root).await?;
        let item = self.item(&conversation, &terms, message).await?;
        self.request(&conversation, Receive::new(terms, &inner, vec![item])).await
    }

    /// Stores a mention in the chat itself, and tells whether its thread is to be opened.
    async fn admit_mention(
        &self,
        parent: &Conversation,
        terms: Terms,
        chat: &Chat,
        said: &Item,
    ) -> Result<bool, Error> {
        let last_thread = parent.document(Suspicion::doc()).await?.and_then(|it| it.last_mention.clone());
        let last_thread = last_thread.map(|root| Chat::new(format!("{}/{root}", chat.id), ChatKind::Thread));
        let mut receive = Receive::new(terms, chat, vec![Item { role: Role::Mention, ..said.clone() }]);
        if let Some(thread) = last_thread
            && let Some(thread) = self.conversation(&thread).await?
        {
            receive.sent_in_thread = thread.read(LastSend::of).await?;
        }
        self.request(parent, receive).await?;
        self.has_received(chat, &said.aside().id).await
    }

    async fn enter_thread(
        &self,
        parent: &Conversation,
        chat: &Chat,
        inner: &Chat,
        terms: &Terms,
        thread: &Thread,
        root: impl Future<Output = Option<Root>> + Send,
    ) -> Result<Conversation, Error> {
        let conversation = match self.conversation(inner).await? {
            Some(conversation) => conversation,
            None => match self.fork(parent, terms, thread, root).await {
                Err(Error::NameTaken(name)) => self.harness().find(&name).await?,
                forked => forked?,
            },
        };
        let record =
            Record { parent: Some(chat.id.clone()), by_config: true, ..self.record(inner, Some(&conversation)) };
        self.harness().commit(|tx| record.clone().heard(tx)).await?;
        Ok(conversation)
    }

    async fn fork(
        &self,
        parent: &Conversation,
        terms: &Terms,
        thread: &Thread,
        root: impl Future<Output = Option<Root>> + Send,
    ) -> Result<Conversation, Error> {
        let (mut new, mut at) = (self.new_conversation(terms), entry_of(parent, &thread.root).await?);
        if at.is_none() {
            match root.await {
                Some(Root::Answer(answer)) => at = parent.entry(answer).await.ok().map(|entry| entry.id),
                Some(Root::Message(message)) => {
                    let item = self.context(*message).await;
                    new = new.init(move |tx| item.note(tx));
                }
                None => {}
            }
        }
        match at.or(parent.read(|reader| reader.newest_entry()).await?) {
            Some(at) => parent.fork(at, new.dependant()).await,
            None => self.harness().create(new).await,
        }
    }
}

/// The entry that a message became. One that is still queued has none.
async fn entry_of(conversation: &Conversation, id: &str) -> Result<Option<EntryId>, Error> {
    let find = |reader: &Reader<'_>| Ok(reader.submission_by_request(id)?.and_then(|found| found.state.entry()));
    conversation.read(find).await
}
