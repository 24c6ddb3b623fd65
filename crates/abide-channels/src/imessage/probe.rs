//! Asking Messages whether it would take a send.
//!
//! `osascript` hangs while macOS asks for permission, and when Messages has dozed off. A send that hangs may or may not
//! have gone, and must then wait for a person. A probe that hangs costs nothing, so it goes first.

use std::{convert::Infallible, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    Imessage,
    database::grantee,
    osascript::{AUTOMATION_DENIED, Ending, TIMED_OUT, Turn},
};
use crate::Problem;

/// How long an answer counts. Asking this often also keeps Messages awake.
const FRESH_FOR: Duration = Duration::from_mins(3);
const LOOK_EVERY: Duration = Duration::from_secs(10);

/// Whether Messages can be sent through, as far as this process knows.
#[derive(Default)]
pub(super) struct Readiness(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Unknown,
    Answered(Instant),
    Stalled(Problem),
}

impl Readiness {
    pub(super) fn problem(&self) -> Option<Problem> {
        if let State::Stalled(problem) = &*self.0.lock() { Some(problem.clone()) } else { None }
    }

    /// Shows the channel as unhealthy until a probe is answered.
    pub(super) fn stall(&self, problem: Problem) {
        *self.0.lock() = State::Stalled(problem);
    }

    fn is_fresh(&self) -> bool {
        matches!(*self.0.lock(), State::Answered(at) if at.elapsed() < FRESH_FOR)
    }
}

impl Imessage {
    pub(super) async fn keep_awake(&self) -> Infallible {
        loop {
            // A send that has the turn shows as much as a probe would.
            if !self.readiness.is_fresh()
                && let Ok(Some(mut turn)) = self.turns.wait(&self.scratch, Duration::ZERO).await
            {
                let _ = self.make_sure_of_messages(&mut turn).await;
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Probes, unless Messages has answered lately.
    pub(super) async fn make_sure_of_messages(&self, turn: &mut Turn) -> Result<(), Problem> {
        if self.readiness.is_fresh() {
            return Ok(());
        }
        let ending = turn.probe(&self.programs).await;
        self.judge(&ending).map_or(Ok(()), Err)
    }

    /// Notes what a run of `osascript` shows about Messages, and gives the problem if there is one. Any other error
    /// than these is about the script, and came from a Messages that answers.
    pub(super) fn judge(&self, ending: &Ending) -> Option<Problem> {
        let permit =
            || format!("In System Settings > Privacy & Security > Automation, let {} control Messages.", grantee());
        let problem = match ending {
            Ending::NotStarted(error) => {
                Problem::new(format!("cannot run {}: {error}", self.programs.osascript.display()))
                    .remedy("Check the path in `osascript`. Sending needs a Mac.")
            }
            Ending::Failed { code: Some(AUTOMATION_DENIED), words } => Problem::new(words).remedy(permit()),
            Ending::Failed { code: Some(TIMED_OUT), .. } => Problem::new("Messages does not answer")
                .remedy(format!("Look for a prompt on the Mac's screen, or restart Messages. {}", permit())),
            Ending::Done | Ending::Failed { .. } => {
                *self.readiness.0.lock() = State::Answered(Instant::now());
                return None;
            }
        };
        self.readiness.stall(problem.clone());
        Some(problem)
    }
}
