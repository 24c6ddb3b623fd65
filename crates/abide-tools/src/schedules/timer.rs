//! The task that keeps a schedule. A firing's input, the record of it and the next sleep are one commit, so each time
//! fires once however often the process dies.

use std::{fmt::Write, sync::Arc, time::Duration};

use abide_core::{Address, Scope, restoration::RESTORED};
use abide_harness::{
    AgentTx, Confinement, Conversation, Document, DocumentScope, Error, Failure, Input, Person, Reader, Result, Sleep,
    Step, SubmissionId, Task, TaskContext, TaskId, Timestamp, Tx,
};
use jiff::ZonedDateTime;
use serde::{Deserialize, Serialize};

use super::{
    AUTHOR, MAX_LATENESS, SCHEDULE_TASK,
    calendar::{self, Pattern},
};

/// A firing that is later than this says so.
const ON_TIME: Duration = Duration::from_mins(1);

/// How long to wait when this machine cannot work out whether or when a schedule fires, as without time zone data.
const RETRY_AFTER: Duration = Duration::from_mins(15);

/// What a schedule is, and how it has fared. It belongs to the task, so it ends with it and no fork inherits it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Plan {
    /// Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) author: Option<Person>,
    pub(super) text: String,
    pub(super) cron: Option<String>,
    pub(super) time_zone: String,
    pub(super) next_at: Timestamp,
    /// When it was set, if that was with a delay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) delayed_at: Option<Timestamp>,
    pub(super) last_at: Option<Timestamp>,
    pub(super) missed: u64,
    /// How many of the misses the agent has been told of.
    pub(super) reported: u64,
    pub(super) last_input: Option<SubmissionId>,
    /// Whether a person set it, and not a run.
    #[serde(default, skip_serializing_if = "abide_core::is_default")]
    pub(super) is_direct: bool,
    /// Its first timer, if it was set in an earlier version of the conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) origin: Option<TaskId>,
}

impl Document for Plan {
    const KIND: &str = "abide.schedule";
    const SCOPE: DocumentScope = DocumentScope::Task;
    const LISTED: bool = true;
}

impl Plan {
    pub(super) fn of(reader: &Reader<'_>, timer: TaskId) -> Result<Arc<Self>, Error> {
        reader.document(Self::doc().of(timer))?.ok_or_else(|| Error::NotFound(format!("schedule {timer}")))
    }

    /// The first time of its pattern after `moment`, if it has a pattern.
    fn time_after(&self, moment: Timestamp) -> Result<Option<Timestamp>, Error> {
        let Some(cron) = &self.cron else { return Ok(None) };
        let moment = calendar::local(moment, &calendar::zone(&self.time_zone)?)?;
        Ok(Pattern::parse(cron)?.next(&moment).as_ref().map(calendar::instant))
    }

