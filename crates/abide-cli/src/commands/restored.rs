//! `abide restored`, and what other commands say until it has been run.

use abide::{
    Conversation, Harness, Reader,
    copy::{Original, Stage},
};
use anyhow::{Result, bail};

use crate::{
    exit::misuse,
    session::Session,
    setup::{Access, Setup},
    terminal::{self, text::local_time},
};

#[derive(clap::Args)]
pub(crate) struct Restored {
    /// What the original store did after the copy was taken
    #[arg(long, value_name = "WHAT")]
    original: Fate,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fate {
    /// It may have run. Unfinished work is stopped, and nothing is repeated. If in doubt, choose this
    WentOn,
    /// It never ran again, and never will. Everything carries on
    Stopped,
}

pub(super) async fn restored(setup: Setup, Restored { original }: Restored) -> Result<()> {
    let session = Session::open(setup, Access::Decide).await?;
    let original = match original {
        Fate::WentOn => Original::WentOn,
        Fate::Stopped => Original::Stopped,
    };
    let decided = terminal::with_progress("Deciding", session.harness.decide_restoration(original)).await;
    let count = session.close_after(decided.map_err(Into::into)).await?;
    let command = |word| session.setup.command(&[word]);
    terminal::print_line(&terminal::text::safe(&match original {
        Original::Stopped => {
            format!("Tasks released: {count}. `{}` or `{}` carries them on.", command("resume"), command("serve"))
        }
        Original::WentOn => format!(
            "Tasks stopped: {count}. `{}` lists what to look into.\n\
             Reminders and schedules keep their times that are still to come.\n\
             What the original erased, and tokens that it revoked, are back in this store; do that again.",
            command("doctor")
        ),
    }))
    .map(drop)
}

/// What the operator must decide, and how.
pub(super) fn choice(setup: &Setup) -> String {
    let command = |fate| setup.command(&["restored", "--original", fate]);
    format!(
        "Nothing from before the copy runs until you say what the original did afterwards.\n  \
         It may have run, or you cannot tell: {}\n  It never ran again:                  {}",
        command("went-on"),
        command("stopped"),
    )
}

/// Warns of a store that awaits the decision, and refuses one that is not whole.
pub(crate) async fn announce(setup: &Setup, harness: &Harness, access: Access) -> Result<()> {
    let restoration = harness.restoration().await?;
    let at = local_time(restoration.taken_at);
    match restoration.stage {
        Stage::Incomplete => return Err(misuse(crate::setup::half_imported(&setup.store))),
        // It may be a backup that is to be kept, and deciding would take its mark away.
        Stage::Undecided if access == Access::Read => terminal::warning(format_args!(
            "This store is a copy from {at}. Once it is in use, its work waits for `abide restored`."
        )),
        Stage::Undecided => terminal::warning(format_args!("This store is a copy from {at}. {}", choice(setup))),
        Stage::Decided => {}
    }
    Ok(())
}

/// Fails where a command would wait behind work that is held back.
pub(crate) async fn refuse_if_held(conversation: &Conversation) -> Result<()> {
    if conversation
        .read(|reader: &Reader<'_>| Ok(reader.foreground_tasks().any(|task| task.suspension.is_some())))
        .await?
    {
        bail!("this conversation's run is from before the store was restored; decide that first");
    }
    Ok(())
}
