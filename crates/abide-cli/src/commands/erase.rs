//! `abide erase` and `abide prune`, and the server's regular pruning.

use std::{convert::Infallible, time::Duration};

use abide::{EntryId, Error, Harness, operations::Pruned};
use anyhow::Result;

use crate::{
    exit::misuse,
    session::Session,
    setup::{Access, Period, Setup},
    terminal::{self, approval::OPERATOR},
};

const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(clap::Args)]
pub(crate) struct Erase {
    /// The conversation's name or id
    name: String,
    /// Erase only this entry, by the id that show or search gives
    #[arg(long, value_name = "ID")]
    entry: Option<EntryId>,
    /// Confirm that it cannot be undone
    #[arg(long)]
    yes: bool,
}

#[derive(clap::Args)]
pub(crate) struct Prune {
    /// Such as 90d [default: `retention` in the configuration]
    #[arg(long, value_name = "PERIOD")]
    older_than: Option<Period>,
    /// Confirm that it cannot be undone
    #[arg(long)]
    yes: bool,
}

pub(super) async fn erase(setup: Setup, args: Erase) -> Result<()> {
    let session = Session::open(setup, Access::Write).await?;
    let result = erase_in(&session, args).await;
    session.close_after(result).await
}

async fn erase_in(session: &Session, Erase { name, entry, yes }: Erase) -> Result<()> {
    // Ending a run would otherwise start the next one here, and resume whatever else a killed process left.
    session.harness.engine().start_only(abide::channels::ERASURE_TASKS);
    let found = session.find(&name).await;
    if yes
        && found.is_err()
        && with_progress("Rewriting the store's files", session.harness.finish_erasures()).await? > 0
    {
        terminal::note("An interrupted erasure has been finished.");
    }
    let conversation = found?;
    let explain = |error| match error {
        Error::NotFound(_) => misuse(format_args!("{error}; `{}` lists them", session.setup.command(&["show", &name]))),
        Error::Invalid(_) => misuse(error),
        error => error.into(),
    };
    let what = match entry {
        Some(id) => format!("the {} entry {id}", conversation.entry(id).await.map_err(explain)?.kind),
        None => format!("the conversation {name:?}, with its subagents and all that its forks inherit from it"),
    };
    if !yes {
        return Err(misuse(format_args!("this would erase {what}, and cannot be undone; add --yes to go ahead")));
    }
    let erasing = async {
        match entry {
            Some(id) => conversation.erase_entry(id, OPERATOR).await,
            None => conversation.erase(OPERATOR).await,
        }
    };
    let erased = with_progress("Erasing, and rewriting the store's files", erasing).await.map_err(explain)?;
    terminal::print_line(&terminal::text::safe(&format!("Erased {what}. Entries changed: {}.", erased.entries)))?;
    Ok(())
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
    let pruned = with_progress("Pruning", session.harness.prune(period.0)).await.map_err(|error| match error {
        Error::Invalid(_) => misuse(error),
        error => error.into(),
    });
    terminal::print_line(&describe(session.close_after(pruned).await?))?;
    Ok(())
}

/// Prunes now, and then daily, or more often for a short period. Without a period it only finishes interrupted erasures.
pub(super) async fn keep_pruning(harness: &Harness, period: Option<Period>) -> Infallible {
    if let Err(error) = harness.finish_erasures().await {
        terminal::warning(format_args!("An interrupted erasure could not be finished: {error}"));
    }
    loop {
        let Some(Period(period)) = period else { std::future::pending().await };
        match harness.prune(period).await {
            Ok(pruned) if pruned == Pruned::default() => {}
            Ok(pruned) => terminal::note(describe(pruned)),
            Err(error) => terminal::warning(format_args!("Retention failed, and will be tried again: {error}")),
        }
        // The wall clock, since timers stand still while a laptop sleeps.
        let next = harness.engine().now() + (period / 4).min(DAY);
        abide::core::Clock::sleep_until(&abide::core::SystemClock, next).await;
    }
}

fn describe(Pruned { conversations, records }: Pruned) -> String {
    format!("Conversations removed: {conversations}. Old records removed from the others: {records}.")
}

/// Tells every few seconds that slow work is going on.
pub(super) async fn with_progress<T>(doing: &str, work: impl Future<Output = T>) -> T {
    const PACE: Duration = Duration::from_secs(3);
    let (mut work, mut spent) = (std::pin::pin!(work), Duration::ZERO);
    loop {
        if let Ok(done) = tokio::time::timeout(PACE, &mut work).await {
            return done;
        }
        spent += PACE;
        terminal::note(format_args!("{doing}: {} s so far", spent.as_secs()));
    }
}
