//! What one seed did, and the first promise that it broke.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc, sync::Once};

use parking_lot::Mutex;

pub(crate) type Counts = BTreeMap<String, u64>;

#[derive(Clone, Default)]
pub(crate) struct Record {
    /// What happened, up to the failure.
    pub(crate) trace: Vec<String>,
    pub(crate) counts: Counts,
    pub(crate) failure: Option<String>,
}

/// Clones share one record.
#[derive(Clone, Default)]
pub(crate) struct Journal(Arc<Mutex<Record>>);

thread_local! {
    static CURRENT: RefCell<Option<Journal>> = const { RefCell::new(None) };
}

impl Journal {
    pub(crate) fn log(&self, line: String) {
        let mut record = self.0.lock();
        if record.failure.is_none() {
            record.trace.push(line);
        }
    }

    pub(crate) fn count(&self, what: &str) {
        *self.0.lock().counts.entry(what.into()).or_default() += 1;
    }

    pub(crate) fn fail(&self, why: String) {
        self.0.lock().failure.get_or_insert(why);
    }

    pub(crate) fn record(&self) -> Record {
        self.0.lock().clone()
    }

    /// Runs `body`, and takes any panic on this thread as the failure. The harness and Tokio both catch panics, so
    /// this is what lets a check be a plain `assert!` even inside a tool.
    pub(crate) fn catching_panics(&self, body: impl FnOnce()) {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let default = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| match CURRENT.with_borrow(Clone::clone) {
                Some(journal) => journal.fail(panic.to_string()),
                None => default(panic),
            }));
        });
        CURRENT.set(Some(self.clone()));
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
        CURRENT.set(None);
    }
}
