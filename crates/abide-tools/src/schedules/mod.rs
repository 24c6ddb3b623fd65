//! Reminders and recurring schedules. Each is a background task that sleeps until it is due, and then hands its text
//! to the conversation as an input.
//!
//! ```
//! use abide_tools::schedules::{self, NewSchedule, Schedules, When};
//!
//! # async fn example(builder: abide_agent::HarnessBuilder) -> abide_agent::Result<()> {
//! let harness = Schedules::in_zone("Europe/Vienna")?.install(builder).open().await?;
//! let chat = harness.conversation("team").await?;
//! schedules::create(&chat, NewSchedule::new("Post the agenda.", When::Cron("0 9 * * MON".into()))).await?;
//! # Ok(())
//! # }
//! ```

mod calendar;
mod create;
mod erasure;
mod timer;
mod tool;

use std::time::Duration;

use abide_agent::{Conversation, ConversationId, Error, Extension, Harness, HarnessBuilder, Reader, TaskId, Timestamp};
use abide_core::{Scope, storage::Page};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::create::{NewSchedule, When};
use self::timer::{Plan, Timer};

/// The kind of the task that keeps one schedule.
pub const SCHEDULE_TASK: &str = "abide.schedule";

/// The author of the inputs that schedules submit.
pub const AUTHOR: &str = "schedule";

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
        Self { id, conversation: id.tree.root(), text, cron, time_zone, next_at, last_at, missed }
    }

    /// The schedules of the tree at hand, oldest first.
    pub fn of_tree(reader: &Reader<'_>) -> Result<Vec<Self>, Error> {
        let timers = reader.live_tasks_of_tree().filter(|task| task.kind == SCHEDULE_TASK && !task.aborting);
        // Asking for all before giving up on one lets them be loaded together.
        let plans: Vec<_> = timers.map(|task| Ok(Self::new(task.id, &*Plan::of(reader, task.id)?))).collect();
        plans.into_iter().collect()
    }
}

/// Adds a schedule, whichever process runs the conversation. A subagent's goes to its top-level conversation.
pub async fn create(conversation: &Conversation, new: NewSchedule) -> Result<Schedule, Error> {
    conversation.harness().engine().request(conversation.id(), &new).await
}

/// Up to `limit` of the store's schedules after the one with the id `after`, by conversation and then by age.
pub async fn list(harness: &Harness, after: Option<TaskId>, limit: usize) -> Result<Vec<Schedule>, Error> {
    let plans = harness.listed::<Plan>(Page { after: after.map(Plan::address), limit }).await?;
    let schedule = |scope, plan: &Plan| if let Scope::Task(id) = scope { Some(Schedule::new(id, plan)) } else { None };
    Ok(plans.iter().filter_map(|(address, plan)| schedule(address.scope, plan)).collect())
}

/// Removes a schedule, and gives it as it was.
pub async fn cancel(harness: &Harness, id: TaskId) -> Result<Schedule, Error> {
    let schedule = match harness.conversation_by_id(id.tree.root()).read(|reader| find(reader, id)).await {
        Err(Error::NotFound(_)) => return Err(Error::NotFound(format!("schedule {id}"))),
        found => found?,
    };
    harness.abort_task(id).await.map(|()| schedule)
}

fn find(reader: &Reader<'_>, id: TaskId) -> Result<Schedule, Error> {
    let found = Schedule::of_tree(reader)?.into_iter().find(|schedule| schedule.id == id);
    found.ok_or_else(|| Error::NotFound(format!("schedule {id}")))
}
