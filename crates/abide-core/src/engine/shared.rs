//! What all parts of one engine share.

use std::{
    any::{Any, TypeId, type_name},
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinHandle,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    EngineBuilder, Report, health::Health, mail::Admit, meters::Meters, poller::Poller, queue::Queue,
    residents::Residents,
};
use crate::{
    Clock, Error, TaskDefinition, TaskRecord, TreeId,
    storage::{EngineStorage, Lease, StorageError},
    task::Checkpoint,
    tree::{Patience, Tree},
};

pub(crate) struct Shared {
    pub(crate) storage: Arc<dyn EngineStorage>,
    /// The lease under which the trees in memory were claimed and changed. Only the writer replaces it.
    pub(super) lease: Mutex<Lease>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(super) requests: BTreeMap<&'static str, Admit>,
    pub(super) poll_interval: Duration,
    pub(super) grace: Duration,
    pub(super) runtime: Handle,
    pub(super) residents: Residents,
    pub(super) ancestry: super::ancestry::Ancestry,
    pub(super) queue: Queue,
    pub(super) poller: Poller,
    pub(super) meters: Meters,
    pub(super) health: Health,
    pub(super) steps: TaskTracker,
    pub(super) next_step: AtomicU64,
    pub(super) probation: Arc<Semaphore>,
    /// Lets one tree at a time wait for `probation`. Several would pass its permit among themselves for ever.
    pub(super) probation_queue: Arc<tokio::sync::Mutex<()>>,
    /// Commits that lost a conflict try again in turn. All at once, all but one would lose again.
    pub(super) contention: tokio::sync::Mutex<()>,
    pub(super) resumed: AtomicBool,
    /// See [`Engine::start_only`](super::Engine::start_only).
    pub(crate) only_kinds: std::sync::OnceLock<&'static [&'static str]>,
    /// New work is refused. The flags repeat the tokens, which take a lock to read.
    pub(super) is_closing: AtomicBool,
    pub(crate) closing: CancellationToken,
    /// Closing has begun to cancel steps.
    pub(super) is_grace_over: AtomicBool,
    /// Nothing runs any more.
    pub(super) is_halted: AtomicBool,
    pub(super) halted: CancellationToken,
    pub(super) closed: tokio::sync::OnceCell<Result<(), Error>>,
    definitions: RwLock<BTreeMap<String, TaskDefinition>>,
    definitions_generation: AtomicU64,
    services: BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>,
    on_report: Box<dyn Fn(&Report) + Send + Sync>,
    rng: Mutex<fastrand::Rng>,
    newest_tree: Mutex<u64>,
}

impl Shared {
    pub(super) fn new(builder: EngineBuilder) -> Self {
        Self {
            lease: Mutex::new(builder.storage.lease()),
            storage: builder.storage,
            ancestry: super::ancestry::Ancestry::default(),
            clock: builder.clock,
            requests: builder.requests,
            poll_interval: builder.poll_interval,
            grace: builder.grace,
            runtime: Handle::current(),
            residents: Residents::new(builder.memory_cap),
            queue: Queue::default(),
            poller: Poller::default(),
            meters: Meters::default(),
            health: Health::default(),
            steps: TaskTracker::new(),
            next_step: AtomicU64::new(0),
            probation: Arc::new(Semaphore::new(1)),
            probation_queue: Arc::default(),
            contention: tokio::sync::Mutex::default(),
            resumed: AtomicBool::new(false),
            only_kinds: std::sync::OnceLock::new(),
            is_closing: AtomicBool::new(false),
            closing: CancellationToken::new(),
            is_grace_over: AtomicBool::new(false),
            is_halted: AtomicBool::new(false),
            halted: CancellationToken::new(),
            closed: tokio::sync::OnceCell::new(),
            definitions: RwLock::new(builder.definitions.into_iter().map(|code| (code.kind().into(), code)).collect()),
            definitions_generation: AtomicU64::new(0),
            services: builder.services,
            on_report: builder.on_report,
            rng: Mutex::new(builder.rng),
            newest_tree: Mutex::new(0),
        }
    }

