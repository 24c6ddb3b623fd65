//! `abide acp`: the Agent Client Protocol on standard input and output.
//!
//! The protocol's crate changes often, so nothing outside this module may name it. What the protocol calls a session
//! is a conversation that the editor has open. It is a *tab* here, since a [`Session`] is the open store.

mod approval;
mod call;
mod calls;
mod content;
mod editor;
mod errors;
mod feed;
mod handlers;
mod list;
mod options;
mod outcome;
mod prompt;
mod question;
mod reply;
mod servers;
mod stdio;
mod tab;
mod tabs;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};

use self::tabs::Tabs;
use crate::{
    args::{Tuning, Workplace},
    session::Session,
    setup::Setup,
    signals,
    work::Changes,
};

/// How long running steps get to finish once the editor has left. It is less than a signal leaves the process.
const GRACE: Duration = Duration::from_secs(10);

/// The settings of the conversations that the editor creates.
#[derive(clap::Args)]
pub(crate) struct Acp {
    #[command(flatten)]
    tuning: Tuning,
    /// Confine commands and file tools to the editor's directory
    #[arg(long)]
    sandbox: bool,
    /// The tools to offer, or "" for none [default: all]
    #[arg(long, value_name = "A,B")]
    tools: Option<String>,
}

pub(crate) async fn acp(setup: Setup, args: Acp) -> Result<()> {
    let workplace = Workplace { cwd: None, environment: None, sandbox: args.sandbox, tools: args.tools };
    let (_, changes) = Changes::from_flags(&setup, args.tuning, workplace).await?;
    let stop = signals::catch()?;
    let session = Session::create(setup).await?;
    let tabs = Arc::new(Tabs::new(session.clone(), changes));
    let served = tokio::select! {
        served = handlers::serve(&tabs) => served.context("the connection to the editor has failed"),
        _ = stop => Ok(()),
    };

    // Nothing is aborted: a run goes on when its conversation is next loaded.
    let servers = tabs.leave_all().await;
    let closed = session.harness.close_within(GRACE).await;
    // Only now, since the calls that were finishing needed them.
    futures_util::future::join_all(servers.iter().map(servers::Servers::close)).await;
    session.close_after(served.and_then(|()| Ok(closed?))).await
}
