//! The one path by which anything reads or changes a tree, and so the one place where the gate is kept.

use std::{cell::RefCell, sync::Arc, time::Duration};

use tokio::sync::oneshot;

use super::{Permit, Shared, enact::Deferred, lease, load::Lookups};
use crate::{
    ConversationId, Error, Reader, TreeId, Tx,
    scheduler::Situation,
    storage::Holder,
    tree::{Passage, Tree},
};

/// How long a commit that lost a conflict waits for its turn, so that a stalled one cannot hold up the rest.
const TURN_LIMIT: Duration = Duration::from_secs(5);

/// Who is asking, and for what.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) conversation: ConversationId,
    /// The step that calls, if it runs in this tree.
    pub(super) permit: Option<&'a Permit>,
    /// Whether the body may change the tree. The scheduler then gets its turn too.
    pub(super) writes: bool,
    /// Whether the conversation need not exist: the body creates it, or also serves an erased tree.
    pub(super) may_be_absent: bool,
    /// Whether the result waits until the version that it saw is flushed.
    pub(super) gated: bool,
    /// Whether a tree that is only cached must be checked against storage before it gives an answer.
    pub(super) fresh: bool,
    /// Whether to outlast storage failures instead of returning them.
    pub(super) patient: bool,
    pub(super) refused_when_closing: bool,
    /// Ties the call to one loading of the tree. It is cancelled, not run again, if that is dropped.
    pub(super) epoch: Option<u64>,
}

impl Call<'_> {
    /// A read by the engine itself.
    pub(super) fn internal(conversation: ConversationId) -> Self {
        Self {
            conversation,
            permit: None,
            writes: false,
            may_be_absent: false,
            gated: true,
            fresh: true,
            patient: true,
            refused_when_closing: false,
            epoch: None,
        }
    }
}

/// Whether a body's caller will act on what it saw.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reveal {
    Something,
    Nothing,
}

pub(super) type Body<'a> = dyn FnMut(&mut Tx<'_>) -> Result<Reveal, Error> + Send + 'a;

/// What to do after one run of the body.
enum Next {
    Return(Result<(), Error>),
    /// Once the gate opens, return the result, or without one try again.
    Gate(oneshot::Receiver<Passage>, Option<Result<(), Error>>),
    Load,
    /// The line is taken. Try again after the next change.
    Wait,
    /// The tree was held under a lease that has lapsed. Try again once the writer has dropped it.
    Lapsed,
}

impl Shared {
    pub(super) async fn transact(
        self: &Arc<Self>,
        tree: &Arc<Tree>,
        call: Call<'_>,
        body: &mut Body<'_>,
    ) -> Result<(), Error> {
        let mut lookups = Lookups::new(tree, call.conversation, !call.fresh);
        let mut turn = None;
        loop {
            let seen = tree.changed.count();
            let mut deferred = Deferred::default();
            let next = self.attempt(tree, call, &mut lookups, body, &mut deferred);
            deferred.run(self);
            match next? {
                Next::Return(result) => return result,
                // Boxing the rare paths keeps small the future that every waiting step and caller holds.
                Next::Load => Box::pin(self.load(tree, &mut lookups, call.patient)).await?,
                Next::Wait => match self.trouble_of(tree).filter(|_| !call.patient) {
                    Some(cause) => return Err(cause.into()),
                    None => tree.changed.after(seen).await,
                },
                Next::Lapsed => Box::pin(lease::until_dropped(tree, seen, call.patient)).await?,
                Next::Gate(passage, result) => {
                    lookups.release();
                    match passage.await.unwrap_or(Passage::Undone) {
                        Passage::Stored => match result {
                            Some(result) => return result,
                            None => lookups.forget_findings(),
                        },
                        // Nothing of it was stored, so running the body again cannot do anything twice.
                        Passage::Undone => {
                            if turn.is_none() && !lookups.store_documents.is_empty() {
                                turn = Box::pin(tokio::time::timeout(TURN_LIMIT, self.contention.lock())).await.ok();
                            }
                            lookups.forget_findings();
                        }
                        Passage::Trouble(cause) => return Err(Error::OutcomeUnknown(cause)),
                        Passage::Closed => return Err(Error::Closed),
                    }
                }
            }
        }
    }

