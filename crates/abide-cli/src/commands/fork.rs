//! `abide fork`.

use abide::{Error, NewConversation};
use anyhow::Result;

use crate::{
    args::Fork,
    exit::misuse,
    session::Session,
    setup::{Access, Setup},
    terminal,
};

pub(super) async fn fork(setup: Setup, args: Fork) -> Result<()> {
    let session = Session::open(setup, Access::Write).await?;
    let result = create(&session, args).await;
    session.close_after(result).await
}

async fn create(session: &Session, Fork { name, at, new_name }: Fork) -> Result<()> {
    let parent = session.find(&name).await?;
    let fork = parent.fork(at, NewConversation::named(&new_name)).await.map_err(|error| match error {
        Error::NotFound(_) => misuse(format_args!("{error}; `{}` lists them", session.setup.command(&["show", &name]))),
        Error::NameTaken(_) => misuse(format_args!("{error}; choose another name")),
        error => error.into(),
    })?;
    terminal::print_line(&fork.id().to_string())?;
    let command = session.setup.command(&["run", "--conversation", &new_name, "PROMPT"]);
    terminal::note(format_args!("To go on from there: {command}"));
    Ok(())
}
