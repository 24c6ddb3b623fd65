//! Which of a run's words are for its chat.
//!
//! A model may answer in a reply that also makes a call, and then only confirm the call. It may as well narrate each
//! step, which nobody wants on their phone. The two are told apart without reading them, so in any language.

use abide_agent::{Conversation, Entry, EntryId, EntryRange, Error, Stop, kind};

/// How many entries before the answer are looked at.
const LOOK_BACK: usize = 100;
const MOST_EARLIER_PARTS: usize = 3;

/// Narration is shorter than this.
const SUBSTANTIAL_CHARS: usize = 200;

/// Its result tells a model nothing that an answer could be waiting for.
const SCHEDULE_TOOL: &str = "schedule";

/// The replies to send for a run that ended with this answer, oldest first.
pub(super) async fn parts(conversation: &Conversation, answer: EntryId) -> Result<Vec<Entry>, Error> {
    let answer = conversation.entry(answer).await?;
    let (last_words, mut parts) = (answer.text(), Vec::<Entry>::new());
    let earlier = conversation.entries(EntryRange::ALL.before(answer.id).last(LOOK_BACK)).await?;
    // A thread has its chat's entries before its own.
    let is_in_run = |entry: &Entry| {
        entry.id.tree == answer.id.tree
            && entry.kind != kind::USER
            && entry.reply().is_none_or(|it| it.stop != Stop::End)
    };
    for entry in earlier.into_iter().rev().take_while(is_in_run) {
        let text = entry.text();
        let is_said_later = parts.iter().chain([&answer]).any(|later| later.text().contains(text.trim()));
        if parts.len() < MOST_EARLIER_PARTS && !is_said_later && holds_an_answer(&entry, last_words.trim()) {
            parts.insert(0, entry);
        }
    }
    parts.extend(Some(answer).filter(|_| !last_words.trim().is_empty()));
    Ok(parts)
}

fn holds_an_answer(entry: &Entry, last_words: &str) -> bool {
    let Some(reply) = entry.reply().filter(|reply| reply.stop == Stop::ToolUse) else { return false };
    let length = entry.text().trim().chars().count();
    // A run that ends in silence has chosen to, as a scheduled check may.
    let outweighs = !last_words.is_empty() && length > last_words.chars().count();
    let only_schedules = reply.calls().all(|call| call.name == SCHEDULE_TOOL && call.arguments.contains("\"text\""));
    outweighs || length >= SUBSTANTIAL_CHARS || only_schedules
}
