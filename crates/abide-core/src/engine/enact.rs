//! What follows from a commit: its write, its steps and its timers.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio_util::task::AbortOnDropHandle;

use super::{Report, Shared};
use crate::{
    Address, Error, Timestamp,
    document::Slot,
    storage::Holder,
    tree::{AfterFlush, Memory, Tree, TreeState},
    tx::{Action, Commit},
};

/// Application code to call once the tree's lock is released.
#[derive(Default)]
pub(super) struct Deferred {
    reports: Vec<Report>,
    calls: Vec<Box<dyn FnOnce() + Send>>,
}

impl Deferred {
    pub(super) fn run(self, shared: &Shared) {
        self.reports.iter().for_each(|report| shared.report(report));
        for call in self.calls {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(call)) {
                shared.report(&Report::new(None, "an action after a flush", Error::from_panic(panic)));
            }
        }
    }
}

impl Shared {
    /// Gives a commit its version and merges it into the tree's next write.
    pub(super) fn stage(
        &self,
        tree: &Tree,
        memory: &mut Memory,
        commit: &Commit,
        mut store_documents: BTreeMap<Address, Slot>,
        read: &BTreeMap<Address, Slot>,
    ) {
        self.meters.count_commit();
        let write = memory.line.extend(tree.id);
        commit.stage(write, &mut memory.records, &mut store_documents);
        write.read.extend(read.iter().map(|(address, slot)| (address.clone(), slot.revision)));
        write.next_number = memory.records.next_number;
        // The claim rides on the write that starts a step, and goes with the write that leaves none running.
        write.held = memory.records.tasks.any_running();
        write.due = memory.records.tasks.due();
        memory.holder = if write.held { Holder::Me } else { Holder::Nobody };
    }

    pub(super) fn enact(self: &Arc<Self>, tree: &Arc<Tree>, state: &mut TreeState, commit: Commit, out: &mut Deferred) {
        let Some(memory) = state.memory.as_deref_mut() else { return };
        commit.confirm(&mut memory.records, memory.line.version);
        memory.stranded.drain(..commit.rescued);
        memory.scanned = commit.scanned.or(memory.scanned);
        for action in commit.actions {
            match action {
                Action::EndStep(task) => memory.remove_step(task),
                Action::StartStep(start) => {
                    state.live_steps += 1;
                    self.start_step(tree, state.epoch, memory, *start);
                }
                Action::AwaitProbation => self.await_probation(tree, memory),
                Action::AfterFlush(work) => memory.after_flush.push((memory.line.version, work)),
            }
        }
        Self::after_flush(memory, out);
        // No deadline fires while closing or without a lease, so an overdue one's timer would be set without end.
        if (state.driven || self.is_resumed()) && !self.is_closing() && self.has_lease() {
            self.arm_wake_timer(tree, memory);
        }
    }

    /// Does the work that was waiting for a version that is now flushed.
    pub(super) fn after_flush(memory: &mut Memory, out: &mut Deferred) {
        let stored = memory.line.stored;
        for (_, work) in memory.after_flush.extract_if(.., |(version, _)| *version <= stored) {
            match work {
                AfterFlush::Cancel(task) => {
                    if let Some(step) = memory.steps.get_mut(&task).filter(|step| !step.is_abort_handler) {
                        step.cancel = None;
                    }
                }
                AfterFlush::Call(call) => out.calls.push(call),
                AfterFlush::Report(report) => out.reports.push(report),
            }
        }
    }

    fn arm_wake_timer(self: &Arc<Self>, tree: &Arc<Tree>, memory: &mut Memory) {
        let tasks = &memory.records.tasks;
        // A tree that only sleeps is a row with a wake time, which the poller finds. It need not stay in memory.
        let poller_knows = self.is_resumed() && tasks.due() != Some(Timestamp(0));
        let deadline = tasks.next_deadline().map(|(at, _)| at).filter(|_| !poller_knows);
        if deadline == memory.wake_timer.as_ref().map(|(at, _)| *at) {
            return;
        }
        memory.wake_timer = deadline.map(|at| {
            let (shared, tree) = (self.clone(), tree.clone());
            let timer = self.spawn(async move {
                shared.clock.sleep_until(at).await;
                shared.poke_after(tree, (), |memory| memory.wake_timer = None);
            });
            (at, AbortOnDropHandle::new(timer))
        });
    }

    fn await_probation(self: &Arc<Self>, tree: &Arc<Tree>, memory: &mut Memory) {
        memory.probation_timer.get_or_insert_with(|| {
            let (shared, tree) = (self.clone(), tree.clone());
            AbortOnDropHandle::new(self.spawn(async move {
                let turn = shared.probation_queue.clone().lock_owned().await;
                drop(shared.probation.acquire().await);
                shared.poke_after(tree, turn, |memory| (memory.probation_timer, memory.scanned) = (None, None));
            }))
        });
    }

    /// Ends a timer with `change`, and keeps `guard` until the scheduler has had its turn.
    fn poke_after(self: &Arc<Self>, tree: Arc<Tree>, guard: impl Send + 'static, change: impl FnOnce(&mut Memory)) {
        tree.state.lock().memory.as_deref_mut().map(change);
        let shared = self.clone();
        self.spawn(async move {
            shared.poke(&tree).await;
            drop(guard);
        });
    }
}
