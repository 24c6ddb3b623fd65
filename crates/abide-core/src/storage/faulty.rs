//! A storage that fails, stalls and crashes on demand.

use std::{any::Any, fmt, fs::File, future::pending, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    Batch, Due, EntryQuery, Holder, Items, Lease, Load, Loaded, Mail, MailState, Memory, Order, Page, Storage,
    StorageError, Survey, Verdict, WordQuery, Words,
};
use crate::{
    Address, BlobId, ConversationId, ConversationRecord, Entry, MailId, Revision, SubmissionRecord, TaskRecord,
    Timestamp, TreeId,
};

/// What becomes of one call to [`Storage::write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It works.
    Pass,
    /// It fails, and nothing is stored.
    Fail,
    /// The batch is stored, but the call reports a failure.
    StoreThenFail,
    /// The process crashes, and nothing is stored.
    CrashBefore,
    /// The batch is stored, and the process crashes before it learns so.
    CrashAfter,
}

/// What a [`Faulty`] storage has been asked so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Calls to `write`, retries and held ones included.
    pub writes: u64,
    /// Batches that reached the inner storage, each counted once.
    pub batches: u64,
    /// Calls to the reading methods.
    pub reads: u64,
    /// Records that those calls returned.
    pub records: u64,
}

/// Wraps a storage, and misbehaves as its [`Faults`] say.
///
/// ```
/// use abide_core::storage::{Fate, Faulty, Memory};
///
/// let store = Memory::new();
/// let storage = Faulty::new(store.connect());
/// let faults = storage.faults();
/// faults.on_write(|batch| if batch.number == 3 { Fate::CrashAfter } else { Fate::Pass });
/// ```
pub struct Faulty<S> {
    inner: Arc<S>,
    faults: Faults,
}

/// Controls a [`Faulty`] storage. Clones control the same one.
#[derive(Clone)]
pub struct Faults(Arc<Control>);

type Decide = Box<dyn FnMut(&Batch) -> Fate + Send>;

struct Control {
    /// Weak, so that dropping the storage still ends its process.
    inner: std::sync::Weak<dyn Storage>,
    /// The same storage, if it can be given a lease.
    memory: Option<std::sync::Weak<Memory>>,
    decide: Mutex<Decide>,
    state: watch::Sender<State>,
}

#[derive(Debug, Default)]
struct State {
    counts: Counts,
    latest_batch: Option<u64>,
    delay: Duration,
    fails_reads: bool,
    holds_writes: bool,
    is_write_held: bool,
    /// No call returns any more.
    is_killed: bool,
    /// The inner storage is closed too.
    is_dead: bool,
    /// Stands in for the inner storage's lease.
    lease: Option<Lease>,
    leases_taken: u64,
}

impl Faults {
    /// Lets `decide` choose the fate of each later call to `write`, retries included.
    pub fn on_write(&self, decide: impl FnMut(&Batch) -> Fate + Send + 'static) {
        *self.0.decide.lock() = Box::new(decide);
    }

    /// Makes writes wait, unstored, until [`release`](Self::release).
    pub fn hold(&self) {
        self.change(|state| state.holds_writes = true);
    }

    /// Returns once a write is being held back.
    pub async fn held(&self) {
        self.until(|state| state.is_write_held).await;
    }

    /// Lets held and later writes go on.
    pub fn release(&self) {
        self.change(|state| (state.holds_writes, state.is_write_held) = (false, false));
    }

    /// Makes each later read and write first wait this long on tokio's clock.
    pub fn delay(&self, delay: Duration) {
        self.change(|state| state.delay = delay);
    }

    /// Makes reads fail as unavailable, or work again.
    pub fn fail_reads(&self, fail: bool) {
        self.change(|state| state.fails_reads = fail);
    }

    /// Ends the lease as this process sees it. To others it still holds its trees.
    pub fn lapse(&self) {
        self.change(|state| state.lease = Some(Lease::Lapsed));
    }

    /// Ends the lease for others too, who may then take over.
    ///
    /// # Panics
    ///
    /// If the inner storage is not [`Memory`].
    pub fn expire(&self) {
        self.lapse();
        let memory = self.0.memory.as_ref().expect("only the memory backend can be given a lease");
        memory.upgrade().inspect(|memory| memory.lose_claims());
    }

    /// Lets the lease [expire](Self::expire), and gives the process a new one. Call it once before opening a harness,
    /// to have a store with leases.
    pub fn new_lease(&self) {
        self.expire();
        self.change(|state| {
            state.leases_taken += 1;
            state.lease = Some(Lease::Held(state.leases_taken));
        });
    }

