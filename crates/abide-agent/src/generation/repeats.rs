//! Noticing a run that makes no progress: the same calls with the same results, alone or in a short cycle.

use std::time::Duration;

use abide_core::{Failure, TaskRecord, is_default};
use abide_vocabulary::{Content, Message};
use serde::{Deserialize, Serialize};

const LONGEST_CYCLE: usize = 4;
const WARN_AT: u32 = 3;
const STOP_AT: u32 = 10;

/// A call that takes this long is waiting for something, and may well be repeated until that comes.
const WAITING: Duration = Duration::from_secs(5);

pub(super) const WARNING: &str = "You have now repeated the same calls three times, with the same results. Doing so \
    again will change nothing, and the run will be stopped. Try another way, or tell the user what is in the way.";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Repeats {
    /// Checksums of the latest rounds, the newest first.
    #[serde(skip_serializing_if = "is_default")]
    recent: Vec<u32>,
    /// For each length of cycle, how many rounds in a row have equalled the one that many before them.
    #[serde(skip_serializing_if = "is_default")]
    streaks: [u32; LONGEST_CYCLE],
    /// Whether a round has ended that is not counted yet.
    #[serde(skip_serializing_if = "is_default")]
    is_due: bool,
}

pub(super) enum Advice {
    GoOn,
    Warn,
    Stop(Failure),
}

impl Repeats {
    /// Notes the end of a round. One in which a call waited starts the count afresh.
    pub(super) fn after_round(&mut self, has_waited: bool) {
        if has_waited {
            *self = Self::default();
        } else {
            self.is_due = true;
        }
    }

    /// Counts the round with which these messages end, unless it is counted.
    pub(super) fn judge(&mut self, messages: &[Message]) -> Advice {
        if !std::mem::take(&mut self.is_due) {
            return Advice::GoOn;
        }
        let round = checksum(messages);
        for (streak, earlier) in self.streaks.iter_mut().zip(&self.recent) {
            *streak = if *earlier == round { *streak + 1 } else { 0 };
        }
        self.recent.insert(0, round);
        self.recent.truncate(LONGEST_CYCLE);

        // A cycle that repeats is also a longer one that does, which needs no warning of its own.
        let cycles = (1..).zip(self.streaks).filter(|(length, streak)| *streak >= length * WARN_AT);
        match cycles.min() {
            Some((length, streak)) if streak >= length * STOP_AT => Advice::Stop(Failure::new(
                "no_progress",
                format!("the model repeated the same calls {STOP_AT} times, with the same results"),
            )),
            Some((length, streak)) if streak == length * WARN_AT => Advice::Warn,
            _ => Advice::GoOn,
        }
    }
}

/// Its time counts from when its tool first ran, so without any wait for approval.
pub(super) fn has_waited(call: &TaskRecord) -> bool {
    let first = call.trail.iter().find(|phase| phase.name == "execute");
    let last = call.trail.last();
    let span =
        first.zip(last).map(|(first, last)| last.at.since(first.at) + Duration::from_millis(last.ms.unwrap_or(0)));
    span.is_some_and(|span| span >= WAITING)
}

/// Of the last reply's calls and their results. Ids, prose and the order of keys differ without meaning anything.
fn checksum(messages: &[Message]) -> u32 {
    let mut sum = crc32fast::Hasher::new();
    let start = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
    for message in &messages[start.unwrap_or(0)..] {
        if let Message::Assistant(reply) = message {
            for call in reply.calls() {
                let mut arguments = call.tool_use().arguments;
                arguments.sort_all_objects();
                sum.update(format!("{} {arguments}\0", call.name).as_bytes());
            }
        }
        // After a handoff, its note is all that is left of the round.
        if matches!(message, Message::ToolResult(_)) || start.is_none() {
            for part in message.content() {
                match part {
                    Content::Text(text) => sum.update(text.as_bytes()),
                    Content::Image(image) => sum.update(image.blob.to_string().as_bytes()),
                }
            }
        }
    }
    sum.finalize()
}
