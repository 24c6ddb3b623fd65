//! Which conversation a chat goes on in.
//!
//! Going back to an earlier message makes a fork. The name stays with the first conversation, whose limits a shared chat's
//! forks follow, and whose erasure takes them along. Each token has its own latest fork, so nobody moves another's page.

use std::sync::Arc;

use abide_harness::{
    Abort, AgentTx, Conversation, ConversationId, Doc, Document, DocumentScope, Entry, EntryId, EntryRange, Error,
    Order, Page, SubmissionId, SubmissionRecord, Withdrawal, Write, kind,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Terms,
    message::{message_id, own_message_id},
};
use crate::{
    access::Caller,
    api::conversations::kept_by,
    http::{App, Refusal, Result},
};

/// How many entries are read at once, and how many of a tree's submissions are searched for a page's latest.
const PAGE: usize = 50;

/// What the store keeps of one token's page.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Bookmark {
    fork: Option<ConversationId>,
    /// How often an answer has been resumed, on any server.
    resumptions: u64,
}

impl Document for Bookmark {
    const KIND: &str = "abide.chat_page";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

/// A chat, as one caller has it.
#[derive(Clone)]
pub(crate) struct Chat {
    pub(crate) caller: Caller,
    /// The conversation that has its name.
    first: ConversationId,
    pub(crate) conversation: Conversation,
    pub(super) resumptions: u64,
}

/// Where a page's message stands in the conversation.
pub(crate) enum Position {
    Next,
    /// It has arrived before, as this entry.
    Known(EntryId),
    /// It is new, and the page has dropped this entry and all that follows it.
    InPlaceOf(EntryId),
}

impl Chat {
    pub(crate) async fn of(app: &App, caller: Caller, first: Conversation) -> Result<Self> {
        let mut chat = Self { caller, first: first.id(), conversation: first, resumptions: 0 };
        let bookmark = app.harness.document(chat.bookmark()).await?.unwrap_or_default();
        chat.resumptions = bookmark.resumptions;
        if let Some(fork) = bookmark.fork
            && let Some(fork) = chat.caller.find(&fork.to_string()).await?
        {
            chat.conversation = fork;
        }
        chat.caller.watch_over(chat.first.tree);
        Ok(chat)
    }

    fn bookmark(&self) -> Doc<Bookmark> {
        Bookmark::doc().key(format!("{} {}", self.first, self.caller.name))
    }

    /// Tells other servers that the page is back.
    pub(crate) async fn note_resumption(&mut self) -> Result<()> {
        let count = |bookmark: &mut Bookmark| {
            bookmark.resumptions += 1;
            bookmark.resumptions
        };
        self.resumptions = self.conversation.harness().commit(|tx| tx.edit(self.bookmark(), count)).await?;
        Ok(())
    }

    pub(super) async fn was_resumed_since(&self) -> Result<bool> {
        let bookmark = self.conversation.harness().document(self.bookmark()).await?;
        Ok(bookmark.is_some_and(|bookmark| bookmark.resumptions != self.resumptions))
    }

    /// The input that a message of the page became, unless that is inherited.
    pub(crate) async fn input(&self, message: &str) -> Result<Option<Arc<SubmissionRecord>>> {
        let request_id = self.caller.request_id(message)?;
        Ok(self.conversation.read(|reader| Ok(reader.submission_by_request(&request_id)?.cloned())).await?)
    }

    /// The caller's oldest input that has no answer yet, or else their latest.
    pub(crate) async fn latest_input(&self) -> Result<Option<SubmissionRecord>> {
        let id = self.conversation.id();
        let newest = Page { after: None, limit: PAGE };
        let mut inputs = self.conversation.harness().submissions(id.tree, Order::NewestFirst, newest).await?;
        let is_own = |id: &String| self.caller.own_request_id(id).is_some();
        inputs.retain(|input| input.conversation == id && input.request_id.as_ref().is_some_and(is_own));
        let unsettled = inputs.iter().rposition(|input| !input.state.is_settled());
        let Some(input) = inputs.into_iter().nth(unsettled.unwrap_or(0)) else { return Ok(None) };
        let is_from_page = input.state.entry().is_none() || self.terms_of(&input).await?.is_some();
        Ok(is_from_page.then_some(input))
    }

    pub(super) async fn terms_of(&self, input: &SubmissionRecord) -> Result<Option<Terms>> {
        let Some(entry) = input.state.entry() else { return Ok(None) };
        Ok(Terms::of(&self.conversation.entry(entry).await?))
    }

    /// Finds a message, looking back as far as the user's message before it. Without that, only one that is `redone` is
    /// looked for.
    pub(crate) async fn position_of(&self, message: &str, previous: Option<&str>, is_redone: bool) -> Result<Position> {
        let mut dropped = None;
        let mut before = None;
        while previous.is_some() || is_redone {
            let entries = self.conversation.entries(EntryRange::ALL.before(before).last(PAGE)).await?;
            let Some(oldest) = entries.first() else { break };
            before = Some(oldest.id);
            for entry in entries.iter().rev() {
                match message_id(&self.caller, entry) {
                    _ if is_fresh_start(entry) => return Ok(Position::Next),
                    Some(id) if id == message => return Ok(Position::Known(entry.id)),
                    Some(id) if Some(&*id) == previous => {
                        return Ok(dropped.map_or(Position::Next, Position::InPlaceOf));
                    }
                    _ if own_message_id(&self.caller, entry).is_some() => dropped = Some(entry.id),
                    _ => {}
                }
            }
        }
        Ok(Position::Next)
    }

    /// Goes on in a fork that ends just before this entry.
    pub(crate) async fn go_back(&mut self, app: &App, entry: EntryId) -> Result<()> {
        let mut new = self.caller.new_fork(&self.conversation, None).await?.version_of(self.first);
        if self.conversation.sharing().await?.is_some() {
            new = new.dependant_of(self.first);
        }
        let earlier = self.conversation.entries(EntryRange::ALL.before(entry).last(1)).await?.pop();
        if earlier.is_none() {
            // A fork has at least one entry.
            new = new.init(|tx| tx.write(Write::reset().data(json!({ Terms::KEY: true }))).map(drop));
        }
        let bookmark = self.bookmark();
        let new = kept_by(app, &self.caller, new).await?.init(move |tx| {
            let fork = Some(tx.conversation());
            tx.edit(bookmark.clone(), |bookmark| bookmark.fork = fork)
        });
        let fork = self.conversation.fork(earlier.map_or(entry, |earlier| earlier.id), new).await?;
        let left = std::mem::replace(&mut self.conversation, fork);
        if left.id() != self.first {
            left.set_archived(true).await?;
        }
        self.caller = self.caller.refreshed(app).await?;
        Ok(())
    }

    /// Withdraws an input, or aborts its run. Other people's inputs stay.
    pub(crate) async fn stop(&self, input: SubmissionId) -> Result<()> {
        match self.conversation.harness().submission(input).withdraw().await {
            Ok(Withdrawal::AlreadyPlaced) => {
                Ok(self.conversation.abort_with(Abort { keep_queued: true, ..Abort::default() }).await?)
            }
            Ok(_) | Err(Error::NotFound(_)) => Ok(()),
            Err(error) => Err(Refusal::from(error)),
        }
    }
}

/// Whether the page went back to before its first message here.
pub(super) fn is_fresh_start(entry: &Entry) -> bool {
    entry.kind == kind::RESET && entry.data.get(Terms::KEY).is_some()
}