    /// Acts as if the process were killed now: others see it as dead, and none of its calls ever returns.
    pub async fn crash(&self) {
        self.change(|state| state.is_killed = true);
        if let Some(inner) = self.0.inner.upgrade() {
            // A killed process has nobody to report an error to.
            let _ = inner.close().await;
        }
        self.change(|state| state.is_dead = true);
    }

    /// Returns once the process has crashed, and others can see that.
    pub async fn crashed(&self) {
        self.until(|state| state.is_dead).await;
    }

    /// Whether the process has crashed.
    pub fn has_crashed(&self) -> bool {
        self.0.state.borrow().is_dead
    }

    /// What the storage has been asked so far.
    pub fn counts(&self) -> Counts {
        self.0.state.borrow().counts
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        self.0.state.send_modify(change);
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.0.state.subscribe().wait_for(condition).await;
    }

    async fn hang_if_killed(&self) {
        if self.0.state.borrow().is_killed {
            pending::<()>().await;
        }
    }

    async fn begin_call(&self) {
        let delay = self.0.state.borrow().delay;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        self.hang_if_killed().await;
    }
}

impl fmt::Debug for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Faults").field(&*self.0.state.borrow()).finish()
    }
}

impl<S: Storage> Faulty<S> {
    /// Wraps a storage. It behaves well until told otherwise.
    pub fn new(inner: S) -> Self {
        let inner = Arc::new(inner);
        let control = Control {
            inner: Arc::<S>::downgrade(&inner),
            memory: (inner.clone() as Arc<dyn Any + Send + Sync>).downcast().ok().as_ref().map(Arc::downgrade),
            decide: Mutex::new(Box::new(|_| Fate::Pass)),
            state: watch::Sender::default(),
        };
        Self { inner, faults: Faults(Arc::new(control)) }
    }

    /// A handle that controls this storage, and stays usable once the storage has been handed to a harness.
    pub fn faults(&self) -> Faults {
        self.faults.clone()
    }

    async fn store(&self, mut batch: Arc<Batch>) -> Result<Vec<Verdict>, StorageError> {
        let lease = self.faults.0.state.borrow().lease;
        match lease {
            Some(Lease::Lapsed) => return Err(injected("write, for want of a lease")),
            // No tree has this version, so all are refused, unless the batch was stored before.
            Some(lease) if ![lease, Lease::Lifelong].contains(&batch.lease) => {
                Arc::make_mut(&mut batch).writes.iter_mut().for_each(|write| write.follows = u64::MAX);
            }
            _ => {}
        }
        let number = batch.number;
        let verdicts = self.inner.write(batch).await?;
        self.faults
            .change(|state| state.counts.batches += u64::from(state.latest_batch.replace(number) != Some(number)));
        Ok(verdicts)
    }

    async fn read<T>(
        &self,
        call: impl Future<Output = Result<T, StorageError>>,
        count: impl FnOnce(&T) -> usize,
    ) -> Result<T, StorageError> {
        self.faults.begin_call().await;
        self.faults.change(|state| state.counts.reads += 1);
        if self.faults.0.state.borrow().fails_reads {
            return Err(injected("read"));
        }
        let result = call.await;
        self.faults.hang_if_killed().await;
        let records = result.as_ref().map_or(0, count) as u64;
        self.faults.change(|state| state.counts.records += records);
        result
    }
}

fn injected(call: &str) -> StorageError {
    StorageError::Unavailable(format!("the store was told to fail this {call}"))
}

fn records_in(loaded: &Loaded) -> usize {
    let working_set = loaded.working_set.iter().map(|set| set.tasks.len() + set.submissions.len() + set.progress.len());
    loaded.row.iter().count() + working_set.sum::<usize>() + loaded.found.iter().flatten().count()
}

#[async_trait]
impl<S: Storage> Storage for Faulty<S> {
    async fn write(&self, batch: Arc<Batch>) -> Result<Vec<Verdict>, StorageError> {
        let faults = &self.faults;
        faults.begin_call().await;
        faults.change(|state| {
            state.counts.writes += 1;
            state.is_write_held = state.holds_writes;
        });
        faults.until(|state| !state.is_write_held).await;
        faults.hang_if_killed().await;

        let fate = faults.0.decide.lock()(&batch);
        let result = match fate {
            Fate::Pass | Fate::CrashAfter => self.store(batch).await,
            Fate::StoreThenFail => self.store(batch).await.and(Err(injected("write"))),
            Fate::Fail | Fate::CrashBefore => Err(injected("write")),
        };
        if matches!(fate, Fate::CrashBefore | Fate::CrashAfter) {
            faults.crash().await;
        }
        faults.hang_if_killed().await;
        result
    }

    async fn load(&self, load: Load) -> Result<Loaded, StorageError> {
        self.read(self.inner.load(load), records_in).await
    }

