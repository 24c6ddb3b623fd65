//! The one path by which anything reads or changes a tree, and so the one place where the gate is kept.

use std::{
    cell::{OnceCell, RefCell},
    sync::Arc,
    time::Duration,
};

use tokio::sync::oneshot;

use super::{
    Shared,
    access::{Access, Answer, Subject, WhenClosing},
    decisions::{self, Effect, Obstacle, Repeat},
    enact::Deferred,
    lease,
    load::Lookups,
};
use crate::{
    Error, Reader, TreeId, Tx,
    scheduler::Situation,
    storage::Holder,
    tree::{Passage, Patience, Resident, Tree, TreeState},
    tx::NameUse,
};

/// How long a commit that lost a conflict waits for its turn, so that a stalled one cannot hold up the rest.
const TURN_LIMIT: Duration = Duration::from_secs(5);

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
    /// Try again once this is out of the way.
    Clear(Obstacle),
}

impl Shared {
    pub(super) async fn transact(
        self: &Arc<Self>,
        tree: &Arc<Tree>,
        access: Access<'_>,
        body: &mut Body<'_>,
    ) -> Result<(), Error> {
        let mut lookups = Lookups::new(tree, access.conversation, access.cache);
        let mut turn = None;
        loop {
            let seen = tree.changed.count();
            let mut deferred = Deferred::default();
            let next = self.attempt(tree, access, &mut lookups, body, &mut deferred);
            deferred.run(self);
            match next? {
                Next::Return(result) => return result,
                // Boxing the rare paths keeps small the future that every waiting step and caller holds.
                Next::Clear(Obstacle::NotLoaded) => Box::pin(self.load(tree, &mut lookups, access.patience)).await?,
                Next::Clear(Obstacle::LeaseLapsed) => {
                    Box::pin(lease::until_dropped(tree, seen, access.patience)).await?
                }
                Next::Clear(Obstacle::LineTaken) => match (self.trouble_of(tree), access.patience) {
                    (Some(cause), Patience::GiveUp) => return Err(cause.into()),
                    _ => tree.changed.after(seen).await,
                },
                Next::Gate(passage, result) => {
                    lookups.release();
                    match (passage.await.unwrap_or(Passage::Undone), result) {
                        (Passage::Stored, Some(result)) => return result,
                        (Passage::Stored, None) => {}
                        // Nothing of it was stored, so running the body again cannot do anything twice.
                        (Passage::Undone, _) if turn.is_none() && !lookups.store_documents.is_empty() => {
                            turn = Box::pin(tokio::time::timeout(TURN_LIMIT, self.contention.lock())).await.ok();
                        }
                        (Passage::Undone, _) => {}
                        (Passage::Trouble(cause), _) => return Err(Error::OutcomeUnknown(cause)),
                        (Passage::Closed, _) => return Err(Error::Closed),
                    }
                    lookups.forget_findings();
                    lookups.names.clear();
                }
            }
        }
    }

    /// Runs the body once, under the tree's lock.
    fn attempt(
        self: &Arc<Self>,
        tree: &Arc<Tree>,
        access: Access<'_>,
        lookups: &mut Lookups<'_>,
        body: &mut Body<'_>,
        deferred: &mut Deferred,
    ) -> Result<Next, Error> {
        let state = &mut *tree.state.lock();
        self.check_entitled(&access, state)?;
        lookups.follow(state.epoch);

        let has_lease = self.has_lease();
        if let Some(resident) = state.resident.as_deref_mut().filter(|_| !has_lease) {
            // Tasks that cannot start now must be tried under the next lease.
            resident.scanned = None;
        }
        if let Some(obstacle) = decisions::obstacle(state, &access, lookups, has_lease) {
            return Ok(Next::Clear(obstacle));
        }
        let may_start = (state.driven || self.is_resumed()) && !self.is_closing() && has_lease;
        let Some(resident) = state.resident.as_deref_mut() else { return Ok(Next::Clear(Obstacle::NotLoaded)) };
        let is_unchecked = decisions::is_unchecked(resident, lookups);
        let is_flushed = resident.line.is_flushed();
        let schedules = access.writes() && self.bar(&access, resident).is_none();

        let (mut tx, result) = self.run_body(resident, &access, lookups, body, may_start);
        let effect = Effect::of(&tx);
        if let Some(repeat) = decisions::repeat(effect, is_unchecked, lookups.released_at, is_flushed) {
            tx.undo(0);
            let misses = tx.reader.misses.take();
            let name = tx.missed_name.take();
            lookups.want(misses);
            lookups.names.extend(name.map(|name| (name, NameUse::Unknown)));
            return Ok(prepare_repeat(repeat, state, lookups, access.patience));
        }

        let Tx { commit, reader: Reader { store_documents, .. }, .. } = tx;
        let old_holder = resident.holder;
        if effect != Effect::OnlyRead {
            self.stage(tree, resident, &commit, store_documents, &lookups.store_documents);
        }
        if effect == Effect::EditedTentatively {
            resident.tentative = Some((commit, old_holder));
        } else if schedules && result.is_ok() {
            self.enact(tree, state, commit, deferred);
        }
        Ok(self.leave(tree, state, &access, effect, result))
    }

