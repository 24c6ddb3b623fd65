//! Checking a new schedule, and starting its task.

use abide_harness::{Document, Error, Person, Request, Timestamp, Tx, person_of};
use serde::{Deserialize, Serialize};

use super::{
    MAX_SCHEDULES, Plan, Schedule, Schedules, Timer,
    calendar::{self, Pattern},
};

/// The text is sent to the model at every firing, and in every listing.
const MAX_TEXT_CHARS: usize = 2000;

/// What a schedule is created with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewSchedule {
    /// What the agent is told when it fires.
    pub text: String,
    /// When it fires.
    pub when: When,
    /// An IANA time zone. Without one, the harness's.
    pub time_zone: Option<String>,
}

/// When a schedule fires.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// Once, at this moment.
    Instant(Timestamp),
    /// Once, at a time such as `2027-03-01 09:00`, `17:30` or `2027-03-01T08:00Z`.
    At(String),
    /// Once, after a delay such as `20m` or `2 days`.
    After(String),
    /// At every time that five cron fields match, such as `0 9 * * MON-FRI`.
    Cron(String),
}

impl NewSchedule {
    /// A schedule in the harness's time zone.
    pub fn new(text: impl Into<String>, when: When) -> Self {
        Self { text: text.into(), when, time_zone: None }
    }

    pub(super) fn plan(&self, default_zone: &str, now: Timestamp) -> Result<Plan, Error> {
        let text = self.text.trim();
        if text.is_empty() || text.chars().count() > MAX_TEXT_CHARS {
            return Err(Error::invalid(format!("a schedule needs a text of up to {MAX_TEXT_CHARS} characters")));
        }
        let name = self.time_zone.as_deref().unwrap_or(default_zone);
        let zone = calendar::zone(name)?;
        let delayed_at = matches!(self.when, When::After(_)).then_some(now);
        let now = calendar::local(now, &zone)?;
        let (first, cron) = match &self.when {
            When::Instant(at) => (calendar::local(*at, &zone)?, None),
            When::At(time) => (calendar::at(&now, time)?, None),
            When::After(delay) => (calendar::after(&now, delay)?, None),
            When::Cron(cron) => {
                let pattern = Pattern::parse(cron)?;
                let first = pattern.next(&now).ok_or_else(|| Error::invalid(format!("no day matches {cron:?}")))?;
                pattern.check_interval(&now)?;
                (first, Some(cron.trim().into()))
            }
        };
        if first < now {
            let first = calendar::show(&first);
            let now = calendar::show(&now);
            return Err(Error::invalid(format!("{first} has passed; it is now {now}")));
        }
        let time_zone = zone.iana_name().unwrap_or(name).into();
        let next_at = calendar::instant(&first);
        Ok(Plan { text: text.into(), cron, time_zone, next_at, delayed_at, ..Plan::default() })
    }

    fn start(&self, tx: &mut Tx<'_>, author: Option<Person>) -> Result<Schedule, Error> {
        let plan = Plan { author, ..self.plan(&tx.service::<Schedules>()?.time_zone, tx.now())? };
        if Schedule::of_tree(tx)?.len() >= MAX_SCHEDULES {
            return Err(Error::invalid(format!("the conversation has {MAX_SCHEDULES} schedules; cancel one first")));
        }
        // A subagent is gone by then, and nobody would hear its answer.
        let top = tx.conversation().tree.root();
        let timer = tx.within(top, |tx| tx.spawn_background(Timer::Set))?;
        tx.edit(Plan::doc().of(timer), |stored| stored.clone_from(&plan))?;
        Ok(Schedule::new(timer.id, &plan))
    }
}

/// Its author is the person whose input set off the work at hand.
impl Request for NewSchedule {
    const KIND: &str = "abide.new_schedule";
    type Verdict = Schedule;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Schedule, Error> {
        let author = person_of(tx)?;
        self.start(tx, author)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Set {
    pub(super) new: NewSchedule,
    pub(super) author: Person,
}

impl Request for Set {
    const KIND: &str = "abide.set_schedule";
    type Verdict = Schedule;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Schedule, Error> {
        let schedule = self.new.start(tx, Some(self.author.clone()))?;
        tx.edit(Plan::doc().of(schedule.id), |plan| plan.is_direct = true).map(|()| schedule)
    }
}
