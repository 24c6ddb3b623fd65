//! The task of one turn: prepare a request, make it, and run the calls in the reply.
//!
//! A turn that leaves its run unfinished starts the next turn in its last commit. Every other end goes through
//! `end_run`, so a conversation is never busy without a live task.

mod answer;
mod backlog;
mod draft;
mod overflow;
mod prepare;
mod refusal;
mod refused_tools;
mod repeats;
mod request;
mod restored;
mod round;
pub(crate) mod safety;
mod truncation;
mod typed;
mod unusable;
mod verdicts;

use abide_core::{
    EntryId, Error, Failure, Result, Step, Task, TaskContext, TaskRef, Tx, is_default, restoration::RESTORED,
};
use abide_vocabulary::{ModelId, Thinking};
use serde::{Deserialize, Serialize};

pub use self::request::{TEXT_LANE, THINKING_LANE};
use self::{
    overflow::Overflow, refusal::Refusal, refused_tools::RefusedTools, repeats::Repeats, round::Round,
    verdicts::Hearing,
};
use crate::{
    ask::Retry,
    compaction::Compaction,
    inbox::{self, AfterRound, NextRun, after_round},
    scene::Scene,
    task_kind,
    tool::{UnknownEffect, UnknownEffects},
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Generation {
    Prepare(Turn),
    /// Waits for a compaction.
    Compact {
        turn: Turn,
        compaction: TaskRef<Compaction>,
        /// Whether the turn goes on whatever becomes of it.
        #[serde(default, skip_serializing_if = "is_default")]
        is_optional: bool,
    },
    Request {
        turn: Turn,
        plan: Plan,
    },
    Tools(Round),
    /// The answer is stored, and hooks may yet make the run go on.
    Answer {
        run: Run,
        answer: EntryId,
    },
    /// Waits for the hooks after a round, or for reviews.
    Hooks(Hearing),
}

/// What the turns of one run pass on.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Run {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) rounds: u32,
    /// How many replies in a row had calls that the output limit cut.
    #[serde(skip_serializing_if = "is_default")]
    cut_replies: u32,
    /// Where format 1 keeps its unknown effects.
    #[serde(skip_serializing_if = "is_default")]
    unknown: Vec<UnknownEffect>,
    /// The conversation's model, and the fallback that has taken over from it.
    #[serde(skip_serializing_if = "is_default")]
    fallback: Option<(ModelId, ModelId)>,
    #[serde(skip_serializing_if = "is_default")]
    repeats: Repeats,
    /// Whether a server that seems to cut prompts short has been reported.
    #[serde(skip_serializing_if = "is_default")]
    reported_truncation: bool,
    /// How many answers in a row did not fit the input's schema.
    #[serde(skip_serializing_if = "is_default")]
    wrong_answers: u32,
    /// How many answers a review has sent back.
    #[serde(skip_serializing_if = "is_default")]
    objections: u32,
}

/// What one turn has tried so far.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Turn {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) run: Run,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) retry: Option<Retry>,
    /// Whether it has waited for a compaction since its last overflow.
    #[serde(skip_serializing_if = "is_default")]
    compacted: bool,
    #[serde(skip_serializing_if = "is_default")]
    overflow: Option<Overflow>,
    #[serde(skip_serializing_if = "is_default")]
    refusal: Option<Refusal>,
    /// How many requests have gone into finding out what was refused, the first refusal included.
    #[serde(skip_serializing_if = "is_default")]
    trials: u32,
    /// How many replies were neither an answer nor a call.
    #[serde(skip_serializing_if = "is_default")]
    unusable: u32,
}

impl Turn {
    fn is_first_attempt_of_run(&self) -> bool {
        let has_asked = self.retry.is_some() || self.overflow.is_some() || self.trials + self.unusable > 0;
        self.run.rounds == 0 && !self.compacted && !has_asked
    }
}

/// What preparing fixed. The request is a function of this and the entries up to the cutoff.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    model: ModelId,
    #[serde(default, skip_serializing_if = "is_default")]
    thinking: Option<Thinking>,
    cutoff: EntryId,
    /// About how many tokens it holds, which is what it is booked at if it is cut off.
    #[serde(default)]
    tokens: u64,
}

impl Task for Generation {
    const KIND: &str = task_kind::GENERATION;
    const WAKES_IF_CLOCK_WAS_AHEAD: bool = true;
    type Output = ();

    /// Each step does its reading first. Running a hook or sending a request takes it to the gate.
    fn is_effect_free(&self) -> bool {
        true
    }

    async fn step(self, task: &mut TaskContext) -> Result<Step<Self>> {
        let scene = Scene::of(task).await?;
        if scene.is_shared() {
            crate::budget::learn_who_is_spent(task, &scene.agent().limits).await?;
        }
        match self {
            Self::Prepare(turn) => prepare::step(task, &scene, turn).await,
            Self::Compact { turn, is_optional: true, .. } => Ok(Step::next(Self::Prepare(turn))),
            Self::Compact { turn, compaction, .. } => prepare::after_compaction(task, turn, compaction).await,
            Self::Request { turn, plan } => request::step(task, &scene, turn, plan).await,
            Self::Tools(round) => round.step(task, &scene).await,
            Self::Answer { run, answer } => answer::step(task, &scene, run, answer).await,
            Self::Hooks(hearing) => task.decide(|tx| hearing.clone().end(tx, &scene)).await,
        }
    }

