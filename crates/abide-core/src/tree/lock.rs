//! A tree's lock, which application code runs under and so must not ask for.

use std::cell::Cell;

use parking_lot::{Mutex, MutexGuard};

use super::TreeState;

thread_local! {
    static IN_BODY: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub(crate) struct TreeLock(Mutex<TreeState>);

impl TreeLock {
    pub(crate) fn lock(&self) -> MutexGuard<'_, TreeState> {
        // A panic fails one commit. A deadlock would stop the writer, and with it every tree.
        assert!(
            !IN_BODY.get(),
            "the body of a commit or read called back into the harness; do that before or after it"
        );
        self.0.lock()
    }

    /// Runs application code, during which this thread may lock no tree. `body` must catch its own panics.
    pub(crate) fn forbid_during<T>(body: impl FnOnce() -> T) -> T {
        let outer = IN_BODY.replace(true);
        let result = body();
        IN_BODY.set(outer);
        result
    }
}
