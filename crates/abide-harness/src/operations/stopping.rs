//! Ending one input's work, and nobody else's.

use abide_agent::status::Status;
use abide_core::{Error, Request, SubmissionId, SubmissionState, TaskId, Tx};
use serde::{Deserialize, Serialize};

use crate::handles::Conversation;

#[derive(Serialize, Deserialize)]
pub(crate) struct StopInput(SubmissionId);

impl Request for StopInput {
    const KIND: &str = "abide.stop_input";
    const RUNS_TREE: bool = true;
    /// The tasks that were aborted.
    type Verdict = Vec<TaskId>;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Vec<TaskId>, Error> {
        let SubmissionState::Placed { entry } = tx.withdraw(self.0)? else { return Ok(Vec::new()) };
        let turn = Status::read(tx)?.run.map(|run| run.task);
        let begun = tx.foreground_tasks().map(|task| task.id).filter(|id| id.number > entry.number);
        let tasks = Vec::from_iter(turn.into_iter().chain(begun));
        tasks.iter().try_for_each(|task| tx.abort_task(*task))?;
        Ok(tasks)
    }
}

impl Conversation {
    /// Withdraws an input, or aborts its run and waits for that to end. Queued inputs and earlier late calls stay.
    pub async fn stop_input(&self, input: SubmissionId) -> Result<(), Error> {
        let tasks = self.request(&StopInput(input)).await?;
        self.wait(|reader| Ok((!tasks.iter().any(|task| reader.is_live(*task))).then_some(()))).await
    }
}
