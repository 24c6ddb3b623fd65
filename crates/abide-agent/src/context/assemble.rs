//! Turning entries into a list of messages that every provider accepts.

use std::{
    collections::{BTreeSet, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use abide_core::{BlobId, EntryId};

use super::tokens;
use crate::{CallError, Content, Entry, Message, Prompt, PromptChange, Reply, Stop, ToolResult};

/// What a model sees of a conversation at one entry. Clones share their content.
#[derive(Clone, Debug)]
pub struct Context {
    cutoff: EntryId,
    messages: Arc<Vec<Message>>,
    prompt: Arc<Prompt>,
    has_baseline: bool,
    /// Where the results of the latest reply stand among the messages, for those that are still placeholders.
    unanswered: Vec<usize>,
    images: Arc<BTreeSet<BlobId>>,
    /// Hashes of the call ids in use.
    call_ids: Arc<HashSet<u64>>,
    /// Replies before this entry number were given another context, so their token counts say nothing about this one.
    counts_from: u64,
    tokens: u64,
    bytes: usize,
}

fn hash(call_id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(call_id)
}

impl Context {
    pub(super) fn from_entries(entries: Vec<Entry>, cutoff: EntryId) -> Self {
        let rewrites = entries.iter().filter(|entry| entry.head.is_some() || !entry.edits.is_empty());
        let mut context = Self {
            cutoff,
            messages: Arc::default(),
            prompt: Arc::default(),
            has_baseline: false,
            unanswered: Vec::new(),
            images: Arc::default(),
            call_ids: Arc::default(),
            counts_from: rewrites.map(|entry| entry.id.number).max().unwrap_or(0),
            tokens: 0,
            bytes: 0,
        };
        context.extend(entries, cutoff);
        context
    }

    /// The last entry that it covers.
    pub fn cutoff(&self) -> EntryId {
        self.cutoff
    }

    /// The messages, as [`ModelRequest::messages`](crate::ModelRequest::messages) describes them.
    pub fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    /// The system prompt and tools that the entries declare.
    pub fn prompt(&self) -> &Arc<Prompt> {
        &self.prompt
    }

    /// About how many tokens it has: what the provider last reported, plus an estimate for what came after.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    pub(crate) fn has_baseline(&self) -> bool {
        self.has_baseline
    }

    pub(crate) fn images(&self) -> impl Iterator<Item = BlobId> {
        self.images.iter().copied()
    }

    pub(crate) fn has_call(&self, id: &str) -> bool {
        self.call_ids.contains(&hash(id))
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it ends in something that a model can answer.
    pub(crate) fn awaits_answer(&self) -> bool {
        let last = self.messages.iter().rfind(|message| !matches!(message, Message::System(_)));
        matches!(last, Some(Message::User(_) | Message::ToolResult(_)))
    }

    pub(super) fn extend(&mut self, entries: Vec<Entry>, cutoff: EntryId) {
        self.cutoff = cutoff;
        for entry in entries {
            for message in entry.messages {
                self.add(message, entry.id.number > self.counts_from);
            }
        }
    }

    fn add(&mut self, message: Message, counts: bool) {
        let size = tokens::size(&message);
        let mut reported = None;
        match message {
            Message::Assistant(Reply { stop: Stop::Aborted | Stop::Error(_), .. }) => return,
            Message::Assistant(reply) => {
                reported = Some(reply.usage).filter(|usage| counts && usage.tokens() > usage.output);
                self.add_reply(reply);
            }
            Message::ToolResult(result) => {
                let is_its_place = |index: &usize| matches!(&self.messages[*index], Message::ToolResult(placeholder) if placeholder.call == result.call);
                let Some(position) = self.unanswered.iter().position(is_its_place) else { return };
                self.note_images(&result.content);
                Arc::make_mut(&mut self.messages)[self.unanswered.remove(position)] = Message::ToolResult(result);
            }
            Message::User(content) => {
                self.note_images(&content);
                Arc::make_mut(&mut self.messages).push(Message::User(content));
            }
            Message::System(change) => self.add_change(change),
        }
        self.bytes += size.bytes + 256;
        self.tokens = reported.map_or(self.tokens.saturating_add(size.tokens()), |usage| usage.tokens());
    }

    /// Each call gets a placeholder right behind the reply, which its result takes over whenever that comes.
    fn add_reply(&mut self, reply: Reply) {
        let placeholder = |call: &crate::ToolCall| {
            Message::ToolResult(ToolResult {
                call: call.id.clone(),
                tool: call.name.clone(),
                content: vec![Content::Text("This call has no result. It may or may not have run.".into())],
                error: Some(CallError::Missing),
                details: serde_json::Value::Null,
            })
        };
        let placeholders: Vec<_> = reply.calls().map(placeholder).collect();
        if !placeholders.is_empty() {
            Arc::make_mut(&mut self.call_ids).extend(reply.calls().map(|call| hash(&call.id)));
        }
        let messages = Arc::make_mut(&mut self.messages);
        messages.push(Message::Assistant(reply));
        self.unanswered = (messages.len()..messages.len() + placeholders.len()).collect();
        messages.extend(placeholders);
    }

    fn add_change(&mut self, change: PromptChange) {
        Arc::make_mut(&mut self.prompt).apply(&change);
        let leads = change.baseline && !std::mem::replace(&mut self.has_baseline, true);
        let messages = Arc::make_mut(&mut self.messages);
        if leads {
            // It replaces the changes before it, which would otherwise be replayed on top of it.
            let is_change = |message: &Message| matches!(message, Message::System(_));
            for index in &mut self.unanswered {
                *index = 1 + messages[..*index].iter().filter(|message| !is_change(message)).count();
            }
            messages.retain(|message| !is_change(message));
            messages.insert(0, Message::System(change));
        } else {
            messages.push(Message::System(change));
        }
    }

    fn note_images(&mut self, content: &[Content]) {
        for part in content {
            if let Content::Image(image) = part {
                Arc::make_mut(&mut self.images).insert(image.blob);
            }
        }
    }
}
