//! A tool round: starting a reply's calls as their order allows, and going on when all have ended or are late.

use std::collections::VecDeque;

use abide_core::{EntryId, Error, Failure, Outcome, Result, Step, TaskContext, TaskId, TaskRef, Tx, Wait, is_default};
use abide_vocabulary::{CallError, Message, Prompt, Reply, Stop, ToolCall, ToolUse};
use serde::{Deserialize, Serialize};

use super::{
    Generation, Hearing, Run,
    backlog::{Backlog, Waiting},
    fail, repeats,
};
use crate::{
    inbox::{OptionalInputs, TypedInput, Write, has_held_up_input},
    news::{self, News},
    notes::Note,
    scene::Scene,
    tool::{Ending, LOOKAHEAD, LateCall, Lineup, Standing, ToolTask, call_of, twins, waiting_for_a_person},
};

/// A run fails when the output limit has cut the calls of this many replies in a row.
const MAX_CUT_REPLIES: u32 = 3;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Round {
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) run: Run,
    /// The entry that holds the calls.
    reply: Option<EntryId>,
    /// How many calls may run at once.
    width: usize,
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    unstarted: VecDeque<Waiting>,
    /// The calls behind those. It is empty if they are.
    #[serde(default, skip_serializing_if = "is_default")]
    backlog: Backlog,
    /// Those that are not counted in `ended` yet, in the order in which they started.
    started: Vec<TaskRef<ToolTask>>,
    #[serde(default, skip_serializing_if = "is_default")]
    ended: Ended,
}

/// What the calls that have ended mean for the run.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Ended {
    /// Whether any has not asked to end the run.
    goes_on: bool,
    has_waited: bool,
    last_word: Option<EntryId>,
    /// The last that has asked for a handoff.
    handoff: Option<TaskId>,
}

impl Ended {
    fn count(&mut self, tx: &Tx<'_>, calls: &[TaskRef<ToolTask>]) -> Result<(), Error> {
        // Asking for all before giving up on one lets them be loaded together.
        for record in Vec::from_iter(calls.iter().map(|call| tx.task(*call))) {
            self.has_waited |= record?.is_some_and(|record| repeats::has_waited(record));
        }
        for call in calls {
            let Some(Outcome::Completed(summary)) = tx.outcome(*call)? else {
                self.goes_on = true;
                continue;
            };
            self.goes_on |= !summary.terminate;
            self.last_word = self.last_word.max(summary.answer);
            self.handoff = self.handoff.max(summary.handoff.map(|_| call.id));
        }
        Ok(())
    }
}

impl Round {
    pub(super) fn new(mut run: Run, reply: &Reply, offered: &Prompt, scene: &Scene) -> Self {
        let cut = reply.stop == Stop::Length;
        run.cut_replies = if cut { run.cut_replies + 1 } else { 0 };
        let standing = |call: &ToolCall| match offered.tools.iter().any(|tool| tool.name == call.name) {
            _ if cut => Standing::Cut,
            true => Standing::Offered,
            false => Standing::NotOffered,
        };
        let sequential = reply.calls().any(|call| scene.selection.tool(&call.name).is_some_and(|tool| tool.sequential));
        let width = if sequential { 1 } else { scene.parallel_calls() };
        let unstarted = reply.calls().map(|call| (call.clone(), standing(call))).collect();
        let (backlog, started, ended) = Default::default();
        Self { run, reply: None, width, unstarted, backlog, started, ended }
    }

    pub(super) fn begin(mut self, tx: &mut Tx<'_>, reply: EntryId, scene: &Scene) -> Result<Step<Generation>, Error> {
        self.reply = Some(reply);
        news::announce_round(tx, |tx| Ok(News::Calling { reply, is_routine: OptionalInputs::are_routine(tx)? }))?;
        if self.unstarted.len() == 1 {
            return self.start(tx, vec![0], Vec::new(), false);
        }
        self.backlog = Backlog::store(tx, &mut self.unstarted)?;
        let lineup = self.lineup(scene, &[]);
        if lineup.needs_resolving() {
            // That asks the environment, for which the reply need not wait to be stored.
            return Ok(Step::next(Generation::Tools(self)));
        }
        let ready = lineup.ready().collect();
        self.start(tx, ready, Vec::new(), false)
    }

    /// Starts the calls that may start now, and waits; or ends the round if none is left.
    pub(super) async fn step(self, task: &mut TaskContext, scene: &Scene) -> Result<Step<Generation>> {
        let id = task.id();
        let running: Vec<_> = task.read(|reader| Ok(reader.children(id).cloned().collect())).await?;
        let mut ready = Vec::new();
        if !self.unstarted.is_empty() {
            let calls = Vec::from_iter(running.iter().filter_map(|call| call_of(call)));
            ready.extend(self.lineup(scene, &calls).resolved(scene).await.ready());
        }
        let running = Vec::from_iter(running.iter().map(|call| call.id));
        task.decide(|tx| {
            let round = self.clone();
            if round.unstarted.is_empty() && running.is_empty() {
                return round.end(tx, scene, false);
            }
            let holds_up_input = has_held_up_input(tx)? && LateCall::room(tx) > 0;
            let starts_none = ready.is_empty() || running.len() >= round.width;
            if holds_up_input && starts_none {
                let waiting = waiting_for_a_person(tx)?;
                if running.iter().all(|call| waiting.contains(call)) {
                    return round.let_go(tx, scene, running.clone());
                }
            }
            round.start(tx, ready.clone(), running.clone(), holds_up_input)
        })
        .await
    }

