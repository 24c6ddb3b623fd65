//! What the agent adds to a transaction.

use abide_core::{ConversationId, Document, Error, ForkPoint, Request, SubmissionId, Task, Tx};

use crate::{
    Input, News, Person, Settings, Write,
    cause::{self, Cause},
    inbox::{Continue, RunNotes},
    news::Listener,
    policy::{Layer, Stored, settings_of_subagent},
};

/// How many conversations may stand above a subagent.
const MAX_NESTING: usize = 8;

/// The agent's operations inside a commit, so that they are stored together with an application's own changes.
///
/// They act on the conversation at hand. [`Tx::within`] reaches another in the same tree, and [`Tx::post`] sends an
/// [`Input`] or a [`Write`] to any.
pub trait AgentTx {
    /// Admits an input. Unlike [`Conversation::submit`](crate::Conversation::submit), this does not by itself make a
    /// process that has not resumed run the conversation.
    fn submit(&mut self, input: impl Into<Input>) -> Result<SubmissionId, Error>;

    /// Admits a write.
    fn write(&mut self, write: Write) -> Result<SubmissionId, Error>;

    /// Starts a run without a new message. It is refused while there is a run.
    fn continue_run(&mut self) -> Result<SubmissionId, Error>;

    /// From now on, the commit that ends one of the conversation's runs also starts a background `T`. For a tree's
    /// root, so does each commit in which a call in the tree asks for approval. Forks do not inherit this.
    ///
    /// The task's first checkpoint is the [`News`], so `T` is a wrapper with `#[serde(transparent)]`. A process that
    /// lacks `T` leaves the task for one that has it.
    fn announce_to<T: Task + AsRef<News>>(&mut self) -> Result<(), Error>;

    /// Whether the conversation has a run.
    fn is_busy(&self) -> bool;

    /// Runs part of the commit for a person. The runs and tasks that it starts are theirs. If it fails, only
    /// that part is undone.
    fn on_behalf_of<T>(
        &mut self,
        person: &Person,
        body: impl FnOnce(&mut Tx<'_>) -> Result<T, Error>,
    ) -> Result<T, Error>;

    /// Makes the tree a chat, or changes what its channel allows: the `tools` and `needs_approval` of `rules`, which hold
    /// beside its settings. A chat's budget is for each day. A thread names its chat as the `source` that it follows.
    fn set_channel_rules(&mut self, rules: &Settings, source: Option<ConversationId>) -> Result<(), Error>;

    /// Creates a conversation that the calling task owns, empty or as a fork. It starts with this conversation's
    /// settings, as `adjust` changes them, and goes on following its [limits](Settings), which `adjust` can only narrow.
    /// Subagents nest at most 8 deep, and count against the [allowance](crate::Allowance).
    fn create_subagent(
        &mut self,
        fork: Option<&ForkPoint>,
        adjust: impl FnOnce(&mut Settings),
    ) -> Result<ConversationId, Error>;
}

impl AgentTx for Tx<'_> {
    fn submit(&mut self, input: impl Into<Input>) -> Result<SubmissionId, Error> {
        let input = input.into();
        self.attempt(|tx| input.admit(tx))
    }

    fn write(&mut self, write: Write) -> Result<SubmissionId, Error> {
        self.attempt(|tx| write.admit(tx))
    }

    fn continue_run(&mut self) -> Result<SubmissionId, Error> {
        self.attempt(|tx| Continue(None).admit(tx))
    }

    fn announce_to<T: Task + AsRef<News>>(&mut self) -> Result<(), Error> {
        self.edit(RunNotes::doc(), |notes| {
            notes.listener = Some(Listener { kind: T::KIND.into(), version: T::VERSION })
        })
    }

    fn is_busy(&self) -> bool {
        crate::inbox::is_busy(self)
    }

    fn on_behalf_of<T>(
        &mut self,
        person: &Person,
        body: impl FnOnce(&mut Tx<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        cause::on_behalf_of(self, Some(person), body)
    }

    fn set_channel_rules(&mut self, rules: &Settings, source: Option<ConversationId>) -> Result<(), Error> {
        Stored::take_channel(self, Layer::new(rules.tools.as_deref(), rules.needs_approval.iter().flatten()), source)
    }

    fn create_subagent(
        &mut self,
        fork: Option<&ForkPoint>,
        adjust: impl FnOnce(&mut Settings),
    ) -> Result<ConversationId, Error> {
        let (mut depth, mut above) = (1, self.conversation());
        while let Some(owner) = &self.record(above)?.owner {
            (depth, above) = (depth + 1, owner.conversation);
        }
        if depth > MAX_NESTING {
            return Err(Error::invalid(format!("subagents nest at most {MAX_NESTING} deep")));
        }
        let settings = settings_of_subagent(self, adjust)?;
        Cause::count_subagent(self)?;
        let id = self.create_conversation(fork)?;
        self.within(id, |tx| tx.edit(Settings::doc(), |stored| *stored = settings))?;
        Ok(id)
    }
}
