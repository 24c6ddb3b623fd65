//! Which conversation a chat goes on in.
//!
//! Going back to an earlier message makes a fork, which stands for the chat from then on, on everyone's page.

use std::{collections::BTreeSet, sync::Arc};

use abide_app::is_automatic;
use abide_harness::{
    Conversation, ConversationId, Doc, Document, DocumentScope, EntryId, EntryRange, Error, Order, Page, Reader,
    SubmissionId, SubmissionRecord, kind,
};
use serde::{Deserialize, Serialize};

use super::{Terms, message::message_id};
use crate::{
    access::Caller,
    http::{App, Refusal, Result},
};

/// How many entries are read at once, and how many of a tree's submissions are searched for a page's latest.
const PAGE: usize = 50;

/// What the store keeps of one token's page.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Bookmark {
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
    /// The person behind a back end's token whose page it is, if that was said.
    pub(crate) author: Option<String>,
    pub(super) resumptions: u64,
    /// Whether guests may read the page.
    pub(super) is_shared: bool,
}

/// A message that has arrived before.
pub(crate) struct Known {
    pub(crate) entry: EntryId,
    /// Who wrote it, and the messages since.
    pub(crate) authors: BTreeSet<Option<String>>,
}

impl Chat {
    /// A page keeps its id when its chat is renamed.
    pub(crate) async fn find(app: &App, caller: &Caller, id: &str) -> Result<Option<Self>> {
        if let Some(found) = caller.find_holder(id).await? {
            return Self::of(app, caller.clone(), found).await.map(Some);
        }
        let Some(renamed) = caller.find_renamed(id).await? else { return Ok(None) };
        let chat = Self::of(app, caller.clone(), renamed).await?;
        // Only a page that has written there.
        for version in chat.conversation.all_versions().await?.into_iter().rev() {
            let earlier = Self { conversation: app.harness.conversation_by_id(version), ..chat.clone() };
            if earlier.latest_input().await?.is_some() {
                return Ok(Some(chat));
            }
        }
        Ok(None)
    }

    pub(crate) async fn of(app: &App, mut caller: Caller, found: Conversation) -> Result<Self> {
        let first = found.original().await?;
        let conversation = first.latest_version().await?.unwrap_or_else(|| first.clone());
        if !caller.sees(conversation.id().tree) {
            // It may have been made since the request came.
            caller = caller.refreshed(app).await?;
        }
        let conversation = if caller.sees(conversation.id().tree) { conversation } else { found };
        let mut chat = Self { caller, first: first.id(), conversation, author: None, resumptions: 0, is_shared: false };
        chat.resumptions = app.harness.document(chat.bookmark()).await?.map_or(0, |bookmark| bookmark.resumptions);
        chat.is_shared = chat.conversation.sharing().await?.is_some();
        chat.caller.watch_over(chat.conversation.id().tree);
        Ok(chat)
    }

