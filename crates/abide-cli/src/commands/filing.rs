//! `abide rename` and `abide archive`.

use abide::{Error, app::Refusal};
use anyhow::Result;

use crate::{
    exit::misuse,
    session::Session,
    setup::{Access, Setup},
    terminal,
};

#[derive(clap::Args)]
pub(crate) struct Rename {
    /// The conversation's name or id
    name: String,
    /// Its new name
    new: String,
}

#[derive(clap::Args)]
pub(crate) struct Archive {
    /// The conversation's name or id
    name: String,
    /// Bring it back
    #[arg(long)]
    undo: bool,
}

pub(super) async fn rename(setup: Setup, Rename { name, new }: Rename) -> Result<()> {
    let session = Session::open(setup, Access::Write).await?;
    let result = async {
        session.operator.rename(&session.find(&name).await?, &new).await.map_err(explained)?;
        terminal::note(format_args!("{name} is now {new}."));
        Ok(())
    };
    session.close_after(result.await).await
}

pub(super) async fn archive(setup: Setup, Archive { name, undo }: Archive) -> Result<()> {
    let session = Session::open(setup, Access::Write).await?;
    let result = async {
        session.operator.set_archived(&session.find(&name).await?, !undo).await.map_err(explained)?;
        let list = session.setup.command(&["ls", "--archived"]);
        terminal::note(match undo {
            true => format!("{name} is back in the list."),
            false => format!("{name} is archived until its next input. `{list}` lists it."),
        });
        Ok(())
    };
    session.close_after(result.await).await
}

fn explained(refusal: Refusal) -> anyhow::Error {
    match Error::from(refusal) {
        error @ Error::NameTaken(_) => misuse(format_args!("{error}; choose another name")),
        error @ Error::Invalid(_) => misuse(error),
        error => error.into(),
    }
}
