//! Telling the host of every conversation's events, in the commits in which they happen.

use abide_core::{ConversationId, EntryId, Error, Failure, SubmissionId, TaskId, Tx};
use serde::{Deserialize, Serialize};

/// Something that has happened in a tree. It holds nothing that a person, a model or a tool wrote, apart from the
/// message of a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Notice {
    /// A run of the top-level conversation has ended.
    RunEnded {
        /// The inputs that it settled, steers included.
        inputs: Vec<SubmissionId>,
        /// Its answer, or why it has none.
        end: Result<EntryId, Failure>,
    },
    /// A call anywhere in the tree has begun to wait for approval.
    ApprovalAsked {
        /// The approval.
        id: TaskId,
        /// The conversation that made the call.
        conversation: ConversationId,
        /// The tool's name.
        tool: String,
    },
    /// A call anywhere in the tree has asked a person something.
    QuestionAsked {
        /// The question.
        id: TaskId,
    },
}

/// Adds to the commit of a [`Notice`], with the tree's top-level conversation at hand.
pub type Subscriber = Box<dyn Fn(&mut Tx<'_>, &Notice) -> Result<(), Error> + Send + Sync>;

/// The host's subscribers, which are one of the engine's services.
#[derive(Default)]
pub struct Subscribers(pub Vec<Subscriber>);

/// A subscriber that fails is reported, and must not keep a run from ending.
pub fn give(tx: &mut Tx<'_>, notice: impl FnOnce(&Tx<'_>) -> Notice) -> Result<(), Error> {
    let subscribers = tx.service::<Subscribers>()?;
    if subscribers.0.is_empty() {
        return Ok(());
    }
    let notice = notice(tx);
    let root = tx.conversation().tree.root();
    for subscriber in &subscribers.0 {
        match tx.attempt(|tx| tx.within(root, |tx| subscriber(tx, &notice))) {
            Ok(()) => {}
            Err(Error::NotLoaded) => return Err(Error::NotLoaded),
            Err(error) => tx.report("a subscriber to notices", error),
        }
    }
    Ok(())
}
