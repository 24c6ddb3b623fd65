//! What the agent adds to a transaction.

use abide_core::{ConversationId, Document, Error, ForkPoint, Request, SubmissionId, Tx};

use crate::{Budget, Input, Settings, Write};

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

    /// Whether the conversation has a run.
    fn is_busy(&self) -> bool;

    /// Creates a conversation that the calling task owns, empty or as a fork. It starts with a copy of this
    /// conversation's settings, as `adjust` changes them. Subagents nest at most 8 deep.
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

    fn is_busy(&self) -> bool {
        crate::inbox::is_busy(self)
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
        let mut settings = Settings { budget: Budget::default(), ..Settings::clone(&*Settings::of(self)?) };
        adjust(&mut settings);
        let id = self.create_conversation(fork)?;
        self.within(id, |tx| tx.edit(Settings::doc(), |stored| *stored = settings))?;
        Ok(id)
    }
}