    /// Fails if the caller has no business in the tree any more.
    fn check_entitled(&self, access: &Access<'_>, state: &mut TreeState) -> Result<(), Error> {
        self.check_open()?;
        if access.writes() && access.when_closing == WhenClosing::Refuse && self.is_closing() {
            return Err(Error::Closed);
        }
        if access.epoch.is_some_and(|epoch| epoch != state.epoch) {
            return Err(Error::Cancelled);
        }
        access.permit.map_or(Ok(()), |permit| permit.check(self, state, access.mode))
    }

    /// Why this process may not change the tree, if it may not.
    fn bar(&self, access: &Access<'_>, resident: &Resident) -> Option<Error> {
        if self.storage.is_read_only() {
            Some(Error::ReadOnly)
        } else {
            (resident.holder == Holder::Other).then_some(Error::HeldElsewhere(access.conversation))
        }
    }

    /// Runs the body, and then the scheduler. If either fails, the transaction is empty.
    fn run_body<'a>(
        &'a self,
        resident: &'a mut Resident,
        access: &Access<'_>,
        lookups: &'a Lookups<'_>,
        body: &mut Body<'_>,
        may_start: bool,
    ) -> (Tx<'a>, Result<Reveal, Error>) {
        let bar = self.bar(access, resident);
        let holds = resident.holder == Holder::Me;
        let task = access.permit.map(|permit| permit.task);
        let step = task.and_then(|task| resident.steps.get_key_value(&task.number));
        let situation = Situation {
            may_start,
            stranded: &resident.stranded,
            is_free: resident.holder == Holder::Nobody,
            scanned: resident.scanned,
            caller: step.map(|(number, step)| (*number, &step.code)),
        };
        let reader = Reader {
            shared: self,
            records: &mut resident.records,
            absent: &lookups.absent,
            store_documents: lookups.store_documents.clone(),
            misses: RefCell::default(),
            conversation: access.conversation,
            task,
            origin: None,
            now: OnceCell::new(),
            version: resident.line.version,
        };
        let mut tx = Tx::new(reader, &lookups.names);
        let result = tx.attempt(|tx| {
            if access.subject == Subject::Living && access.conversation.tree != TreeId::STORE {
                tx.require_conversation()?;
            }
            if access.writes() && bar.is_none() {
                tx.abandon_lost(&situation)?;
            }
            let reveal = body(tx)?;
            let has_edits = !tx.commit.edits.is_empty();
            match bar {
                Some(error) if has_edits => return Err(error),
                None if access.writes() && (has_edits || may_start || holds) => tx.settle(&situation)?,
                _ => {}
            }
            Ok(reveal)
        });
        (tx, result)
    }

    /// Offers what is staged to the writer, and sends the caller to the gate if it must wait for that.
    fn leave(
        &self,
        tree: &Arc<Tree>,
        state: &mut TreeState,
        access: &Access<'_>,
        effect: Effect,
        result: Result<Reveal, Error>,
    ) -> Next {
        let waits = effect == Effect::EditedTentatively
            || (access.answer == Answer::OnceFlushed && result != Ok(Reveal::Nothing));
        let result = result.map(drop);
        let Some(resident) = state.resident.as_deref_mut() else { return Next::Return(result) };

        let caller = access.permit.map(|permit| permit.task.number);
        let gate = if waits { resident.line.enter(caller, access.patience) } else { None };
        if let (Some(task), Some(_)) = (caller, &gate) {
            resident.set_at_gate(task, true);
        }
        self.queue.offer(tree, resident);
        match gate {
            Some(gate) => Next::Gate(gate, Some(result)),
            None => Next::Return(result),
        }
    }

    /// Gives the scheduler a turn in a tree: it starts what is due, if this process is to run the tree.
    pub(super) async fn poke(self: &Arc<Self>, tree: &Arc<Tree>) {
        let access = Access::internal(tree.id.root()).writing().even_if_absent();
        let result = self.transact(tree, access, &mut |_| Ok(Reveal::Something)).await;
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

fn prepare_repeat(repeat: Repeat, state: &mut TreeState, lookups: &mut Lookups<'_>, patience: Patience) -> Next {
    match repeat {
        Repeat::AfterLoading => Next::Clear(Obstacle::NotLoaded),
        Repeat::AfterRelease(version) => {
            let unflushed = state.resident.as_deref_mut().filter(|resident| resident.line.stored < version);
            if let Some(gate) = unflushed.and_then(|resident| resident.line.enter(None, patience)) {
                return Next::Gate(gate, None);
            }
            lookups.released_at = None;
            Next::Clear(Obstacle::NotLoaded)
        }
        Repeat::WithLineToItself => {
            lookups.reserve(state);
            Next::Clear(Obstacle::LineTaken)
        }
    }
}
