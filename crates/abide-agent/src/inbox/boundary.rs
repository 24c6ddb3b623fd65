//! The start and end of a run, and the boundaries at which queued items land.
//!
//! A run's inputs are the conversation's placed submissions, and it is busy while it has a live generation. Every
//! way in which a run ends goes through [`end_run`], which empties the inbox of writes and places the next run's
//! input if one is waiting. Its caller starts that run's first turn in the same commit, so an idle conversation has an
//! empty inbox.

use std::sync::Arc;

use abide_core::{EntryId, Error, Failure, Reader, Scratch, SubmissionId, SubmissionRecord, SubmissionState, Tx};
use abide_vocabulary::{Settings, Take, kind};
use parking_lot::Mutex;

use super::{Item, Role, TypedInput, write::land};
use crate::{
    budget,
    cause::{Cause, Sender, person_of_author},
    hook_tasks,
    last_failure::LastFailure,
    meters,
    news::{self, News},
    notices::{self, Notice},
    trace::{self, RunSpan, TraceParent},
};

/// What tools keep alive until the run ends.
#[derive(Default)]
pub(crate) struct RunScope(pub(crate) Mutex<Vec<Box<dyn Send + Sync>>>);

impl Scratch for RunScope {
    fn is_in_use(&self) -> bool {
        !self.0.lock().is_empty()
    }
}

type Queued = (Arc<SubmissionRecord>, Item);

/// The queued submissions of the conversation at hand, oldest first, each with what it will place.
pub fn queued(reader: &Reader<'_>) -> Result<Vec<Queued>, Error> {
    let items = reader.open_submissions().filter_map(|submission| match &submission.state {
        SubmissionState::Queued { item } => Some(item.parse().map(|item| (submission.clone(), item))),
        _ => None,
    });
    items.collect()
}

/// Whether an input or a reset is waiting, either of which has the say over how the conversation goes on.
pub(crate) fn has_queued_start(reader: &Reader<'_>) -> Result<bool, Error> {
    Ok(queued(reader)?.iter().any(|(_, item)| !matches!(item.role, Role::Write(_))))
}

pub(crate) fn has_queued_reset(reader: &Reader<'_>) -> Result<bool, Error> {
    Ok(queued(reader)?.iter().any(|(_, item)| item.role == Role::Reset))
}

pub(crate) fn has_queued_summary(reader: &Reader<'_>) -> Result<bool, Error> {
    Ok(queued(reader)?.iter().any(|(_, item)| item.kind == kind::COMPACTION))
}

/// A run whose input is placed, and whose first turn the commit must now start.
#[must_use = "the conversation would have an input, and nothing to answer it"]
pub(crate) struct NextRun(pub(crate) Option<Cause>);

/// Begins a run in an idle conversation, for the input that has just been placed.
pub(crate) fn begin_run(
    tx: &mut Tx<'_>,
    sender: &Sender,
    input: SubmissionId,
    trace_parent: Option<TraceParent>,
) -> Result<NextRun, Error> {
    let cause = cause_of_run(tx, sender, input, trace_parent)?;
    if cause.is_some() {
        LastFailure::set(tx, None)?;
    }
    Ok(NextRun(cause))
}

/// None if there is to be no run. The work of a cause that is paused is only written down, so that the person is told of
/// the pause once.
fn cause_of_run(
    tx: &mut Tx<'_>,
    sender: &Sender,
    input: SubmissionId,
    trace_parent: Option<TraceParent>,
) -> Result<Option<Cause>, Error> {
    let mut cause = sender.cause(input.number);
    cause.span = RunSpan::begin(tx, input, trace_parent)?;
    if matches!(sender, Sender::Work(_))
        && let Some(pause) = cause.count_run(tx)?
    {
        settle_inputs(tx, Err(&pause))?;
        return Ok(None);
    }
    Ok(Some(cause))
}

/// What follows a tool round.
pub(crate) enum AfterRound {
    GoesOn,
    /// Someone has joined the run, and the rest of it is theirs.
    Steered(Cause),
    /// A reset has ended the run.
    Reset(NextRun),
}

/// The boundary after a whole tool round.
pub(crate) fn after_round(tx: &mut Tx<'_>) -> Result<AfterRound, Error> {
    let inbox = queued(tx)?;
    if inbox.iter().any(|(_, item)| item.role == Role::Reset) {
        let reset = Failure::new("reset", "the conversation was reset before the answer");
        return end_run(tx, Err(&reset)).map(AfterRound::Reset);
    }
    match place(tx, &inbox, false)? {
        None | Some((Sender::Work(_), _)) => Ok(AfterRound::GoesOn),
        Some((sender, input)) => {
            let mut cause = sender.cause(input.number);
            cause.span = Cause::of(tx)?.span;
            Cause::end_run(tx, None).map(|()| AfterRound::Steered(cause))
        }
    }
}

fn settle_inputs(tx: &mut Tx<'_>, end: Result<EntryId, &Failure>) -> Result<(), Error> {
    for input in tx.open_submissions().cloned().collect::<Vec<_>>() {
        let state = match (&input.state, end) {
            (&SubmissionState::Placed { entry }, Ok(answer)) => SubmissionState::Done { entry, answer: Some(answer) },
            (&SubmissionState::Placed { entry }, Err(reason)) => {
                SubmissionState::Unanswered { entry: Some(entry), reason: reason.clone() }
            }
            _ => continue,
        };
        tx.move_submission(input.id, state)?;
    }
    Ok(())
}

