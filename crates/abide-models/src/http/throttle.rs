//! A cap on one provider's concurrent requests, at which people take turns, and a pause that they all observe after a
//! rate limit.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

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

type Line = tokio::sync::Mutex<()>;

struct State {
    turns: Semaphore,
    /// Each person's waiting requests. Only the first of a line waits for `turns`, so the lines move in turn.
    lines: Mutex<BTreeMap<String, Weak<Line>>>,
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
        Self(Arc::new(State { turns, lines: Mutex::default(), paused_until: Mutex::default() }))
    }

    /// Waits until a request may start. Dropping the future, or what it gives, passes the turn on.
    pub(crate) async fn turn(&self, person: &str) -> Option<SemaphorePermit<'_>> {
        let line = self.line_of(person);
        let first_in_line = line.lock().await;
        // The semaphore is never closed.
        let turn = self.0.turns.acquire().await.ok();
        drop(first_in_line);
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

    fn line_of(&self, person: &str) -> Arc<Line> {
        let mut lines = self.0.lines.lock();
        lines.get(person).and_then(Weak::upgrade).unwrap_or_else(|| {
            let line = Arc::default();
            lines.retain(|_, line| line.strong_count() > 0);
            lines.insert(person.into(), Arc::downgrade(&line));
            line
        })
    }

    fn end_of_pause(&self) -> Option<Instant> {
        self.0.paused_until.lock().filter(|end| *end > Instant::now())
    }
}
