//! A cap on one provider's concurrent requests, and a pause that they all observe after a rate limit.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

const DEFAULT_REQUESTS: usize = 64;
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);
/// The refused request waits out a longer delay in the harness, where that is durable and people can see it. The
/// others should find out for themselves, and not hang here for an hour.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Clones are the same throttle.
#[derive(Clone)]
pub(crate) struct Throttle(Arc<State>);

struct State {
    turns: Semaphore,
    paused_until: Mutex<Option<Instant>>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self::new(DEFAULT_REQUESTS)
    }
}

impl Throttle {
    /// 0 is no cap.
    pub(crate) fn new(requests: usize) -> Self {
        let requests = if requests == 0 { usize::MAX } else { requests };
        let turns = Semaphore::new(requests.min(Semaphore::MAX_PERMITS));
        Self(Arc::new(State { turns, paused_until: Mutex::default() }))
    }

    /// Waits until a request may start. Dropping the future, or what it gives, passes the turn on.
    pub(crate) async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        // The semaphore is never closed.
        let turn = self.0.turns.acquire().await.ok();
        // The pause is looked at last, and again after each sleep, since it may begin or grow during either wait.
        while let Some(end) = self.end_of_pause() {
            sleep_until(end).await;
        }
        turn
    }

    /// Holds back requests that have not started. It never shortens a pause.
    pub(super) fn pause(&self, delay: Option<Duration>) {
        let end = Instant::now() + delay.unwrap_or(DEFAULT_PAUSE).min(LONGEST_PAUSE);
        let mut paused_until = self.0.paused_until.lock();
        *paused_until = paused_until.max(Some(end));
    }

    fn end_of_pause(&self) -> Option<Instant> {
        self.0.paused_until.lock().filter(|end| *end > Instant::now())
    }
}
