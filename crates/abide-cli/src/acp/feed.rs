//! Keeps the editor up to date with a conversation and the calls of its subagents.
//!
//! History and news are told by the same code from one cursor, so nothing can fall between them or be told twice.

use std::collections::{BTreeMap, BTreeSet};

use abide::{
    Approval, Conversation, ConversationId, Entry, EntryId, EntryRange, Submission, Watch, kind,
    message::Content,
    view::{ConversationWatch, Status, View},
};
use agent_client_protocol::v1::schema::{SessionUpdate, ToolCallId};
use anyhow::{Context, Result};

use super::{
    calls::Calls,
    content,
    editor::{Editor, chunk},
    reply::Replies,
};
use crate::{mentions, session::PAGE};

pub(super) struct Feed {
    editor: Editor,
    conversation: Conversation,
    replies: Replies,
    places: BTreeMap<ConversationId, Place>,
    /// The subagents that were at work at the last look.
    working: BTreeSet<ConversationId>,
    /// The newest entry when the conversation was loaded. Subagents that had finished by then are not replayed.
    loaded_at: Option<EntryId>,
    is_replaying: bool,
}

/// How far one conversation of the tree has been told.
struct Place {
    told: Option<EntryId>,
    calls: Calls,
    /// A subagent has none while it rests.
    watch: Option<ConversationWatch>,
}

impl Feed {
    /// Tells the whole history.
    pub(super) async fn replay(editor: Editor, conversation: Conversation) -> Result<Self> {
        let mut feed = Self {
            replies: Replies::new(editor.clone()),
            editor,
            conversation,
            places: BTreeMap::new(),
            working: BTreeSet::new(),
            loaded_at: None,
            is_replaying: true,
        };
        feed.catch_up(&[]).await?;
        feed.loaded_at = feed.places.get(&feed.conversation.id()).and_then(|place| place.told);
        feed.is_replaying = false;
        Ok(feed)
    }

    /// Tells all that is new, and gives the status as of then. The editor has shown the `own` inputs itself.
    pub(super) async fn catch_up(&mut self, own: &[Submission]) -> Result<Status> {
        let root = self.conversation.id();
        let status = self.tell(root, own).await?;
        let working = self.conversation.read(|reader| {
            Ok(BTreeSet::from_iter(reader.live_tasks_of_tree().map(|task| task.conversation).filter(|id| *id != root)))
        });
        let working = working.await?;
        for id in &working | &self.working {
            self.tell(id, &[]).await?;
        }
        for (_, resting) in self.places.iter_mut().filter(|(id, _)| **id != root && !working.contains(id)) {
            resting.watch = None;
        }
        self.working = working;
        Ok(status)
    }

    /// The editor's id of the call that waits for this approval.
    pub(super) fn call_awaiting(&self, approval: &Approval) -> Option<ToolCallId> {
        let place = self.places.get(&approval.conversation)?;
        place.calls.awaiting(approval, &place.watch.as_ref()?.view()?.status)
    }

    async fn tell(&mut self, id: ConversationId, own: &[Submission]) -> Result<Status> {
        let conversation = self.conversation.harness().conversation_by_id(id);
        let mut place = self.places.remove(&id).unwrap_or_else(|| Place {
            told: self.loaded_at,
            calls: Calls::new(self.editor.clone(), conversation.clone()),
            watch: None,
        });
        let Place { told, calls, watch } = &mut place;
        let watch = watch.get_or_insert_with(|| conversation.watch());
        watch.poll().await?;
        let view = watch.view().context("a watch has given no view")?;

        while let Some(newest) = view.entries.last().filter(|it| told.is_none_or(|told| told.number < it.id.number)) {
            let page = conversation.entries(EntryRange::ALL.after(*told).through(newest.id).first(PAGE)).await?;
            *told = Some(page.last().unwrap_or(newest).id);
            for entry in &page {
                self.tell_entry(entry, view, calls, own).await?;
            }
        }
        calls.tell_progress(view).await?;
        if id == self.conversation.id() {
            if self.is_replaying {
                self.replies.distrust_stream(view);
            }
            self.replies.tell_stream(view);
        }
        let status = view.status.clone();
        self.places.insert(id, place);
        Ok(status)
    }

    async fn tell_entry(&mut self, entry: &Entry, view: &View, calls: &mut Calls, own: &[Submission]) -> Result<()> {
        if view.id == self.conversation.id() {
            self.tell_words(entry, own).await?;
        } else if entry.conversation != view.id {
            // A subagent that began as a fork has inherited it.
            return Ok(());
        }
        // A subagent's calls belong before its result, and it may have come and gone between two looks.
        if let Some(subagent) = self.subagent_in(entry).await? {
            Box::pin(self.tell(subagent, &[])).await?;
        }
        calls.tell_entry(entry, &view.status).await
    }

    /// The subagent whose result this is. Any tool could put an id into its details, so the record has to agree.
    async fn subagent_in(&self, entry: &Entry) -> Result<Option<ConversationId>> {
        let named = entry.result().and_then(|result| result.details["subagent"].as_str()?.parse().ok());
        let is_nearby = |id: &ConversationId| id.tree == self.conversation.id().tree && !self.is_replaying;
        let Some(id) = named.filter(is_nearby) else { return Ok(None) };
        let record = match self.conversation.harness().conversation_by_id(id).record().await {
            Err(abide::Error::NotFound(_)) => return Ok(None),
            record => record?,
        };
        Ok(record.owner.as_ref().is_some_and(|owner| owner.conversation == entry.conversation).then_some(id))
    }

    async fn tell_words(&mut self, entry: &Entry, own: &[Submission]) -> Result<()> {
        match &*entry.kind {
            kind::ASSISTANT => entry.reply().into_iter().for_each(|reply| self.replies.tell_stored(reply)),
            kind::USER => {
                self.replies.end_run();
                for input in own {
                    if input.record().await?.state.entry() == Some(entry.id) {
                        return Ok(());
                    }
                }
                self.tell_input(entry).await?;
            }
            kind::COMPACTION => self.editor.note("From here on, the model has a summary of the earlier messages."),
            kind::RESET => self.editor.note("From here on, the model does not see the earlier messages."),
            _ => {}
        }
        Ok(())
    }

    async fn tell_input(&self, entry: &Entry) -> Result<()> {
        let message = self.editor.new_message();
        // A subagent's report must not pass for the person's words.
        let is_report = entry.author.as_ref().is_some_and(|author| author.parse::<ConversationId>().is_ok());
        let update = if is_report { SessionUpdate::AgentThoughtChunk } else { SessionUpdate::UserMessageChunk };
        for part in entry.messages.iter().flat_map(|message| message.content()) {
            let content = match part {
                Content::Text(text) => mentions::typed(text).into(),
                Content::Image(image) => content::image(self.conversation.harness(), image).await?,
            };
            self.editor.update(update(chunk(content, &message)));
        }
        Ok(())
    }
}