    pub(super) fn is_resumed(&self) -> bool {
        self.resumed.load(Ordering::SeqCst)
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::SeqCst)
    }

    pub(super) fn check_open(&self) -> Result<(), Error> {
        if self.is_halted.load(Ordering::SeqCst) { Err(Error::Closed) } else { Ok(()) }
    }

    /// Runs work of the engine's own until it ends or the engine halts.
    pub(super) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        let halted = self.halted.clone();
        self.runtime.spawn(async move { halted.run_until_cancelled(work).await.unwrap_or(()) })
    }

    /// Reads from storage.
    pub(super) async fn fetch<T, F: Future<Output = Result<T, StorageError>>>(
        &self,
        patience: Patience,
        read: impl Fn() -> F,
    ) -> Result<T, Error> {
        let mut pause = Backoff::default();
        loop {
            self.check_open()?;
            match read().await.inspect_err(|_| self.meters.count_storage_error()) {
                Err(StorageError::Unavailable(_)) if patience == Patience::Outlast => pause.wait().await,
                result => return self.check_open().and(result.map_err(Into::into)),
            }
        }
    }

    pub(crate) fn random(&self) -> u64 {
        self.rng.lock().u64(..)
    }

    /// A tree with a new id: the time in milliseconds, then 20 random bits. Two processes that still draw the same
    /// one find out from the conditional write.
    pub(super) fn new_tree(&self) -> Arc<Tree> {
        let millis = u64::try_from(self.clock.now().0).unwrap_or(0).min((1 << 42) - 1);
        loop {
            let mut newest = self.newest_tree.lock();
            *newest = (millis << 20 | self.random() >> 44).max(*newest + 1);
            if let Some(tree) = self.residents.insert(TreeId(*newest)) {
                return tree;
            }
        }
    }

    pub(crate) fn service<T: Any + Send + Sync>(&self) -> Result<Arc<T>, Error> {
        let service = self.services.get(&TypeId::of::<T>()).and_then(|service| service.clone().downcast().ok());
        service.ok_or_else(|| Error::NotFound(format!("service of type {}", type_name::<T>())))
    }

    pub(super) fn report(&self, report: &Report) {
        // The panic hook has shown a failing callback's message, and there is nobody else to tell.
        let _ = catch_unwind(AssertUnwindSafe(|| (self.on_report)(report)));
    }

    pub(crate) fn definition(&self, kind: &str) -> Option<TaskDefinition> {
        self.definitions.read().get(kind).cloned()
    }

    pub(crate) fn definitions_generation(&self) -> u64 {
        self.definitions_generation.load(Ordering::SeqCst)
    }

    pub(super) fn redefine(&self, remove: &[&str], add: &[TaskDefinition]) {
        let mut definitions = self.definitions.write();
        definitions.retain(|kind, _| !remove.contains(&kind.as_str()));
        definitions.extend(add.iter().map(|code| (code.kind().into(), code.clone())));
        self.definitions_generation.fetch_add(1, Ordering::SeqCst);
    }

    /// A task's checkpoint with the code that can run it, or why the task is blocked.
    pub(crate) fn load_checkpoint(&self, task: &TaskRecord) -> Result<(Checkpoint, TaskDefinition), String> {
        let definition =
            self.definition(&task.kind).ok_or_else(|| format!("no code is installed for {}", task.kind))?;
        Ok(((definition.load)(task)?, definition))
    }

    pub(crate) fn try_probation(&self) -> Option<OwnedSemaphorePermit> {
        self.probation.clone().try_acquire_owned().ok()
    }
}

/// Pauses that double from 5 ms up to half a second.
pub(super) struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(Duration::from_millis(5))
    }
}

impl Backoff {
    pub(super) async fn wait(&mut self) {
        self.wait_at_most(Duration::from_millis(500)).await;
    }

    /// Returns how long it waited.
    pub(super) async fn wait_at_most(&mut self, limit: Duration) -> Duration {
        let pause = self.0;
        tokio::time::sleep(pause).await;
        self.0 = (pause * 2).min(limit);
        pause
    }
}
