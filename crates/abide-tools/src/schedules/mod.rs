//! Reminders and recurring schedules. Each is a background task that sleeps until it is due, and then hands its text
//! to the conversation as an input.
//!
//! ```
//! use abide_tools::schedules::{self, NewSchedule, Schedules, When};
//!
//! # async fn example(builder: abide_harness::HarnessBuilder) -> abide_harness::Result<()> {
//! let harness = Schedules::in_zone("Europe/Vienna")?.install(builder).open().await?;
//! let chat = harness.conversation("team").await?;
//! schedules::create(&chat, NewSchedule::new("Post the agenda.", When::Cron("0 9 * * MON".into()))).await?;
//! # Ok(())
//! # }
//! ```

pub(crate) mod calendar;
mod cancel;
mod create;
mod erasure;
mod handover;
mod once;
mod timer;
mod tool;

use std::time::Duration;

use abide_core::{Scope, storage::Page};
use abide_harness::{
    Conversation, ConversationId, Error, Extension, Harness, HarnessBuilder, Person, Reader, TaskId, Timestamp,
};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::create::{NewSchedule, When};
use self::{
    cancel::Cancel,
    create::Set,
    handover::Adopt,
    once::SetOnce,
    timer::{Plan, Timer},
};

/// The kind of the task that keeps one schedule.
pub const SCHEDULE_TASK: &str = "abide.schedule";

/// The author of the inputs that schedules submit.
pub const AUTHOR: &str = Person::SCHEDULE;

/// How many schedules a conversation may have.
pub const MAX_SCHEDULES: usize = 20;

/// How close together the times of a recurring schedule may be.
pub const MIN_INTERVAL: Duration = Duration::from_mins(5);

/// A recurring time that is found later than this is skipped. A reminder is delivered however late it is.
pub const MAX_LATENESS: Duration = Duration::from_hours(1);

/// The extension `schedule`, with the tool of that name.
#[derive(Clone, Debug)]
pub struct Schedules {
    time_zone: String,
}

impl Schedules {
    /// Schedules in this machine's time zone, or in UTC if that has no name, unless they name another.
    pub fn local() -> Self {
        Self { time_zone: TimeZone::system().iana_name().unwrap_or("UTC").into() }
    }

    /// Schedules in this IANA time zone, unless they name another.
    pub fn in_zone(name: &str) -> Result<Self, Error> {
        calendar::zone(name).map(|zone| Self { time_zone: zone.iana_name().unwrap_or(name).into() })
    }

    /// Fails if the text, time or zone of a new schedule would be refused.
    pub fn check(&self, new: &NewSchedule, now: Timestamp) -> Result<(), Error> {
        new.plan(&self.time_zone, now).map(drop)
    }

    /// Gives a harness the tool, and lets it keep schedules.
    pub fn install(self, builder: HarnessBuilder) -> HarnessBuilder {
        let extension = Extension::new("schedule").tool(tool::tool(&self.time_zone));
        builder
            .service(self)
            .task::<Timer>()
            .request::<NewSchedule>()
            .request::<Set>()
            .request::<SetOnce>()
            .request::<Cancel>()
            .request::<Adopt>()
            .on_handover(handover::move_schedules)
            .before_erasure(erasure::cancel_copies)
            .install(extension)
    }
}

/// A reminder or recurring schedule that has yet to fire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    /// Its task.
    pub id: TaskId,
    /// The conversation that it writes to.
    pub conversation: ConversationId,
    /// The name of the person who set it, or who asked the agent to. It fires on their behalf.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    /// What the agent is told.
    pub text: String,
    /// Its pattern, if it recurs.
    pub cron: Option<String>,
    /// The IANA zone that its times are in.
    pub time_zone: String,
    /// When it is due next.
    pub next_at: Timestamp,
    /// When it last fired.
    pub last_at: Option<Timestamp>,
    /// How many of its times were skipped, because no process ran or the previous one was still unanswered.
    pub missed: u64,
}

impl Schedule {
    fn new(id: TaskId, plan: &Plan) -> Self {
        let Plan { text, cron, time_zone, next_at, last_at, missed, .. } = plan.clone();
        let author = plan.author.as_ref().map(|person| person.name().into());
        Self { id, conversation: id.tree.root(), author, text, cron, time_zone, next_at, last_at, missed }
    }

    /// The schedules of the tree at hand, oldest first.
    pub fn of_tree(reader: &Reader<'_>) -> Result<Vec<Self>, Error> {
        let timers = reader.live_tasks_of_tree().filter(|task| task.kind == SCHEDULE_TASK && !task.aborting);
        // Asking for all before giving up on one lets them be loaded together.
        let plans: Vec<_> = timers.map(|task| Ok(Self::new(task.id, &*Plan::of(reader, task.id)?))).collect();
        plans.into_iter().collect()
    }

    /// One of the schedules of the tree at hand.
    pub fn find(reader: &Reader<'_>, id: TaskId) -> Result<Self, Error> {
        let found = Self::of_tree(reader)?.into_iter().find(|schedule| schedule.id == id);
        found.ok_or_else(|| Error::NotFound(format!("schedule {id}")))
    }

    /// Fails if it is another's, and this person is no operator.
    pub fn check_cancellable_by(&self, person: &Person) -> Result<(), Error> {
        match self.author.as_deref().filter(|author| !person.is_operator() && *author != person.name()) {
            Some(author) => {
                Err(Error::invalid(format!("only {author}, who set it, or an operator can cancel this schedule")))
            }
            None => Ok(()),
        }
    }
}

/// Adds a schedule of the operator's, whichever process runs the conversation. A subagent's goes to its top-level conversation.
pub async fn create(conversation: &Conversation, new: NewSchedule) -> Result<Schedule, Error> {
    create_for(Person::default(), conversation, new).await
}

/// Like [`create`], for a schedule that fires on behalf of this person.
pub async fn create_for(author: Person, conversation: &Conversation, new: NewSchedule) -> Result<Schedule, Error> {
    conversation.request(&Set { new, author }).await
}

/// Like [`create_for`], but a request id that the conversation has seen adds nothing. It gives the first schedule again,
/// or `None` if that was a different one, or has ended.
pub async fn create_once(
    request_id: String,
    author: Person,
    conversation: &Conversation,
    new: NewSchedule,
) -> Result<Option<Schedule>, Error> {
    conversation.request(&SetOnce { request_id, set: Set { new, author } }).await
}

/// Up to `limit` of the store's schedules after the one with the id `after`, by conversation and then by age.
pub async fn list(harness: &Harness, after: Option<TaskId>, limit: usize) -> Result<Vec<Schedule>, Error> {
    let plans = harness.listed::<Plan>(Page { after: after.map(Plan::address), limit }).await?;
    let schedule = |scope, plan: &Plan| if let Scope::Task(id) = scope { Some(Schedule::new(id, plan)) } else { None };
    Ok(plans.iter().filter_map(|(address, plan)| schedule(address.scope, plan)).collect())
}

/// Removes a schedule, and gives it as it was.
pub async fn cancel(harness: &Harness, id: TaskId) -> Result<Schedule, Error> {
    match harness.conversation_by_id(id.tree.root()).request(&Cancel(id)).await {
        Err(Error::NotFound(_)) => Err(Error::NotFound(format!("schedule {id}"))),
        cancelled => cancelled,
    }
}
