//! `abide approve`. It only decides: the answer belongs to the command that asked, or to the one that resumes it.

use abide::{Decision, Error, TaskId};
use anyhow::Result;

use crate::{
    exit::misuse,
    session::Session,
    setup::{Access, Setup},
    terminal::{self, approval::OPERATOR, text},
};

#[derive(clap::Args)]
pub(crate) struct Approve {
    /// The approval's id, as run, resume and show give it
    id: TaskId,
    /// Deny the call instead
    #[arg(long)]
    deny: bool,
}

pub(super) async fn approve(setup: Setup, args: Approve) -> Result<()> {
    let session = Session::open(setup, Access::Write).await?;
    let result = decide(&session, args).await;
    session.close_after(result).await
}

async fn decide(session: &Session, Approve { id, deny }: Approve) -> Result<()> {
    let is_attended = session.is_attended(id.tree).await?;
    let decision = if deny { Decision::deny(OPERATOR) } else { Decision::approve(OPERATOR) };
    let approval = session.harness.decide(id, decision).await.map_err(|error| match error {
        Error::NotFound(_) => misuse(format_args!(
            "there is no pending approval {id}: it was decided, has expired, or is in another store"
        )),
        error => error.into(),
    })?;
    let (verdict, arguments) = (if deny { "Denied" } else { "Approved" }, approval.arguments.to_string());
    terminal::print_line(&format!("{verdict} {} {}", text::safe(&approval.tool), text::unambiguous(&arguments)))?;
    if !is_attended {
        let resume = session.setup.command(&["resume"]);
        terminal::note(format_args!("Nothing is running that conversation. Repeat its command, or run: {resume}"));
    }
    Ok(())
}
