//! `abide prune`.

use abide::operations::Pruned;
use anyhow::Result;

use crate::{
    exit::misuse,
    session::Session,
    setup::{Access, Period, Setup},
    terminal::{self, with_progress},
};

#[derive(clap::Args)]
pub(crate) struct Prune {
    /// Such as 90d [default: `retention` in the configuration]
    #[arg(long, value_name = "PERIOD")]
    older_than: Option<Period>,
    /// Confirm that it cannot be undone
    #[arg(long)]
    yes: bool,
}

pub(super) async fn prune(setup: Setup, Prune { older_than, yes }: Prune) -> Result<()> {
    let Some(period) = older_than.or(setup.retention()) else {
        return Err(misuse("give --older-than, such as 90d, or set `retention` in the configuration"));
    };
    if !yes {
        return Err(misuse(format_args!(
            "this would remove what is older than {period}, for good; add --yes to go ahead"
        )));
    }
    let session = Session::open(setup, Access::Write).await?;
    let pruned = with_progress("Pruning", session.harness.prune(period.0)).await.map_err(Into::into);
    terminal::print_line(&describe(session.close_after(pruned).await?))?;
    Ok(())
}

pub(super) fn describe(Pruned { conversations, records }: Pruned) -> String {
    format!("Conversations removed: {conversations}. Old records removed from the others: {records}.")
}
