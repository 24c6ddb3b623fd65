//! `abide erase`.

use abide::{EntryId, Error};
use anyhow::Result;

use crate::{
    exit::misuse,
    session::Session,
    setup::{Access, Setup},
    terminal::{self, approval::OPERATOR, with_progress},
};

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
