//! Leaving a conversation for a later version of it.
//!
//! The commit that creates the version posts the request to leave, so no crash can part the two.

use abide_agent::{inbox::Write, status::Status};
use abide_core::{
    Abort, ConversationId, Document, EntryId, EntryRange, Error, ForkPolicy, Reader, Request, TaskId, Tx,
};
use serde::{Deserialize, Serialize};

use super::Archive;
use crate::handles::{AgentTx, Conversation, NewConversation};

const PAGE: usize = 200;

/// Where a conversation that was left goes on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Handover {
    /// The later version.
    pub to: ConversationId,
    /// The first entry that was taken back.
    pub retracted: EntryId,
}

impl Handover {
    /// That of the conversation at hand, if it has been left.
    pub fn of(reader: &Reader<'_>) -> Result<Option<Self>, Error> {
        Ok(reader.document(Left::doc())?.and_then(|left| left.by))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Left {
    by: Option<Handover>,
}

impl Document for Left {
    const KIND: &str = "abide.left";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
}

type Hook = Box<dyn Fn(&mut Tx<'_>, Handover) -> Result<(), Error> + Send + Sync>;

/// The host's hooks, which are one of the engine's services.
#[derive(Default)]
pub(crate) struct HandoverHooks(pub(crate) Vec<Hook>);

#[derive(Serialize, Deserialize)]
pub(crate) struct Leave(Handover);

impl Request for Leave {
    const KIND: &str = "abide.leave";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        if let Some(first) = Handover::of(tx)? {
            // Two people went back at once, and the newer version counts. The ids of trees are in the order of their making.
            let (older, newer) = if first.to < self.0.to { (first, self.0) } else { (self.0, first) };
            return tx.post(older.to, &Self(Handover { to: newer.to, retracted: older.retracted }));
        }
        tx.edit(Left::doc(), |left| left.by = Some(self.0))?;
        tx.abort_conversation(&Abort::default())?;
        tx.abort_since(self.0.retracted)?;
        tx.service::<HandoverHooks>()?.0.iter().try_for_each(|hook| hook(tx, self.0))?;
        Archive(true).admit(tx)
    }
}

/// Whether a call or a subagent that was begun before `retracted` writes under this name.
fn is_of_earlier_work(author: Option<&str>, retracted: EntryId) -> bool {
    let number_in =
        |name: &str| name.parse().map(|id: TaskId| id.number).or(name.parse().map(|id: ConversationId| id.number));
    author.is_some_and(|author| number_in(author).is_ok_and(|number| number < retracted.number))
}

impl Conversation {
    /// Whether a call or a subagent from before this entry is still at work, or has reported since. A fork that is cut
    /// there would never hear of it.
    pub async fn has_work_across(&self, retracted: EntryId) -> Result<bool, Error> {
        let is_alive = |reader: &Reader<'_>| {
            let mut subagents = reader.live_tasks_of_tree().map(|task| task.conversation).filter(|id| *id != self.id());
            Ok(subagents.any(|subagent| subagent.number < retracted.number)
                || Status::read(reader)?.calls.iter().any(|call| call.task.number < retracted.number)
                || reader.open_submissions().any(|input| is_of_earlier_work(input.author.as_deref(), retracted)))
        };
        if self.read(is_alive).await? {
            return Ok(true);
        }
        let mut last = retracted;
        while let entries = self.entries(EntryRange::ALL.after(last).first(PAGE)).await?
            && let Some(newest) = entries.last()
        {
            if entries.iter().any(|entry| is_of_earlier_work(entry.author.as_deref(), retracted)) {
                return Ok(true);
            }
            last = newest.id;
        }
        Ok(false)
    }

    /// Like [`fork`](Self::fork), for a [version](NewConversation::latest_version_of) that takes its place, and lacks
    /// `retracted` and all that follows. The work that was begun here since then is aborted, the
    /// [hooks](crate::HarnessBuilder::on_handover) move what is to go on, and it is archived.
    pub async fn hand_over(&self, retracted: EntryId, new: NewConversation) -> Result<Self, Error> {
        let left = self.id();
        let new = new.init(move |tx| tx.post(left, &Leave(Handover { to: tx.conversation(), retracted })));
        let version = match self.entries(EntryRange::ALL.before(retracted).last(1)).await?.pop() {
            Some(earlier) => self.fork(earlier.id, new).await?,
            None => {
                let new = new.init(|tx| tx.write(Write::reset().author("abide")).map(drop));
                self.fork_from(self.engine().fork_point_before(left, retracted).await?, new).await?
            }
        };
        self.wait(Handover::of).await?;
        Ok(version)
    }
}
