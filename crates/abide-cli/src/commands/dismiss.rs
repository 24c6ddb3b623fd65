//! `abide dismiss`.

use abide::{Error, TaskId};
use anyhow::Result;

use crate::{
    exit::misuse,
    session::Session,
    setup::{Access, Setup},
    terminal,
};

#[derive(clap::Args)]
pub(crate) struct Dismiss {
    /// The id that `abide doctor` gives
    id: TaskId,
}

pub(super) async fn dismiss(setup: Setup, Dismiss { id }: Dismiss) -> Result<()> {
    let session = Session::open(setup, Access::Write).await?;
    let result = session.harness.dismiss(id).await.map_err(|error| match error {
        Error::NotFound(_) => misuse(format_args!("{error}; `{}` lists them", session.setup.command(&["doctor"]))),
        error => error.into(),
    });
    session.close_after(result).await?;
    terminal::print_line(&format!("Dismissed {id}.")).map(drop)
}