    /// Ends the round without the calls that wait for a person, and without those that wait behind them.
    fn let_go(mut self, tx: &mut Tx<'_>, scene: &Scene, mut late: Vec<TaskId>) -> Result<Step<Generation>, Error> {
        // These are judged before the reply's own calls are late, since a reply may make the same call twice.
        let mut behind = Vec::new();
        let room = LateCall::room(tx).saturating_sub(late.len());
        self.backlog.refill(tx, &mut self.unstarted, usize::MAX)?;
        for (call, standing) in std::mem::take(&mut self.unstarted) {
            let repeated = twins::refusal(tx, scene, &call.tool_use(), false)?;
            match repeated.or_else(|| (behind.len() >= room).then(twins::no_room)) {
                Some(why) => Ending::error(call.tool_use(), CallError::Blocked, why).append(tx)?,
                None => behind.push((call, standing)),
            }
        }
        for &task in &late {
            let call = tx.task(task)?.and_then(|task| call_of(task));
            call.map_or(Ok(()), |call| LateCall::begin(tx, task, call, &[], self.width))?;
        }
        for (call, standing) in behind {
            let made = call.tool_use();
            let task = self.spawn(tx, call, standing)?.id;
            LateCall::begin(tx, task, made, &late, self.width)?;
            late.push(task);
        }
        self.started.retain(|task| !late.contains(&task.id));
        self.end(tx, scene, true)
    }

    fn spawn(&self, tx: &mut Tx<'_>, call: ToolCall, standing: Standing) -> Result<TaskRef<ToolTask>, Error> {
        tx.spawn_child(ToolTask::Call { call, standing, unknown: self.run.unknown.clone(), caller: None })
    }

    fn lineup(&self, scene: &Scene, running: &[ToolUse]) -> Lineup {
        Lineup::new(scene, running, self.unstarted.iter().map(|(call, _)| call))
    }

    /// Starts the waiting calls at these positions, as far as there is room. If one of `running` has ended meanwhile,
    /// the wait ends at once. While it `holds_up_input`, the end of any call may leave only those that wait for a person.
    fn start(
        mut self,
        tx: &mut Tx<'_>,
        ready: Vec<usize>,
        mut running: Vec<TaskId>,
        holds_up_input: bool,
    ) -> Result<Step<Generation>, Error> {
        if self.started.len() > running.len() + LOOKAHEAD {
            let ended = Vec::from_iter(self.started.extract_if(.., |call| !running.contains(&call.id)));
            self.ended.count(tx, &ended)?;
        }
        for (taken, position) in ready.into_iter().take(self.width.saturating_sub(running.len())).enumerate() {
            let Some((call, standing)) = self.unstarted.remove(position - taken) else { break };
            let task = self.spawn(tx, call, standing)?;
            self.started.push(task);
            running.push(task.id);
        }
        self.backlog.refill(tx, &mut self.unstarted, LOOKAHEAD)?;
        let only_ends = self.unstarted.is_empty() && !holds_up_input;
        let wait = if only_ends { Wait::all_settled(running) } else { Wait::any(running) };
        Ok(Step::wait(wait, Generation::Tools(self)))
    }

    fn end(self, tx: &mut Tx<'_>, scene: &Scene, has_late_calls: bool) -> Result<Step<Generation>, Error> {
        let Self { mut run, reply, started, mut ended, .. } = self;
        ended.count(tx, &started)?;
        run.repeats.after_round(ended.has_waited);
        let terminate = !has_late_calls && !ended.goes_on;
        let last_word = ended.last_word.max(reply);

        if let Some(call) = ended.handoff
            && let Some(Outcome::Completed(summary)) = tx.outcome(TaskRef::<ToolTask>::new(call))?
            && let Some(note) = summary.handoff
        {
            Write::reset().message(Message::carry_on(&note)).land_now(tx)?;
        }
        // Only the model can give a typed answer.
        let answer = if terminate && TypedInput::of(tx)?.entry.is_none() { last_word } else { None };
        if run.cut_replies >= MAX_CUT_REPLIES {
            let message = format!("the output limit cut off the model's tool calls {MAX_CUT_REPLIES} times in a row");
            return fail(tx, &Failure::new("output_limit", message));
        }
        Hearing::after_round(tx, scene, run, reply, answer)
    }

    /// The results of the calls that an abort kept from starting.
    pub(super) async fn abort_unstarted(&self, task: &TaskContext) -> Result<Vec<Ending>, Error> {
        let scene = Scene::of(task).await?;
        let mut endings = Vec::new();
        let far = task.read(|reader| self.backlog.calls(reader)).await?;
        for (call, _) in self.unstarted.iter().chain(&far) {
            endings.push(Ending::never_started(call.tool_use()).review(task, &scene).await?);
        }
        Ok(endings)
    }
}
