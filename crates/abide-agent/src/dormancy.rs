//! Conversations that nobody is listening to, such as that of a chat which is switched off.

use abide_core::{Error, Result};

use crate::{
    Conversation, HarnessBuilder,
    extension::{callback, contain},
};

impl HarnessBuilder {
    /// Adds a test of whether a top-level conversation is [dormant](Conversation::is_dormant).
    pub fn dormant_when<F: Future<Output = Result<bool>> + Send + 'static>(
        mut self,
        test: impl FnOnce(Conversation) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        self.dormancy_tests.push(callback(|(), conversation| test(conversation)));
        self
    }
}

impl Conversation {
    /// Whether nobody would hear an answer in its tree now. What starts runs by the clock, as a schedule does, then
    /// skips its turn.
    pub async fn is_dormant(&self) -> Result<bool, Error> {
        let root = self.harness().conversation_by_id(self.id().tree.root());
        for test in &self.harness().agent.dormancy_tests {
            if contain(self.engine(), test((), root.clone())).await?.map_err(Error::Application)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
