//! Conversations and texts in brief.

use abide_harness::{
    Conversation, ConversationId, ConversationRecord, EntryId, EntryRange, Error, Handover, Sharing, TaskId, Timestamp,
    kind,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{chats::ChatFacts, user::User};

/// How many entries are searched for a first input.
const OPENING: usize = 3;

/// How many characters of that input make a title.
const TITLE_LENGTH: usize = 80;

/// A conversation, as a list shows it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ConversationSummary {
    /// Its id.
    pub id: ConversationId,
    /// Its unique name, as the caller can use it.
    pub name: Option<String>,
    /// The title of its chat, or else its name, or else the start of its first input. Empty if it has none of these.
    pub title: String,
    /// The same, but that of a fork without a name starts with `Fork` and a part of its id.
    // A server of 0.1.0 sends none.
    #[serde(default)]
    #[schemars(!default)]
    pub distinct_title: String,
    /// The channel that its answers are sent to, if it is a chat's.
    pub channel: Option<String>,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its newest entry was written.
    pub active_at: Timestamp,
    /// Whether it has a run.
    pub busy: bool,
    /// Whether people other than the operator write to it.
    pub shared: bool,
    /// Whether it is out of the usual lists.
    #[serde(default)]
    #[schemars(!default)]
    pub archived: bool,
    /// Where it branched off.
    pub fork: Option<ForkPoint>,
    /// What started it, if it is a subagent.
    pub owner: Option<Owner>,
}

/// Where a fork branched off.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ForkPoint {
    /// The conversation that was forked.
    pub parent: ConversationId,
    /// The last inherited entry.
    pub at: EntryId,
}

/// What started a subagent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Owner {
    /// The conversation above it.
    pub conversation: ConversationId,
    /// The task that owns it.
    pub task: TaskId,
}

impl User {
    /// The title by which a list tells a conversation from others.
    pub async fn title(&self, conversation: &Conversation) -> Result<String, Error> {
        let record = record_as_listed(conversation).await?;
        let chat = self.chat_of(&record).await?;
        Ok(distinct(&self.plain_title(&record, chat.as_ref()).await?, &record))
    }

    /// A conversation, as a list shows it to them.
    pub async fn summarize(&self, conversation: &Conversation) -> Result<ConversationSummary, Error> {
        let record = record_as_listed(conversation).await?;
        let chat = self.chat_of(&record).await?;
        let title = self.plain_title(&record, chat.as_ref()).await?;
        let newest = conversation.entries(EntryRange::ALL.last(1)).await?.pop();
        Ok(ConversationSummary {
            id: record.id,
            name: record.name.as_deref().map(|name| self.known_name(name).into()),
            distinct_title: distinct(&title, &record),
            title,
            channel: chat.map(|chat| chat.channel),
            created_at: record.created_at,
            active_at: newest.map_or(record.created_at, |entry| entry.at.max(record.created_at)),
            busy: conversation.is_busy().await?,
            shared: conversation.read(Sharing::of).await?.is_some(),
            archived: conversation.is_archived().await?,
            fork: record.fork.map(|fork| ForkPoint { parent: fork.parent, at: fork.at }),
            owner: record.owner.as_ref().map(|owner| Owner { conversation: owner.conversation, task: owner.task }),
        })
    }

    /// The chat that a conversation's answers are for.
    pub async fn chat_of(&self, record: &ConversationRecord) -> Result<Option<ChatFacts>, Error> {
        self.chats().chat_of(record).await
    }

    pub(crate) async fn plain_title(
        &self,
        record: &ConversationRecord,
        chat: Option<&ChatFacts>,
    ) -> Result<String, Error> {
        if let Some(chat) = chat {
            return Ok(chat.title.clone());
        }
        if let Some(name) = &record.name {
            return Ok(self.title_for(name));
        }
        let opening = match record.fork {
            Some(_) => self.harness().conversation_by_id(record.id).entries(EntryRange::ALL.first(OPENING)).await?,
            None => self.harness().opening(record.id, OPENING).await?,
        };
        let input = opening.iter().find(|entry| entry.kind == kind::USER);
        Ok(input.map(|input| start_of(&input.text(), TITLE_LENGTH)).unwrap_or_default())
    }
}

/// Its record, with the name that leads to it.
async fn record_as_listed(conversation: &Conversation) -> Result<ConversationRecord, Error> {
    let mut record = ConversationRecord::clone(&*conversation.record().await?);
    if record.fork.is_some()
        && let Some(original) = conversation.stands_for().await?
    {
        record.name.clone_from(&original.record().await?.name);
    } else if record.name.is_some() && conversation.read(Handover::of).await?.is_some() {
        record.name = None;
    }
    Ok(record)
}

/// A fork without a name has its parent's first input. What tells it apart goes first, where it is not cut off.
fn distinct(title: &str, record: &ConversationRecord) -> String {
    if record.fork.is_none() || record.name.is_some() || record.owner.is_some() {
        return title.into();
    }
    let id = record.id.to_string();
    let tree = id.rsplit_once('-').map_or(&*id, |(tree, _)| tree);
    let end = &tree[tree.len().saturating_sub(4)..];
    if title.is_empty() { format!("Fork {end}") } else { format!("Fork {end}: {title}") }
}

/// The first `length` characters of a text, on one line.
pub fn start_of(text: &str, length: usize) -> String {
    let mut letters = text.split_whitespace().flat_map(|word| [" ", word]).skip(1).flat_map(str::chars);
    let start: String = letters.by_ref().take(length).collect();
    if letters.next().is_some() { format!("{}…", start.trim_end()) } else { start }
}
