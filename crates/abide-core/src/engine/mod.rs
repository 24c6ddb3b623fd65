//! The engine: trees in memory, the writer that flushes them, and the steps that run in them.

mod builder;
mod catalog;
mod close;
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
mod setback;
mod shared;
mod step;
mod transact;
mod writer;

use std::{any::Any, fmt::Display, fs::File, sync::Arc};

pub use self::{
    builder::{EngineBuilder, Report},
    history::EntryRange,
    mail::{Request, SendSignal},
    meters::Statistics,
    observer::Observer,
};
use self::{
    close::Owner,
    transact::{Call, Reveal},
};
pub(crate) use self::{mail::Letter, shared::Shared, step::Permit};
use crate::{
    ConversationId, Error, ForkPoint, Reader, TaskDefinition, Timestamp, TreeId, Tx,
    storage::{Erasure, Holder, Lease, Storage},
    tree::{Memory, Pulse, Records, Tree},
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
    /// Starts to configure an engine on `storage`.
    pub fn builder(storage: impl Storage) -> EngineBuilder {
        EngineBuilder::new(Arc::new(storage))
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
    pub fn storage(&self) -> &dyn Storage {
        &*self.shared.storage
    }

    /// See [`Storage::process_lock`].
    pub fn process_lock(&self) -> Option<Arc<File>> {
        self.shared.storage.process_lock()
    }

    /// Whether claims on this store rest on leases. A process that has lost a tree may then be only frozen, not dead.
    pub fn is_leased(&self) -> bool {
        self.shared.storage.lease() != Lease::Lifelong
    }

    /// Whether this handle belongs to a step that has ended, was aborted or lost its tree.
    pub fn is_cancelled(&self) -> bool {
        matches!(&self.caller, Caller::Step(permit) if permit.check(&self.shared, &mut permit.tree.state.lock(), true).is_err())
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
            if tree.state.lock().memory.as_ref().is_some_and(|memory| memory.records.tasks.pending().next().is_some()) {
                self.shared.poke_soon(tree);
            }
        }
    }

    /// Makes every observer look again, after a change that is not in any tree.
    pub fn wake_observers(&self) {
        self.shared.poller.wake_observers();
    }

    /// Creates a top-level conversation, empty or as a fork, in one commit with whatever `init` writes.
    pub async fn create(
        &self,
        name: Option<&str>,
        fork: Option<&ForkPoint>,
        mut init: impl FnMut(&mut Tx<'_>) -> Result<(), Error> + Send,
    ) -> Result<ConversationId, Error> {
        loop {
            if let Some(name) = name
                && self.named(name).await?.is_some()
            {
                return Err(Error::NameTaken(name.into()));
            }
            let tree = self.shared.new_tree();
            let call = self.call(tree.id.root())?;
            let epoch = {
                let mut state = tree.state.lock();
                state.replace_memory(Some(Memory::new(Records::empty(), 0, Holder::Nobody)));
                state.epoch
            };
            let call = Call { writes: true, may_be_absent: true, fresh: false, epoch: Some(epoch), ..call };
            let body = |tx: &mut Tx<'_>| {
                tx.insert_conversation(tree.id.root(), name.map(Into::into), None, fork)?;
                init(tx)
            };
            match self.run(&tree, call, body).await {
                // Another process took the name, or drew the same id.
                Err(Error::Cancelled) if tree.state.lock().epoch != epoch => {}
                result => return result.map(|()| tree.id.root()),
            }
        }
    }

    /// Makes one commit in a conversation's tree, and returns once it is flushed.
    ///
    /// `body` must have no effects of its own: it runs again when it needs a record from storage, or when another
    /// process got there first. A commit that touches only store-wide documents can use
    /// [`TreeId::STORE`](crate::TreeId::STORE)'s root as its conversation.
    pub async fn commit<T: Send>(
        &self,
        conversation: ConversationId,
        body: impl FnMut(&mut Tx<'_>) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let call = Call { writes: true, ..self.call(conversation)? };
        self.run(&self.tree(conversation), call, body).await
    }

    /// Replaces or removes the entries that an erased tree has kept for its forks, and lets go of blobs. It is the one
    /// change that such a tree takes. Like a commit's body, it must not count on what was read before it, so it fails
    /// with [`Error::Busy`] unless the tree is still at the version that it `follows`.
    pub async fn erase_remains(&self, tree: TreeId, erasure: &Erasure, follows: u64) -> Result<(), Error> {
        let call = Call { writes: true, may_be_absent: true, ..self.call(tree.root())? };
        let body = |tx: &mut Tx<'_>| if tx.version() == follows { tx.erase(erasure.clone()) } else { Err(Error::Busy) };
        self.run(&self.tree(tree.root()), call, body).await
    }

    /// Reads a conversation's tree at its newest version, and returns once that is flushed. It starts no work.
    pub async fn read<T: Send>(
        &self,
        conversation: ConversationId,
        mut body: impl FnMut(&Reader<'_>) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        self.run(&self.tree(conversation), self.call(conversation)?, |tx| body(tx)).await
    }

    /// From now on, starts only abort handlers and tasks of these kinds, and leaves the rest to other processes. It is
    /// for a process that ends work and must not resume any. Only the first call counts.
    pub fn start_only(&self, kinds: &'static [&'static str]) {
        self.shared.only_kinds.get_or_init(|| kinds);
    }

    /// Reads a conversation's tree after each change until `body` gives a value. Unless another process runs the
    /// tree, this one does. Giving up on the wait cancels nothing.
    pub async fn wait<T: Send>(
        &self,
        conversation: ConversationId,
        body: impl FnMut(&Reader<'_>) -> Result<Option<T>, Error> + Send,
    ) -> Result<T, Error> {
        self.wait_on(|tree| &tree.changed, conversation, body).await
    }

    /// Like [`wait`](Self::wait), but sleeps through the commits that settle no submission.
    pub async fn wait_for_submission<T: Send>(
        &self,
        conversation: ConversationId,
        body: impl FnMut(&Reader<'_>) -> Result<Option<T>, Error> + Send,
    ) -> Result<T, Error> {
        self.wait_on(|tree| &tree.settled, conversation, body).await
    }

    async fn wait_on<T: Send>(
        &self,
        pulse: fn(&Tree) -> &Pulse,
        conversation: ConversationId,
        mut body: impl FnMut(&Reader<'_>) -> Result<Option<T>, Error> + Send,
    ) -> Result<T, Error> {
        let observer = self.observe(conversation);
        let (tree, pulse) = (observer.tree(), pulse(observer.tree()));
        tree.state.lock().driven = true;
        let mut first = true;
        loop {
            let seen = pulse.count();
            let (mut found, mut polled) = (None, false);
            // The first look also claims the tree and starts what is due. After that the poller keeps it fresh.
            let call = Call { writes: first, fresh: first, refused_when_closing: false, ..self.call(conversation)? };
            let mut look = |tx: &mut Tx<'_>| {
                found = body(tx)?;
                polled = !tx.store_documents.is_empty();
                Ok(if found.is_some() { Reveal::Something } else { Reveal::Nothing })
            };
            self.shared.transact(tree, call, &mut look).await?;
            self.check_lease()?;
            if let Some(found) = found {
                return Ok(found);
            }
            if let Some(cause) = self.shared.trouble_of(tree).filter(|_| !call.patient) {
                return Err(Error::OutcomeUnknown(cause));
            }
            first = false;
            if polled {
                // Store-wide documents change without any tree's knowing.
                let _ = tokio::time::timeout(self.shared.poll_interval, pulse.after(seen)).await;
            } else {
                pulse.after(seen).await;
            }
        }
    }

    fn tree(&self, conversation: ConversationId) -> Arc<Tree> {
        match &self.caller {
            Caller::Step(permit) if permit.tree.id == conversation.tree => permit.tree.clone(),
            _ => self.shared.residents.get(conversation.tree),
        }
    }

    fn is_step(&self) -> bool {
        matches!(self.caller, Caller::Step(_))
    }

    /// Follows every wait: a step may act on the result, and its process may have been frozen meanwhile.
    fn check_lease(&self) -> Result<(), Error> {
        match &self.caller {
            Caller::Host(_) => Ok(()),
            Caller::Step(permit) => permit.check_lease(&self.shared),
        }
    }

    /// A read by this caller.
    fn call(&self, conversation: ConversationId) -> Result<Call<'_>, Error> {
        let call = Call::internal(conversation);
        Ok(match &self.caller {
            Caller::Host(_) => Call { patient: false, refused_when_closing: true, ..call },
            Caller::Step(permit) if permit.tree.id == conversation.tree => {
                Call { permit: Some(permit), epoch: Some(permit.epoch), gated: permit.may_have_effects(), ..call }
            }
            Caller::Step(permit) => permit.check(&self.shared, &mut permit.tree.state.lock(), true).map(|()| call)?,
        })
    }

    async fn run<T: Send>(
        &self,
        tree: &Arc<Tree>,
        call: Call<'_>,
        mut body: impl FnMut(&mut Tx<'_>) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        // Another tree is flushed apart from the step's own, so writing to it is an effect.
        if let Caller::Step(permit) = &self.caller
            && call.writes
            && permit.tree.id != tree.id
        {
            self.gate(permit.tree.id.root()).await?;
        }
        let mut value = None;
        let mut keep_value = |tx: &mut Tx<'_>| {
            value = Some(body(tx)?);
            Ok(Reveal::Something)
        };
        self.shared.transact(tree, call, &mut keep_value).await?;
        self.check_lease()?;
        value.ok_or(Error::Cancelled)
    }

    /// The commit that ends a step. Nothing follows it, so it need not wait at the gate.
    pub(crate) async fn conclude(
        &self,
        conversation: ConversationId,
        body: impl FnMut(&mut Tx<'_>) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let call = Call { writes: true, gated: false, ..self.call(conversation)? };
        self.run(&self.tree(conversation), call, body).await
    }

    /// Waits until the conversation's tree is flushed.
    pub(crate) async fn gate(&self, conversation: ConversationId) -> Result<(), Error> {
        let call = Call { gated: true, ..self.call(conversation)? };
        let tree = self.tree(conversation);
        self.shared.transact(&tree, call, &mut |_| Ok(Reveal::Something)).await?;
        self.check_lease()?;
        // An abort that came meanwhile forbids the effect that the caller is about to start.
        call.permit.map_or(Ok(()), |permit| permit.check(&self.shared, &mut tree.state.lock(), true))
    }
}
