//! Telling a run that is still to be finished from one that ended long ago, with nobody to print its outcome.

use abide::{
    Conversation, Entry, EntryRange, Error,
    message::Stop,
    operations::Staleness,
    record::{SubmissionRecord, SubmissionState},
};

use super::background::Background;

/// How old an input's outcome is, if that is too old to print as new, and the model has no more to do for it.
pub(crate) async fn stale_outcome(
    conversation: &Conversation,
    input: &SubmissionRecord,
) -> Result<Option<Staleness>, Error> {
    let ended_at = match input.state {
        SubmissionState::Queued { .. } => None,
        SubmissionState::Done { answer: Some(answer), .. } => Some(conversation.entry(answer).await?.at),
        // An answer is stored before the hooks that look at it have run.
        SubmissionState::Placed { .. } => {
            conversation.entries(EntryRange::ALL.last(1)).await?.pop().filter(is_answer).map(|entry| entry.at)
        }
        _ => Some(input.at),
    };
    let Some(age) = ended_at.and_then(|at| Staleness::of(at, conversation.harness().now())) else { return Ok(None) };
    let mut background = Background::default();
    background.add(conversation, input).await?;
    let awaits_reports = background.has_subagents() && background.is_working(conversation).await?;
    Ok((!awaits_reports).then_some(age))
}

/// Whether an entry is a reply that ends its run.
pub(crate) fn is_answer(entry: &Entry) -> bool {
    entry.reply().is_some_and(|reply| matches!(reply.stop, Stop::End | Stop::Length) && reply.calls().next().is_none())
}
