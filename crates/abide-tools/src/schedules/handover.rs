//! Taking schedules along to a later version of their conversation.

use abide_harness::{Conversation, Document, Error, Handover, Request, Result, TaskId, Tx};
use serde::{Deserialize, Serialize};

use super::{Cancel, Plan, Schedule, Timer};

/// Those that a run has set since what is taken back end. The others go on in the new version.
pub(super) async fn move_schedules(handover: Handover, left: Conversation) -> Result<()> {
    for schedule in left.read(Schedule::of_tree).await? {
        match move_one(&handover, &left, schedule.id).await {
            // It has just fired for the last time.
            Ok(()) | Err(Error::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// The old one ends last, so that a crash loses no schedule.
async fn move_one(handover: &Handover, left: &Conversation, timer: TaskId) -> Result<(), Error> {
    let plan = left.read(|reader| Plan::of(reader, timer)).await?;
    let origin = plan.origin.unwrap_or(timer);
    if plan.is_direct || origin.number < handover.retracted.number {
        handover.to.request(&Adopt(Plan { origin: Some(origin), last_input: None, ..Plan::clone(&plan) })).await?;
    }
    left.request(&Cancel(timer)).await.map(drop)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Adopt(Plan);

impl Request for Adopt {
    const KIND: &str = "abide.adopt_schedule";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        let timer = tx.spawn_background(Timer::Set)?;
        tx.edit(Plan::doc().of(timer), |stored| stored.clone_from(&self.0))
    }
}
