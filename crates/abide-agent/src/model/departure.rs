//! Whether a request that was cut off had left the process, and so will be billed.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use abide_core::TaskId;
use parking_lot::Mutex;

tokio::task_local! {
    static HAS_LEFT: Arc<AtomicBool>;
}

/// Awaits what a [`Model`](super::Model) must wait for before it sends, such as its turn at a provider. A request that
/// is aborted meanwhile is known to have cost nothing.
pub async fn before_sending<T>(wait: impl Future<Output = T>) -> T {
    set_has_left(false);
    let result = wait.await;
    set_has_left(true);
    result
}

pub(crate) fn set_has_left(has_left: bool) {
    // A model can also be called directly, and then nobody asks.
    let _ = HAS_LEFT.try_with(|flag| flag.store(has_left, Ordering::Relaxed));
}

/// The turns whose request was dropped after it had left, until that is booked.
#[derive(Default)]
pub(crate) struct CutOff(Mutex<BTreeSet<TaskId>>);

struct Watch<'a> {
    cut_off: &'a CutOff,
    turn: TaskId,
    has_left: Arc<AtomicBool>,
}

impl CutOff {
    pub(crate) async fn watch<T>(&self, turn: TaskId, request: impl Future<Output = T>) -> T {
        let watch = Watch { cut_off: self, turn, has_left: Arc::default() };
        let response = HAS_LEFT.scope(watch.has_left.clone(), request).await;
        watch.has_left.store(false, Ordering::Relaxed);
        response
    }

    pub(crate) fn has(&self, turn: TaskId) -> bool {
        self.0.lock().contains(&turn)
    }

    pub(crate) fn forget(&self, turn: TaskId) {
        self.0.lock().remove(&turn);
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if self.has_left.load(Ordering::Relaxed) {
            self.cut_off.0.lock().insert(self.turn);
        }
    }
}
