//! The commits of an erasure. They reach a tree in any process.

use std::mem;

use abide_core::{
    Document, EntryId, EntryRange, Error, NewEntry, Request, SubmissionState, Task, TaskId, TreeId, Tx,
    storage::Erasure,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::tombstone::{Quotations, is_tombstone};
use crate::{
    Conversation, Entry, Harness, Message,
    compaction::Compaction,
    entry::Body,
    inbox::{RunNotes, queued},
    kind,
};

/// About how much goes into one commit, so that it fits into a piece of mail and holds up no other tree.
const COMMIT_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Rewrite(Erasure);

impl Request for Rewrite {
    const KIND: &str = "abide.erase";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        let mut erasure = self.0.clone();
        for open in tx.open_submissions() {
            if let SubmissionState::Queued { item } = &open.state {
                erasure.blobs.retain(|blob| !item.as_str().contains(&blob.to_string()));
            }
        }
        tx.erase(erasure)
    }
}

/// Stores an erasure, in as many commits as it takes, newest records first.
pub(super) async fn rewrite(harness: &Harness, tree: TreeId, mut all: Erasure) -> Result<(), Error> {
    while !all.is_empty() {
        let (mut part, mut bytes) = (Erasure::default(), 0);
        while bytes < COMMIT_BYTES {
            bytes += if let Some((number, task)) = all.tasks.pop_last() {
                let weight = serde_json::to_string(&task)?.len();
                part.tasks.insert(number, task);
                weight
            } else if let Some((number, submission)) = all.submissions.pop_last() {
                let weight = serde_json::to_string(&submission)?.len();
                part.submissions.insert(number, submission);
                weight
            } else if let Some((number, entry)) = all.entries.pop_last() {
                let weight = entry.1.as_ref().map_or(0, |new| new.content.as_str().len());
                part.entries.insert(number, entry);
                weight
            } else {
                part.blobs = mem::take(&mut all.blobs);
                break;
            } + 256;
        }
        harness.engine().request(tree.root(), &Rewrite(part)).await?;
    }
    Ok(())
}

/// Records an erasure in a conversation, after which contexts and views are built anew, and stops the summaries that
/// are being made from what was erased.
#[derive(Serialize, Deserialize)]
pub(crate) struct Announce {
    of: String,
    by: String,
    /// Whether the words of the last run's failure quote what was erased.
    blanks_failure: bool,
    fallback: Option<Fallback>,
}

/// Where context starts in place of a summary that was erased. The next turn summarizes again from there.
#[derive(Serialize, Deserialize)]
struct Fallback {
    instead_of: EntryId,
    start: EntryId,
    messages: Vec<Message>,
}

impl Request for Announce {
    const KIND: &str = "abide.announce_erasure";
    /// The compactions that it aborted.
    type Verdict = Vec<TaskId>;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Vec<TaskId>, Error> {
        for (submission, _) in queued(tx)?.iter().filter(|(_, item)| item.kind == kind::COMPACTION) {
            tx.withdraw(submission.id)?;
        }
        let compactions = tx.live_tasks().filter(|task| task.kind == Compaction::KIND);
        let compactions: Vec<_> = compactions.map(|task| task.id).collect();
        compactions.iter().try_for_each(|task| tx.abort_task(*task))?;

        let body = Body { data: json!({ "of": self.of }), ..Body::default() };
        let record = tx.append(NewEntry::new(kind::ERASURE, &body).author(Some(self.by.clone())))?;
        let head = tx.head()?.map(|head| head.entry);
        if let Some(Fallback { start, messages, .. }) =
            self.fallback.as_ref().filter(|new| Some(new.instead_of) == head)
        {
            let kind = if messages.is_empty() { kind::ERASURE } else { kind::COMPACTION };
            tx.append(NewEntry::new(kind, &Body { messages: messages.clone(), ..Body::default() }).head(*start))?;
        }
        tx.overwrite(RunNotes::doc(), |notes| {
            notes.erased_at = Some(record);
            if let Some(failure) = notes.failure.as_mut().filter(|_| self.blanks_failure) {
                failure.message = "its cause was erased".into();
            }
        })?;
        Ok(compactions)
    }
}

pub(super) async fn announce(
    conversation: &Conversation,
    of: &str,
    by: &str,
    quotations: &Quotations,
) -> Result<(), Error> {
    let failure = conversation.read(RunNotes::of).await?.failure.clone();
    let blanks_failure = failure.is_some_and(|mut failure| quotations.remove_from_text(&mut failure.message));
    let announce = Announce { of: of.into(), by: by.into(), blanks_failure, fallback: fallback(conversation).await? };
    let compactions = conversation.engine().request(conversation.id(), &announce).await?;
    if compactions.is_empty() {
        return Ok(());
    }
    // Their checkpoints hold pieces of summaries.
    conversation.harness().wait_until_ended(conversation.id(), &compactions).await
}

async fn fallback(conversation: &Conversation) -> Result<Option<Fallback>, Error> {
    let head_before = async |entry: Option<EntryId>| {
        Ok::<_, Error>(conversation.entries(EntryRange::ALL.before(entry).heads().last(1)).await?.pop())
    };
    let is_erased_summary = |entry: &Entry| entry.head != Some(entry.id) && is_tombstone(entry);
    let Some(erased) = head_before(None).await?.filter(is_erased_summary) else { return Ok(None) };
    let mut earlier = head_before(Some(erased.id)).await?;
    while let Some(summary) = earlier.take_if(|entry| is_erased_summary(entry)) {
        earlier = head_before(Some(summary.id)).await?;
    }
    let (start, messages) = match earlier {
        Some(head) => (head.head, head.messages),
        None => (conversation.entries(EntryRange::ALL.first(1)).await?.pop().map(|first| first.id), Vec::new()),
    };
    Ok(start.map(|start| Fallback { instead_of: erased.id, start, messages }))
}
