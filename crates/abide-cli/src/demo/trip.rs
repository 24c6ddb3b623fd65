//! The document that the searches and the plan fill in.

use std::collections::BTreeMap;

use abide::{Call, Document, Error, ForkPolicy, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const SAVE_PLAN: &str = "save_plan";

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Trip {
    pub(super) destination: String,
    pub(super) searches: BTreeMap<String, Progress>,
    plan: Vec<Day>,
}

impl Document for Trip {
    const KIND: &str = "demo.trip";
    const FORK: ForkPolicy = ForkPolicy::AsOf;
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The key of the call, which is the same when it runs again.
    pub(super) call: String,
    pub(super) runs: u32,
    pub(super) found: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Day {
    pub(super) day: String,
    pub(super) weather: String,
    pub(super) morning: String,
    pub(super) afternoon: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct Plan {
    /// The days of the trip, in order.
    pub(super) days: Vec<Day>,
}

impl Trip {
    /// Changes the top-level conversation's trip, even from a subagent.
    pub(super) async fn edit<T: Send>(call: &Call, change: impl Fn(&mut Self) -> T + Send + Sync) -> Result<T, Error> {
        let root = call.conversation().id().tree.root();
        call.commit(|tx| tx.edit(Self::doc().of(root), &change)).await
    }
}

pub(super) fn save_plan() -> Tool {
    let save = |plan: Plan, call: Call| async move {
        Trip::edit(&call, |trip| trip.plan.clone_from(&plan.days)).await?;
        Ok(format!("Saved {} days in the document {}.", plan.days.len(), Trip::KIND))
    };
    Tool::new(SAVE_PLAN, "Save the plan of the trip", save).replay_safe().harmless()
}
