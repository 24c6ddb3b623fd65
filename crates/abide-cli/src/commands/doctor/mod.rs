//! `abide doctor`. It opens the store only for reading, and goes on after whatever it finds.

mod checks;
mod conversation;
mod live;
mod store;

use std::process::ExitCode;

use abide::models::ModelId;
use anyhow::Result;

pub(crate) use self::checks::{Check, Checks};
use crate::{
    args::Places,
    setup::{Home, Setup},
};

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// Say instead why this conversation is not moving
    name: Option<String>,
    /// Spend a few cents instead, after asking, to prove that a model works
    #[arg(long, conflicts_with = "name")]
    live: bool,
    /// The model to prove [default: that of new conversations]
    #[arg(long, value_name = "PROVIDER/ID", requires = "live")]
    model: Option<ModelId>,
    /// Agree to the cost
    #[arg(long, requires = "live")]
    yes: bool,
    /// Print one object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn doctor(places: &Places, Doctor { name, live, model, yes, json }: Doctor) -> Result<ExitCode> {
    let mut checks = Checks::new(json);
    if live {
        live::prove(&Setup::load(places)?, model, yes, &mut checks).await?;
        return checks.conclude();
    }
    if let Some(name) = name {
        conversation::explain(Setup::load(places)?, &name, &mut checks).await?;
        return checks.conclude();
    }
    Home::locate()?.examine(&mut checks);
    let (setup, fault) = Setup::load_what_loads(places)?;
    let setup = setup.running_agent(true);
    let harness = store::examine(&setup, &mut checks).await;
    match fault {
        None => setup.examine(&mut checks).await,
        Some(fault) => {
            let remedy = "Correct that, and run this again to have providers and tools checked.";
            checks.add(Check::problem("configuration", format_args!("{fault:#}"), remedy));
        }
    }
    if let Some(harness) = harness {
        let examined = store::examine_work(&setup, &harness, &mut checks).await;
        checks.extend(examined.err().map(|error| Check::failed("store", error)));
        harness.close().await?;
    }
    checks.conclude()
}
