//! What a step returns.

use std::marker::PhantomData;

use super::Task;
use crate::{Error, Failure, Json, Outcome, Sleep, Wait};

/// Where a task goes after a step. It is stored in one commit with whatever the step staged.
#[must_use = "a step takes effect only when it is returned"]
pub struct Step<T> {
    pub(crate) transition: Result<Transition, Error>,
    of_type: PhantomData<fn() -> T>,
}

#[derive(Clone)]
pub(crate) enum Transition {
    Next(Json),
    Wait(Wait, Json),
    Sleep(Sleep, Json),
    End(Outcome),
    /// The step has committed its transition itself.
    Decided,
}

impl<T: Task> Step<T> {
    pub(crate) fn new(transition: Result<Transition, Error>) -> Self {
        Self { transition, of_type: PhantomData }
    }

    /// Goes straight on from a new checkpoint.
    pub fn next(checkpoint: T) -> Self {
        Self::new(Json::new(&checkpoint).map(Transition::Next))
    }

    /// Goes on from `checkpoint` once other tasks have ended.
    pub fn wait(wait: Wait, checkpoint: T) -> Self {
        Self::new(Json::new(&checkpoint).map(|checkpoint| Transition::Wait(wait, checkpoint)))
    }

    /// Goes on from `checkpoint` at a deadline or a signal.
    pub fn sleep(sleep: Sleep, checkpoint: T) -> Self {
        Self::new(Json::new(&checkpoint).map(|checkpoint| Transition::Sleep(sleep, checkpoint)))
    }

    /// Completes the task. It ends once the foreground work that it owns has.
    pub fn done(output: T::Output) -> Self {
        Self::new(Json::new(&output).map(|output| Transition::End(Outcome::Completed(output))))
    }

    /// Fails the task, aborting the work that it owns.
    pub fn failed(failure: Failure) -> Self {
        Self::new(Ok(Transition::End(Outcome::Failed(failure))))
    }

    /// Ends the task as aborted, aborting the work that it owns.
    pub fn aborted() -> Self {
        Self::new(Ok(Transition::End(Outcome::Aborted)))
    }
}