    async fn abort(self, task: &mut TaskContext) -> Result<Step<Self>> {
        let unstarted = match &self {
            Self::Tools(round) => round.abort_unstarted(task).await?,
            _ => Vec::new(),
        };
        task.decide(|tx| {
            unstarted.iter().try_for_each(|ending| ending.append(tx))?;
            self.keep_partial(tx)?;
            end_run(tx, Err(&Failure::new("aborted", "the run was aborted")))?;
            Ok(Step::aborted())
        })
        .await
    }

    fn abandoned(checkpoint: Option<Self>, tx: &mut Tx<'_>, why: &Failure) -> Result<(), Error> {
        // The run must end even if what broke the task also keeps its partial answer from being stored.
        let _ = tx.attempt(|tx| checkpoint.map_or(Ok(()), |generation| generation.keep_partial(tx)));
        if why.code == RESTORED {
            restored::leave_notes(tx)?;
        }
        end_run(tx, Err(why))
    }
}

impl Generation {
    fn keep_partial(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        if let Self::Request { plan, .. } = self { request::keep_partial(tx, plan) } else { Ok(()) }
    }
}

/// Starts the run whose input has just been placed, if there is to be one.
pub(crate) fn start_first_turn(tx: &mut Tx<'_>, NextRun(cause): NextRun) -> Result<(), Error> {
    let Some(cause) = cause else { return Ok(()) };
    UnknownEffects::forget(tx)?;
    tx.with_origin(&cause, |tx| tx.spawn(Generation::Prepare(Turn::default()))).map(drop)
}

/// Ends the run, and starts the next if an input is waiting.
fn end_run(tx: &mut Tx<'_>, end: Result<EntryId, &Failure>) -> Result<(), Error> {
    let next = inbox::end_run(tx, end)?;
    start_first_turn(tx, next)
}

/// Ends the run unanswered.
fn fail(tx: &mut Tx<'_>, failure: &Failure) -> Result<Step<Generation>, Error> {
    end_run(tx, Err(failure))?;
    Ok(Step::failed(failure.clone()))
}

/// Ends the run with its answer.
fn answer(tx: &mut Tx<'_>, entry: EntryId) -> Result<Step<Generation>, Error> {
    end_run(tx, Ok(entry))?;
    Ok(Step::done(()))
}

impl Run {
    /// The model to ask: the conversation's, unless a fallback that it still names has taken over from that one.
    fn model<'a>(&'a self, scene: &'a Scene) -> Result<&'a ModelId, Failure> {
        let agent = scene.agent();
        let settings = scene.settings();
        let own = agent.providers.model_for(settings)?;
        Ok(match &self.fallback {
            Some((from, to)) if from == own && agent.providers.fallbacks_for(settings).contains(to) => to,
            _ => own,
        })
    }

    fn is_fallback(&self, model: &ModelId) -> bool {
        self.fallback.as_ref().is_some_and(|(_, to)| to == model)
    }

    /// Ends the run with this answer, unless a hook has something to say about it.
    fn propose(self, tx: &mut Tx<'_>, scene: &Scene, answer: EntryId) -> Result<Step<Generation>, Error> {
        let run = Self { wrong_answers: 0, ..self };
        if scene.selection.hooks.after_answer.is_empty() {
            return Hearing::review(tx, scene, run, answer);
        }
        Ok(Step::next(Generation::Answer { run, answer }))
    }

    /// Counts a round, and goes on unless the run has had all that it may.
    fn next_round(mut self, tx: &mut Tx<'_>, scene: &Scene) -> Result<Step<Generation>, Error> {
        self.rounds += 1;
        let limits = &scene.agent().limits;
        let usual = if scene.is_shared() { limits.rounds.min(limits.shared_rounds) } else { limits.rounds };
        let limit = scene.settings().max_rounds.unwrap_or(usual);
        if self.rounds >= limit {
            let why = format!("the run took {limit} tool rounds; continue it to go on");
            return fail(tx, &Failure::new("turn_limit", why));
        }
        self.hand_on(tx)
    }

    /// Ends this turn at the boundary after its round, and starts the next unless a reset lands.
    fn hand_on(self, tx: &mut Tx<'_>) -> Result<Step<Generation>, Error> {
        let next = |tx: &mut Tx<'_>, run| tx.spawn(Generation::Prepare(Turn { run, ..Turn::default() })).map(drop);
        match after_round(tx)? {
            AfterRound::GoesOn => next(tx, self)?,
            AfterRound::Steered(cause) => {
                tx.with_origin(&cause, |tx| next(tx, Self { repeats: Repeats::default(), ..self }))?
            }
            AfterRound::Reset(next) => start_first_turn(tx, next)?,
        }
        Ok(Step::done(()))
    }
}
