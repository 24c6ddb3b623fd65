//! How full a conversation's context is.

use abide_core::Error;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conversation, Settings, compaction::Window, inbox::RunNotes};

/// How much of its model's window a conversation takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ContextSize {
    /// About how many tokens its context has.
    pub tokens: u64,
    /// How many the harness takes the window to hold, unless the conversation has no usable model.
    pub window: Option<u64>,
}

impl Conversation {
    /// How full its context is now. This reads the whole of that context.
    pub async fn context_size(&self) -> Result<ContextSize, Error> {
        let (newest, settings, notes) =
            self.read(|reader| Ok((reader.newest_entry()?, Settings::of(reader)?, RunNotes::of(reader)?))).await?;
        let tokens = match newest {
            Some(newest) => super::assemble(self.engine(), self.id(), newest).await?.tokens(),
            None => 0,
        };
        let agent = &self.harness().agent;
        let window = agent.model_for(&settings).and_then(|model| Window::of(agent, model, &notes, self.engine().now()));
        Ok(ContextSize { tokens, window: window.ok().map(|window| window.size) })
    }
}