    async fn versions(&self, trees: Vec<TreeId>) -> Result<Vec<u64>, StorageError> {
        self.read(self.inner.versions(trees), Vec::len).await
    }

    async fn entries(&self, query: EntryQuery) -> Result<Vec<Entry>, StorageError> {
        self.read(self.inner.entries(query), Vec::len).await
    }

    async fn tasks(&self, tree: TreeId, order: Order, page: Page<u64>) -> Result<Vec<TaskRecord>, StorageError> {
        self.read(self.inner.tasks(tree, order, page), Vec::len).await
    }

    async fn submissions(
        &self,
        tree: TreeId,
        order: Order,
        page: Page<u64>,
    ) -> Result<Vec<SubmissionRecord>, StorageError> {
        self.read(self.inner.submissions(tree, order, page), Vec::len).await
    }

    async fn conversations(
        &self,
        tree: Option<TreeId>,
        page: Page<ConversationId>,
    ) -> Result<Vec<ConversationRecord>, StorageError> {
        self.read(self.inner.conversations(tree, page), Vec::len).await
    }

    async fn named(&self, name: String) -> Result<Option<ConversationId>, StorageError> {
        self.read(self.inner.named(name), |id| id.iter().count()).await
    }

    async fn revisions(&self, address: Address, through: u64) -> Result<Vec<Revision>, StorageError> {
        self.read(self.inner.revisions(address, through), Vec::len).await
    }

    async fn addresses(&self, conversation: ConversationId) -> Result<Vec<Address>, StorageError> {
        self.read(self.inner.addresses(conversation), Vec::len).await
    }

    async fn listed(&self, kind: String, page: Page<Address>) -> Result<Vec<(Address, Revision)>, StorageError> {
        self.read(self.inner.listed(kind, page), Vec::len).await
    }

    async fn active_trees(&self, page: Page<(Timestamp, TreeId)>) -> Result<Vec<(Timestamp, TreeId)>, StorageError> {
        self.read(self.inner.active_trees(page), Vec::len).await
    }

    async fn candidates(&self, query: WordQuery) -> Result<Vec<(u64, Entry)>, StorageError> {
        self.read(self.inner.candidates(query), Vec::len).await
    }

    async fn index(&self, words: Words) -> Result<usize, StorageError> {
        self.read(self.inner.index(words), |_| 0).await
    }

    async fn blob(&self, id: BlobId) -> Result<Option<Arc<[u8]>>, StorageError> {
        self.read(self.inner.blob(id), |bytes| bytes.iter().count()).await
    }

    async fn due(&self, now: Timestamp, page: Page<(Timestamp, TreeId)>) -> Result<Due, StorageError> {
        self.read(self.inner.due(now, page), |due| due.trees.len()).await
    }

    async fn mailboxes(&self) -> Result<Vec<(TreeId, Holder)>, StorageError> {
        self.read(self.inner.mailboxes(), Vec::len).await
    }

    async fn mail(&self, tree: TreeId, limit: usize) -> Result<Vec<Mail>, StorageError> {
        self.read(self.inner.mail(tree, limit), Vec::len).await
    }

    async fn mail_state(&self, tree: TreeId, id: MailId) -> Result<MailState, StorageError> {
        self.read(self.inner.mail_state(tree, id), |state| usize::from(*state != MailState::Gone)).await
    }

    async fn dump(&self, items: Items) -> Result<(), StorageError> {
        self.read(self.inner.dump(items), |()| 0).await
    }

    async fn survey(&self) -> Result<Survey, StorageError> {
        self.read(self.inner.survey(), |_| 0).await
    }

    async fn verify(&self) -> Result<(), StorageError> {
        self.read(self.inner.verify(), |()| 0).await
    }

    async fn scrub(&self) -> Result<(), StorageError> {
        self.read(self.inner.scrub(), |()| 0).await
    }

    fn cannot_erase(&self) -> Option<&'static str> {
        self.inner.cannot_erase()
    }

    async fn close(&self) -> Result<(), StorageError> {
        self.faults.hang_if_killed().await;
        self.inner.close().await
    }

    fn is_read_only(&self) -> bool {
        self.inner.is_read_only()
    }

    fn process_lock(&self) -> Option<Arc<File>> {
        self.inner.process_lock()
    }

    fn lease(&self) -> Lease {
        self.faults.0.state.borrow().lease.unwrap_or_else(|| self.inner.lease())
    }

    async fn lease_changed(&self, from: Lease) {
        tokio::select! {
            biased;
            () = self.faults.until(|state| state.lease.is_some_and(|lease| lease != from)) => {}
            () = self.inner.lease_changed(from), if self.faults.0.state.borrow().lease.is_none() => {}
        }
    }

    fn is_first_in_line(&self, tree: TreeId) -> bool {
        self.inner.is_first_in_line(tree)
    }
}