    /// Makes it shared, before a guest's text reaches it.
    pub(crate) async fn share(&mut self) -> Result<()> {
        self.conversation.harness().conversation_by_id(self.first).share().await?;
        self.conversation.share().await?;
        self.is_shared = true;
        Ok(())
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

    /// The input that the page ends with.
    pub(crate) async fn latest_input(&self) -> Result<Option<SubmissionRecord>> {
        self.if_from_page(self.own_inputs().await?.into_iter().next()).await
    }

    /// The page's oldest input that has no answer yet.
    pub(super) async fn input_under_way(&self) -> Result<Option<SubmissionRecord>> {
        self.if_from_page(self.own_inputs().await?.into_iter().rfind(|input| !input.state.is_settled())).await
    }

    /// The newest first. One that was withdrawn is on no page.
    async fn own_inputs(&self) -> Result<Vec<SubmissionRecord>> {
        let id = self.conversation.id();
        let newest = Page { after: None, limit: PAGE };
        let mut inputs = self.conversation.harness().submissions(id.tree, Order::NewestFirst, newest).await?;
        inputs.retain(|input| {
            let is_own = input.request_id.as_ref().is_some_and(|id| self.caller.own_request_id(id).is_some());
            let was_withdrawn = input.state.is_settled() && input.state.entry().is_none();
            input.conversation == id && is_own && self.is_for(input.author.as_deref()) && !was_withdrawn
        });
        Ok(inputs)
    }

    pub(super) fn is_for(&self, author: Option<&str>) -> bool {
        self.author.is_none() || self.author.as_deref() == author
    }

    async fn if_from_page(&self, input: Option<SubmissionRecord>) -> Result<Option<SubmissionRecord>> {
        let Some(input) = input else { return Ok(None) };
        let is_from_page = input.state.entry().is_none() || self.terms_of(&input).await?.is_some();
        Ok(is_from_page.then_some(input))
    }

    pub(super) async fn terms_of(&self, input: &SubmissionRecord) -> Result<Option<Terms>> {
        let Some(entry) = input.state.entry() else { return Ok(None) };
        Ok(Terms::of(&self.conversation.entry(entry).await?))
    }

    /// Finds a message, looking back as far as the user's message before it. Without that, only one that `is_redone` is
    /// looked for. What a page lacks stays, since it may only have been loaded earlier.
    pub(crate) async fn known(&self, message: &str, previous: Option<&str>, is_redone: bool) -> Result<Option<Known>> {
        let mut authors = BTreeSet::new();
        let mut before = None;
        while previous.is_some() || is_redone {
            let entries = self.conversation.entries(EntryRange::ALL.before(before).last(PAGE)).await?;
            let Some(oldest) = entries.first() else { break };
            before = Some(oldest.id);
            for entry in entries.iter().rev() {
                let id = message_id(&self.caller, entry);
                if id.is_some() && id.as_deref() == previous {
                    return Ok(None);
                }
                // A reset is the operator's, and no guest's to take back.
                authors.extend((entry.kind == kind::RESET).then(|| entry.author.clone()));
                authors.extend(id.as_ref().map(|_| entry.author.clone()));
                if id.as_deref() == Some(message) {
                    return Ok(Some(Known { entry: entry.id, authors }));
                }
            }
        }
        Ok(None)
    }

    /// Goes on in a fork that ends just before a message. A guest cannot take back what others have written.
    pub(crate) async fn go_back(&mut self, app: &App, known: Known, guest: Option<&str>) -> Result<()> {
        let Known { entry, mut authors } = known;
        let waiting = |reader: &Reader<'_>| Ok(Vec::from_iter(reader.open_submissions().map(|it| it.author.clone())));
        authors.extend(self.conversation.read(waiting).await?);
        authors.retain(|author| !author.as_deref().is_some_and(is_automatic));
        if guest.is_some_and(|guest| authors.iter().any(|author| author.as_deref() != Some(guest))) {
            return Err(Refusal::conflict(
                "changed",
                "others have written since, so this message cannot be taken back",
            ));
        }
        if self.conversation.has_work_across(entry).await? {
            let why = "an earlier call or subagent is still at work, or has reported since, so this message cannot be \
                       taken back";
            return Err(Refusal::conflict("changed", why));
        }
        let new = self.caller.new_version(&self.conversation).await?;
        let new = app.tokens.open_version(new, self.conversation.id(), self.first).await?;
        self.conversation = self.conversation.hand_over(entry, new).await?;
        self.caller = self.caller.refreshed(app).await?;
        Ok(())
    }

    pub(crate) async fn stop_run(&self) -> Result<()> {
        match self.input_under_way().await? {
            Some(input) => self.stop(input.id).await,
            None => Ok(()),
        }
    }

    pub(crate) async fn stop(&self, input: SubmissionId) -> Result<()> {
        match self.conversation.stop_input(input).await {
            Err(Error::NotFound(_)) => Ok(()),
            stopped => Ok(stopped?),
        }
    }
}
