//! Context assembly: what a model sees is a pure function of the visible entries up to a cutoff.

mod assemble;
mod prompt;
pub(crate) mod tokens;

use std::{collections::BTreeMap, sync::Arc};

use abide_core::{Attachment, ConversationId, Engine, EntryId, EntryRange, Error};
use parking_lot::Mutex;

pub use self::assemble::Context;
use crate::{Entry, Prompt, kind};

/// The entries that make up context at `cutoff`, in the order in which they count, with edits applied.
pub(crate) async fn active_entries(
    engine: &Engine,
    conversation: ConversationId,
    cutoff: EntryId,
) -> Result<Vec<Entry>, Error> {
    let range = EntryRange::ALL.through(cutoff);
    let head = match engine.read(conversation, |reader| reader.head()).await? {
        Some(newest) if newest.entry.number > cutoff.number => {
            let older = engine.entries(conversation, range.heads().last(1)).await?.pop();
            older.and_then(|entry| abide_core::Head::of(&entry))
        }
        newest => newest,
    };
    let stored = engine.entries(conversation, head.map_or(range, |head| range.from(head.start))).await?;
    let mut entries = stored.into_iter().map(|entry| Entry::read(&entry)).collect::<Result<Vec<_>, _>>()?;

    // Collecting in order lets the newest edit of each target win.
    let edits = entries.iter().flat_map(|entry| &entry.edits);
    let mut edits: BTreeMap<_, _> = edits.map(|edit| (edit.target, edit.messages.clone())).collect();
    for entry in &mut entries {
        if let Some(messages) = edits.remove(&entry.id) {
            entry.messages = messages;
        }
    }
    if let Some(head) = head {
        // A summary is stored after the entries that it keeps, but comes before them. The prompt is declared anew
        // after it, so older changes to it no longer count.
        let outdated = |entry: &Entry| entry.kind == kind::SYSTEM && entry.id.number < head.entry.number;
        entries.retain(|entry| entry.id == head.entry || (entry.head.is_none() && !outdated(entry)));
        entries.sort_by_key(|entry| entry.id != head.entry);
    }
    Ok(entries)
}

pub(crate) async fn assemble(engine: &Engine, conversation: ConversationId, cutoff: EntryId) -> Result<Context, Error> {
    Ok(Context::from_entries(active_entries(engine, conversation, cutoff).await?, cutoff))
}

/// The context of a conversation's latest request. The next one extends it in place, so a turn costs only its new
/// entries however long the conversation is.
#[derive(Default)]
pub(crate) struct ContextCache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    context: Option<Context>,
    /// The prompt that was declared before the newest head.
    earlier_prompt: Arc<Prompt>,
}

impl Attachment for ContextCache {
    fn bytes(&self) -> usize {
        self.0.lock().context.as_ref().map_or(0, Context::bytes)
    }
}

impl ContextCache {
    /// The context at `cutoff`. Drop it before the next call, or that call must copy it.
    pub(crate) async fn at(
        &self,
        engine: &Engine,
        conversation: ConversationId,
        cutoff: EntryId,
    ) -> Result<Context, Error> {
        let cached = self.0.lock().context.as_ref().map(Context::cutoff);
        if let Some(known) = cached.filter(|known| known.number <= cutoff.number) {
            let new = if known == cutoff {
                Vec::new()
            } else {
                engine.entries(conversation, EntryRange::ALL.after(known).through(cutoff)).await?
            };
            let new = new.iter().map(|entry| Entry::read(entry)).collect::<Result<Vec<_>, _>>()?;
            let only_adds = new.iter().all(|entry| entry.head.is_none() && entry.edits.is_empty());
            if let Some(context) = self.0.lock().context.as_mut().filter(|old| only_adds && old.cutoff() == known) {
                context.extend(new, cutoff);
                return Ok(context.clone());
            }
        }

        let context = assemble(engine, conversation, cutoff).await?;
        let mut cached = self.0.lock();
        if let Some(old) = cached.context.replace(context.clone()).filter(Context::has_baseline) {
            cached.earlier_prompt = old.prompt().clone();
        }
        Ok(context)
    }

    pub(crate) fn earlier_prompt(&self) -> Arc<Prompt> {
        self.0.lock().earlier_prompt.clone()
    }
}