    pub(super) fn address(timer: TaskId) -> Address {
        Address { scope: Scope::Task(timer), kind: Self::KIND.into(), key: String::new() }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Timer {
    Set,
    Fire,
}

impl Task for Timer {
    const KIND: &str = SCHEDULE_TASK;
    const STANDING: bool = true;
    const WAKES_IF_CLOCK_WAS_AHEAD: bool = true;
    type Output = ();

    fn is_effect_free(&self) -> bool {
        true
    }

    /// After a restoration, a new timer takes over the times that are still to come.
    fn abandoned(_: Option<Self>, tx: &mut Tx<'_>, why: &Failure) -> Result<(), Error> {
        let Some(id) = tx.current_task().filter(|_| why.code == RESTORED) else { return Ok(()) };
        if tx.task(id)?.is_some_and(|timer| timer.aborting) {
            return Ok(());
        }
        let mut plan = Plan::clone(&*Plan::of(tx, id)?);
        if plan.next_at <= tx.now() {
            let Firing { next: Some(next_at), overtaken, .. } = Firing::work_out(&plan, tx.now())? else {
                return Ok(());
            };
            plan.next_at = next_at;
            plan.missed = plan.missed + overtaken + 1;
        }
        let successor = tx.spawn_background(Self::Set)?;
        tx.edit(Plan::doc().of(successor), |stored| *stored = plan)
    }

    async fn step(self, task: &mut TaskContext) -> Result<Step<Self>> {
        let id = task.id();
        let now = task.now();
        let plan = task.read(|reader| Plan::of(reader, id)).await?;
        match Next::of(&Conversation::of(task)?, &plan, now).await {
            Ok(Next::End) => Ok(Step::done(())),
            Ok(Next::Wait) => Ok(Step::sleep(Sleep::until(plan.next_at), Self::Fire)),
            Ok(Next::Correct(next_at)) => {
                let delayed_at = plan.delayed_at.and(Some(now));
                task.stage(move |tx| {
                    tx.edit(Plan::doc(), |plan| (plan.next_at, plan.delayed_at) = (next_at, delayed_at))
                });
                Ok(Step::sleep(Sleep::until(next_at), Self::Fire))
            }
            Ok(Next::Fire(firing)) => task.decide(|tx| firing.store(tx, id, Plan::clone(&plan))).await,
            Err(stopping @ (Error::Cancelled | Error::Closed)) => Err(stopping.into()),
            Err(error) => {
                task.report(format!("schedule {id}"), error);
                Ok(Step::sleep(Sleep::until(now + RETRY_AFTER), Self::Fire))
            }
        }
    }
}

/// What a timer that has woken does.
enum Next {
    /// Its author has lost the right to it.
    End,
    Wait,
    /// Its next time was worked out by a clock that was ahead, and should be this one.
    Correct(Timestamp),
    Fire(Firing),
}

impl Next {
    async fn of(conversation: &Conversation, plan: &Plan, now: Timestamp) -> Result<Self, Error> {
        Ok(if has_lapsed(conversation, plan.author.as_ref()).await? {
            Self::End
        } else if let Some(set_at) = plan.delayed_at.filter(|at| at.since(now) > Timestamp::MAX_SKEW) {
            Self::Correct(now + plan.next_at.since(set_at))
        } else if now < plan.next_at {
            // Without the margin, a small step back would repeat the time that has just fired.
            let is_misdated = plan.time_after(now + Timestamp::MAX_SKEW)?.is_some_and(|time| time < plan.next_at);
            plan.time_after(now)?.filter(|_| is_misdated).map_or(Self::Wait, Self::Correct)
        } else {
            Self::Fire(Firing { is_unheard: conversation.is_dormant().await?, ..Firing::work_out(plan, now)? })
        })
    }
}

/// Where a schedule that is due stands.
struct Firing {
    now: ZonedDateTime,
    /// The latest of its times that have come.
    due: ZonedDateTime,
    /// How many came before that one.
    overtaken: u64,
    next: Option<Timestamp>,
    /// Whether nobody would hear the answer.
    is_unheard: bool,
}

impl Firing {
    fn work_out(plan: &Plan, now: Timestamp) -> Result<Self, Error> {
        let zone = calendar::zone(&plan.time_zone)?;
        let now = calendar::local(now, &zone)?;
        let due = calendar::local(plan.next_at, &zone)?;
        let Some(cron) = &plan.cron else { return Ok(Self { now, due, overtaken: 0, next: None, is_unheard: false }) };
        let pattern = Pattern::parse(cron)?;
        let (due, overtaken) = pattern.catch_up(due, &now);
        Ok(Self { next: pattern.next(&now).as_ref().map(calendar::instant), now, due, overtaken, is_unheard: false })
    }

    fn lateness(&self) -> Duration {
        calendar::instant(&self.now).since(calendar::instant(&self.due))
    }

    fn store(&self, tx: &mut Tx<'_>, id: TaskId, mut plan: Plan) -> Result<Step<Timer>, Error> {
        let is_unanswered = tx.open_submissions().any(|input| Some(input.id) == plan.last_input);
        plan.missed += self.overtaken;
        if is_unanswered || self.is_unheard || (plan.cron.is_some() && self.lateness() > MAX_LATENESS) {
            plan.missed += 1;
        } else {
            let input = Input::text(self.message(id, &plan)).author(AUTHOR).survive_abort().allow_silence();
            plan.last_input = Some(tx.submit(plan.author.clone().into_iter().fold(input, Input::on_behalf_of))?);
            plan.last_at = Some(tx.now());
            plan.reported = plan.missed;
        }
        let Some(next_at) = self.next else { return Ok(Step::done(())) };
        tx.edit(Plan::doc(), |stored| *stored = Plan { next_at, ..plan })?;
        Ok(Step::sleep(Sleep::until(next_at), Timer::Fire))
    }

    fn message(&self, id: TaskId, plan: &Plan) -> String {
        let what = if plan.cron.is_some() { format!("Schedule {id}") } else { "A reminder".into() };
        let mut header = format!("{what} is due: {}.", calendar::show(&self.due));
        if self.lateness() > ON_TIME {
            let _ = write!(header, " It is late: the time is now {}.", calendar::show(&self.now));
        }
        if plan.missed > plan.reported {
            let _ = write!(header, " Times skipped before this one: {}.", plan.missed - plan.reported);
        }
        header += " Say all that you have to say in your last reply.";
        let _ = write!(header, " If this is a check that finds nothing to tell, reply only {}.", Input::NO_REPLY);
        format!("[{header}]\n{}", plan.text)
    }
}

/// Whether its author may no longer set off work in the conversation.
async fn has_lapsed(conversation: &Conversation, author: Option<&Person>) -> Result<bool, Error> {
    let Some(author) = author else { return Ok(false) };
    conversation.harness().read(|reader| Confinement::excludes(reader, author, conversation.id())).await
}
