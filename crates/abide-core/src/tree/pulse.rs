use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Notify;

/// A counter that can be waited on, so that an event between a look and a wait is not missed.
#[derive(Default)]
pub(crate) struct Pulse {
    count: AtomicU64,
    notify: Notify,
}

impl Pulse {
    pub(crate) fn fire(&self) {
        self.count.fetch_add(1, Ordering::SeqCst);
        self.notify.notify_waiters();
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.load(Ordering::SeqCst)
    }

    /// Returns once it has fired since its count was `seen`.
    pub(crate) async fn after(&self, seen: u64) {
        let notified = self.notify.notified();
        if self.count() == seen {
            notified.await;
        }
    }
}
