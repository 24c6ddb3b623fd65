//! The engine: trees in memory, the writer that flushes them, and the steps that run in them.

mod access;
mod ancestry;
mod builder;
mod catalog;
mod close;
mod commit;
mod decisions;
mod enact;
mod health;
mod history;
mod lease;
mod load;
mod mail;
mod meters;
mod observer;
mod poller;
mod queue;
mod residents;
mod restoration;
mod setback;
mod shared;
mod step;
mod transact;
mod wait;
mod writer;

use std::{any::Any, fmt::Display, fs::File, sync::Arc};

use self::close::Owner;
pub use self::{
    builder::{EngineBuilder, Report},
    history::EntryRange,
    mail::{Request, SendSignal},
    meters::Statistics,
    observer::Observer,
};
pub(crate) use self::{mail::Letter, shared::Shared, step::Permit};
use crate::{
    Clock, ConversationId, Error, TaskDefinition, Timestamp,
    storage::{EngineStorage, Lease},
};

/// An open store and the tasks that run on it. Clones share it; dropping the last one stops it as a crash would, so
/// call [`close`](Self::close).
#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    caller: Caller,
}

#[derive(Clone)]
enum Caller {
    Host(#[expect(dead_code, reason = "it acts when dropped")] Arc<Owner>),
    Step(Arc<Permit>),
}

impl Engine {
    /// Starts to configure an engine. It reaches the outside only through these two.
    pub fn builder(storage: Arc<dyn EngineStorage>, clock: Arc<dyn Clock>) -> EngineBuilder {
        EngineBuilder::new(storage, clock)
    }

    /// The time on the engine's clock.
    pub fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    /// A random number, from the generator that [`EngineBuilder::seed`] seeds.
    pub fn random(&self) -> u64 {
        self.shared.random()
    }

    /// A value that was given to [`EngineBuilder::service`].
    pub fn service<T: Any + Send + Sync>(&self) -> Result<Arc<T>, Error> {
        self.shared.service()
    }

    /// The storage underneath, for questions about the whole store, such as who holds a tree. Never write to it.
    pub fn storage(&self) -> &dyn EngineStorage {
        &*self.shared.storage
    }

    /// See [`Claims::process_lock`](crate::storage::Claims::process_lock).
    pub fn process_lock(&self) -> Option<Arc<File>> {
        self.shared.storage.process_lock()
    }

    /// Whether claims on this store rest on leases. A process that has lost a tree may then be only frozen, not dead.
    pub fn is_leased(&self) -> bool {
        self.shared.storage.lease() != Lease::Lifelong
    }

    /// Whether this handle belongs to a step that has ended, was aborted or lost its tree.
    pub fn is_cancelled(&self) -> bool {
        matches!(&self.caller, Caller::Step(permit) if permit.check_may_act(&self.shared).is_err())
    }

    /// Passes a failure that nobody is waiting for to the host's error callback.
    pub fn report(&self, conversation: Option<ConversationId>, source: impl Into<String>, error: impl Display) {
        self.shared.report(&Report::new(conversation, source, error));
    }

    /// Removes some kinds of task and adds or replaces others, in one step. Running steps finish on their old code,
    /// and blocked tasks are tried again.
    pub fn redefine(&self, remove: &[&str], add: &[TaskDefinition]) {
        self.shared.redefine(remove, add);
        for tree in self.shared.residents.all() {
            if tree
                .state
                .lock()
                .resident
                .as_ref()
                .is_some_and(|resident| resident.records.tasks.pending().next().is_some())
            {
                self.shared.poke_soon(tree);
            }
        }
    }

    /// Makes every observer look again, after a change that is not in any tree.
    pub fn wake_observers(&self) {
        self.shared.poller.wake_observers();
    }

    /// From now on, starts only abort handlers and tasks of these kinds, and leaves the rest to other processes. It is
    /// for a process that ends work and must not resume any. Only the first call counts.
    pub fn start_only(&self, kinds: &'static [&'static str]) {
        self.shared.only_kinds.get_or_init(|| kinds);
    }
}