/// Settles the run's inputs with its answer or failure, and hands the conversation on to whatever is queued.
pub(crate) fn end_run(tx: &mut Tx<'_>, end: Result<EntryId, &Failure>) -> Result<NextRun, Error> {
    hook_tasks::after_run(tx, end)?;
    if tx.conversation() == tx.conversation().tree.root() {
        notices::give(tx, |tx| {
            let placed = tx.open_submissions().filter(|input| input.state.entry().is_some());
            Notice::RunEnded { inputs: placed.map(|input| input.id).collect(), end: end.map_err(Failure::clone) }
        })?;
    }
    trace::end_run(tx, end.err())?;
    settle_inputs(tx, end)?;
    if end.is_ok() {
        TypedInput::set(tx, None)?;
    }
    Cause::end_run(tx, end.err())?;
    LastFailure::set(tx, end.err())?;
    meters::count_run(tx, end.err());
    news::announce(tx, || end.map_or_else(|failure| News::Unanswered(failure.clone()), News::Answered))?;

    let scope = tx.scratch::<RunScope>()?;
    if scope.is_in_use() {
        tx.after_flush(move || drop(std::mem::take(&mut *scope.0.lock())));
    }
    // An input that cannot be placed must not strand those behind it.
    while let inbox = queued(tx)?
        && !inbox.is_empty()
    {
        if let Some((sender, input)) = place(tx, &inbox, true)?
            && let Some((_, item)) = inbox.iter().find(|(submission, _)| submission.id == input)
            && let Some(cause) = cause_of_run(tx, &sender, input, item.trace_parent)?
        {
            TypedInput::set(tx, item.is_typed.then_some(input))?;
            return Ok(NextRun(Some(cause)));
        }
    }
    Ok(NextRun(None))
}

fn would_fail_its_run(tx: &Tx<'_>, input: &Item) -> Result<bool, Error> {
    match &input.sender {
        Some(Sender::Person(person)) => Ok(budget::is_spent_by(tx, person)),
        Some(Sender::Brief(cause) | Sender::Work(cause)) => cause.is_stopped(tx),
        None => Ok(false),
    }
}

/// Places all writes, then the inputs that this boundary takes. Gives the one for whose sake the run goes on, if it
/// placed any: the latest of a person, or else the first.
fn place(tx: &mut Tx<'_>, inbox: &[Queued], ends_run: bool) -> Result<Option<(Sender, SubmissionId)>, Error> {
    if inbox.is_empty() {
        return Ok(None);
    }
    // Settings that cannot be read fail each run with their cause, and must not also keep it from ending.
    let settings = Settings::of(tx).unwrap_or_default();
    let room = |take| if take == Take::All { usize::MAX } else { 1 };
    let mut steers = room(settings.steers);
    let mut follow_ups = if ends_run { room(settings.follow_ups) } else { 0 };
    let is_write = |queued: &&Queued| matches!(queued.1.role, Role::Write(_) | Role::Reset);
    let mut inputs = Vec::new();
    let mut doomed = Vec::new();
    for queued in inbox.iter().filter(|queued| !is_write(queued)) {
        if would_fail_its_run(tx, &queued.1)? { &mut doomed } else { &mut inputs }.push(queued);
    }
    // Such an input must not share a run with anyone else's.
    if ends_run && inputs.is_empty() {
        inputs = doomed;
    }
    // One value cannot answer two questions, so an input with a schema starts a run of its own.
    if let Some(first) = inputs.iter().position(|(_, item)| item.is_typed).filter(|_| ends_run) {
        inputs.truncate(first.max(1));
    }
    let mut takes_reports = false;
    let inputs = inputs.into_iter().filter(|(_, item)| {
        let room = if item.role == Role::Steer { &mut steers } else { &mut follow_ups };
        let is_taken = (item.is_report && takes_reports && !item.is_typed)
            || room.checked_sub(1).map(|left| *room = left).is_some();
        takes_reports |= is_taken && item.is_report;
        is_taken
    });

    let mut lead = None;
    for queued @ (submission, item) in inbox.iter().filter(is_write).chain(inputs) {
        let author = submission.author.clone();
        let landed = tx.attempt(|tx| match is_write(&queued) {
            true => land(tx, item, author),
            false => item.place_input(tx, author, ends_run && lead.is_none()),
        });
        let state = landed.unwrap_or_else(|error| SubmissionState::Unanswered {
            entry: None,
            reason: Failure::new("invalid", error),
        });
        if !state.is_settled() {
            let by_author = || person_of_author(tx, submission.author.as_deref()).map(Sender::Person);
            let sender = item.sender.clone().map_or_else(by_author, Ok)?;
            if lead.is_none() || matches!(sender, Sender::Person(_)) {
                lead = Some((sender, submission.id));
            }
        }
        tx.move_submission(submission.id, state)?;
    }
    Ok(lead)
}
