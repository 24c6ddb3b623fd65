//! `abide erase`.

use abide::{Conversation, EntryId, Error, app::label, operations::Forks};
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
    /// What becomes of the history that its forks inherit. Required if it has any
    #[arg(long, conflicts_with = "entry")]
    forks: Option<Choice>,
    /// Confirm that it cannot be undone
    #[arg(long)]
    yes: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    /// They keep it
    Keep,
    /// They lose it, and keep only what they have added
    Erase,
}

pub(super) async fn erase(setup: Setup, args: Erase) -> Result<()> {
    let session = Session::open(setup, Access::Write).await?;
    let result = erase_in(&session, args).await;
    session.close_after(result).await
}

async fn erase_in(session: &Session, Erase { name, entry, forks, yes }: Erase) -> Result<()> {
    // Ending a run would otherwise start the next one here, and resume whatever else a killed process left.
    session.harness.start_only(abide::channels::ERASURE_TASKS);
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
        Some(id) => {
            let version = conversation.version_with(id).await.map_err(explain)?;
            format!("the {} entry {id}", version.entry(id).await.map_err(explain)?.kind)
        }
        None => format!("the conversation {name:?}, with its subagents{}", heritage(&conversation, forks).await?),
    };
    if !yes {
        return Err(misuse(format_args!("this would erase {what}, and cannot be undone; add --yes to go ahead")));
    }
    let erasing = async {
        match (entry, forks) {
            (Some(id), _) => conversation.erase_entry(id, OPERATOR).await,
            (None, Some(Choice::Keep)) => conversation.erase_with(OPERATOR, Forks::Keep).await,
            (None, Some(Choice::Erase)) => conversation.erase_with(OPERATOR, Forks::Erase).await,
            (None, None) => conversation.erase(OPERATOR).await,
        }
    };
    let erased = with_progress("Erasing, and rewriting the store's files", erasing).await.map_err(explain)?;
    let kept = if erased.kept > 0 { format!(" Entries kept for forks: {}.", erased.kept) } else { String::new() };
    terminal::print_line(&terminal::text::safe(&format!("Erased {what}. Entries changed: {}.{kept}", erased.entries)))?;
    Ok(())
}

/// What an erasure means for a conversation's forks, as the end of a sentence. Fails if that has not been chosen.
async fn heritage(conversation: &Conversation, choice: Option<Choice>) -> Result<String> {
    let heirs = conversation.heirs().await?;
    let names = heirs.iter().map(label).collect::<Vec<_>>().join(", ");
    match choice {
        _ if heirs.is_empty() => Ok(String::new()),
        Some(Choice::Keep) => Ok(format!(", except the history that its forks inherit ({names})")),
        Some(Choice::Erase) => Ok(format!(" and the history that its forks inherit ({names})")),
        None => Err(misuse(format_args!(
            "nothing was erased, since forks inherit from this conversation: {names}. Add --forks keep, which leaves \
             them that history, or --forks erase, which takes it from them too"
        ))),
    }
}