    /// Runs the body once, under the tree's lock.
    fn attempt(
        self: &Arc<Self>,
        tree: &Arc<Tree>,
        call: Call<'_>,
        lookups: &mut Lookups<'_>,
        body: &mut Body<'_>,
        deferred: &mut Deferred,
    ) -> Result<Next, Error> {
        let state = &mut *tree.state.lock();
        self.check_open()?;
        if call.writes && call.refused_when_closing && self.is_closing() {
            return Err(Error::Closed);
        }
        if call.epoch.is_some_and(|epoch| epoch != state.epoch) {
            return Err(Error::Cancelled);
        }
        call.permit.map_or(Ok(()), |permit| permit.check(self, state, call.writes))?;
        lookups.follow(state.epoch);

        let has_lease = self.has_lease();
        let may_start = (state.driven || self.is_resumed()) && !self.is_closing() && has_lease;
        let line_is_taken = call.writes && state.reserved && !lookups.has_reserved();
        let Some(memory) = state.memory.as_deref_mut() else {
            return Ok(if state.live_steps > 0 { Next::Wait } else { Next::Load });
        };
        if !has_lease {
            if memory.holder == Holder::Me {
                return Ok(Next::Lapsed);
            }
            // Tasks that cannot start now must be tried under the next lease.
            memory.scanned = None;
        }
        if memory.tentative.is_some() || line_is_taken {
            return Ok(Next::Wait);
        }
        // A write need not check first: storage will refuse it if the cache was stale.
        let unchecked = !memory.is_authoritative() && !lookups.is_fresh();
        if unchecked && (!call.writes || memory.holder == Holder::Other) {
            return Ok(Next::Load);
        }

        let caller = call.permit.map(|permit| permit.task.number);
        let situation = Situation {
            may_start,
            stranded: &memory.stranded,
            is_free: memory.holder == Holder::Nobody,
            scanned: memory.scanned,
            caller: caller.and_then(|task| Some((task, memory.steps.get(&task)?.code.clone()))),
        };
        let barred = match memory.holder {
            _ if self.storage.is_read_only() => Some(Error::ReadOnly),
            Holder::Other => Some(Error::HeldElsewhere(call.conversation)),
            _ => None,
        };
        let schedules = call.writes && barred.is_none();
        let holds = memory.holder == Holder::Me;
        let mut tx = Tx::new(Reader {
            shared: self,
            records: &mut memory.records,
            absent: &lookups.absent,
            store_documents: lookups.store_documents.clone(),
            misses: RefCell::default(),
            conversation: call.conversation,
            task: call.permit.map(|permit| permit.task),
            origin: None,
            now: self.clock.now(),
            version: memory.line.version,
        });
        let result = tx.attempt(|tx| {
            if !call.may_be_absent && tree.id != TreeId::STORE {
                tx.require_conversation()?;
            }
            let reveal = body(tx)?;
            let edited = !tx.commit.edits.is_empty();
            if let Some(error) = barred.filter(|_| edited) {
                return Err(error);
            }
            if schedules && (edited || may_start || holds) {
                tx.settle(&situation)?;
            }
            Ok(reveal)
        });

        let misses = tx.reader.misses.take();
        let edited = !tx.commit.edits.is_empty();
        let tentative = edited && !tx.store_documents.is_empty();
        if !misses.is_empty() || (unchecked && !edited) {
            tx.undo(0);
            lookups.want(misses);
            return Ok(Next::Load);
        }
        if let Some(release) = lookups.released_at.filter(|_| !edited) {
            // Another process may have written after the release, and that can be checked only once it is flushed.
            tx.undo(0);
            if memory.line.stored < release
                && let Some(gate) = memory.line.enter(None, call.patient)
            {
                return Ok(Next::Gate(gate, None));
            }
            lookups.released_at = None;
            return Ok(Next::Load);
        }
        if tentative && !memory.line.is_flushed() {
            // It must have a write to itself, so that its conflict undoes no other commit.
            tx.undo(0);
            lookups.reserve(&mut state.reserved);
            return Ok(Next::Wait);
        }

        let Tx { commit, reader: Reader { store_documents, .. }, .. } = tx;
        let (reveals, result) = (!matches!(result, Ok(Reveal::Nothing)), result.map(drop));
        let old_holder = memory.holder;
        if edited {
            self.stage(tree, memory, &commit, store_documents, &lookups.store_documents);
        }
        if tentative {
            memory.tentative = Some((commit, old_holder));
        } else if schedules && result.is_ok() {
            self.enact(tree, state, commit, deferred);
        }

        let Some(memory) = state.memory.as_deref_mut() else { return Ok(Next::Return(result)) };
        let gate = (tentative || (call.gated && reveals)).then(|| memory.line.enter(caller, call.patient)).flatten();
        if let (Some(task), Some(_)) = (caller, &gate) {
            memory.set_at_gate(task, true);
        }
        self.queue.offer(tree, memory);
        Ok(match gate {
            Some(gate) => Next::Gate(gate, Some(result)),
            None => Next::Return(result),
        })
    }

    /// Gives the scheduler a turn in a tree: it starts what is due, if this process is to run the tree.
    pub(super) async fn poke(self: &Arc<Self>, tree: &Arc<Tree>) {
        // Whether the conversation exists is of no interest here.
        let call = Call { writes: true, may_be_absent: true, ..Call::internal(tree.id.root()) };
        let result = self.transact(tree, call, &mut |_| Ok(Reveal::Something)).await;
        self.report_failure(tree, "scheduling", result);
    }

    pub(super) fn poke_soon(self: &Arc<Self>, tree: Arc<Tree>) {
        let shared = self.clone();
        self.spawn(async move { shared.poke(&tree).await });
    }

    pub(super) fn report_failure(&self, tree: &Tree, source: &str, result: Result<(), Error>) {
        match result {
            Ok(()) | Err(Error::Closed | Error::Cancelled | Error::HeldElsewhere(_)) => {}
            // Work that was under way at a close finds storage closed.
            Err(Error::Storage(_)) if self.halted.is_cancelled() => {}
            Err(error) => self.report(&super::Report::new(Some(tree.id.root()), source, error)),
        }
    }
}
