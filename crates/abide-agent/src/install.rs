//! Putting the agent on an engine.

use std::sync::Arc;

use abide_core::EngineBuilder;

use crate::{
    ask::CutOff,
    budget::Reservations,
    compaction::{Compact, Compaction},
    configure::{Configure, Rename, ReplaceSettings, Share},
    generation::{Generation, start_first_turn},
    hook_tasks::AfterRun,
    inbox::Write,
    ledger::Sums,
    meters::Meters,
    policy::{AddDependant, Attach, ForgetGrants},
    requests::{AbortConversation, AbortTask, Continue, Input, Recall, Spawn, Withdraw},
    scene::Agent,
    tool::{Decide, FirstTurn, LaterApproval, ToolTask},
    troubles::Dismiss,
};

/// Gives an engine the agent's tasks, the requests that it admits, and the services that those use.
pub fn install(engine: EngineBuilder, agent: Arc<Agent>) -> EngineBuilder {
    let extensions = agent.extensions.clone();
    engine
        .task::<Generation>()
        .task::<ToolTask>()
        .task::<LaterApproval>()
        .task::<Compaction>()
        .request::<Input>()
        .request::<Write>()
        .request::<Withdraw>()
        .request::<Recall>()
        .request::<Continue>()
        .request::<Spawn>()
        .request::<AbortConversation>()
        .request::<AbortTask>()
        .request::<Configure>()
        .request::<ReplaceSettings>()
        .request::<Compact>()
        .request::<Decide>()
        .request::<Share>()
        .request::<Rename>()
        .request::<AddDependant>()
        .request::<ForgetGrants>()
        .request::<Dismiss>()
        .request::<Attach>()
        .service(agent.limits.clone())
        .service(agent.policy.clone())
        .service(AfterRun(Box::new(move || extensions.after_run())))
        .service(FirstTurn(start_first_turn))
        .service(Sums::default())
        .service(Reservations::default())
        .service(CutOff::default())
        .service(Meters::default())
        .shared_service(agent)
}
