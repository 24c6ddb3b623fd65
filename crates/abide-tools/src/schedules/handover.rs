//! Taking schedules along to a later version of their conversation.

use abide_harness::{Document, Error, Handover, Request, Tx};
use serde::{Deserialize, Serialize};

use super::{Cancel, Plan, Schedule, Timer};

pub(super) fn move_schedules(tx: &mut Tx<'_>, handover: Handover) -> Result<(), Error> {
    for Schedule { id: timer, .. } in Schedule::of_tree(tx)? {
        let plan = Plan::of(tx, timer)?;
        let moved = Plan { origin: plan.origin.or(Some(timer)), last_input: None, ..Plan::clone(&plan) };
        Adopt(moved).pass_on(tx, handover)?;
        Cancel(timer).admit(tx)?;
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
pub(super) struct Adopt(Plan);

impl Adopt {
    /// One that a run has set since what is taken back ends here.
    fn pass_on(&self, tx: &mut Tx<'_>, handover: Handover) -> Result<(), Error> {
        let is_earlier = self.0.origin.is_some_and(|origin| origin.number < handover.retracted.number);
        if self.0.is_direct || is_earlier { tx.post(handover.to, self) } else { Ok(()) }
    }
}

impl Request for Adopt {
    const KIND: &str = "abide.adopt_schedule";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        // This version may have been left while the schedule was on its way.
        if let Some(handover) = Handover::of(tx)? {
            return self.pass_on(tx, handover);
        }
        let timer = tx.spawn_background(Timer::Set)?;
        tx.edit(Plan::doc().of(timer), |stored| stored.clone_from(&self.0))
    }
}
