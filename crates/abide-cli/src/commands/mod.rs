//! One module for each command.

pub(crate) mod answer;
pub(crate) mod approve;
pub(crate) mod chat;
pub(crate) mod completions;
pub(crate) mod r#continue;
pub(crate) mod copy;
pub(crate) mod demo;
pub(crate) mod dismiss;
pub(crate) mod doctor;
pub(crate) mod env;
pub(crate) mod erase;
pub(crate) mod extension;
pub(crate) mod files;
pub(crate) mod filing;
pub(crate) mod fork;
pub(crate) mod ls;
pub(crate) mod mcp;
mod models;
pub(crate) mod prune;
pub(crate) mod restored;
mod resume;
pub(crate) mod run;
pub(crate) mod search;
pub(crate) mod serve;
pub(crate) mod service;
mod show;
pub(crate) mod token;
pub(crate) mod usage;

use std::process::ExitCode;

use anyhow::Result;

use crate::{
    args::{Args, Command},
    setup::Setup,
    signals,
};

pub(crate) async fn dispatch(args: Args) -> Result<ExitCode> {
    signals::survive_size_limit()?;
    crate::log::start(matches!(args.command, Command::Serve(_) | Command::Demo(_)))?;
    // Not every command may be stopped by a fault in the configuration.
    let places = &args.places;
    let runs_agent = args.command.runs_agent();
    let setup = || Setup::load(places).map(|setup| setup.running_agent(runs_agent));
    match args.command {
        Command::Completions(args) => return completions::completions(args),
        Command::Env(env::Action::Serve) => return env::serve().await,
        Command::Doctor(args) => return doctor::doctor(places, args).await,
        Command::Run(args) => return run::run(setup()?, args).await,
        Command::Resume => return resume::resume(setup()?).await,
        Command::Continue(args) => return r#continue::continue_run(setup()?, args).await,
        Command::Chat(args) => chat::chat(setup()?, args).await?,
        Command::Acp(args) => crate::acp::acp(setup()?, args).await?,
        Command::Demo(demo) => demo::demo(setup()?, places, demo).await?,
        Command::Extension(action) => return extension::extension(&setup()?, action).await,
        Command::Approve(args) => approve::approve(setup()?, args).await?,
        Command::Answer(args) => answer::answer(setup()?, args).await?,
        Command::Dismiss(args) => dismiss::dismiss(setup()?, args).await?,
        Command::Ls(args) => ls::ls(setup()?, args).await?,
        Command::Rename(args) => filing::rename(setup()?, args).await?,
        Command::Archive(args) => filing::archive(setup()?, args).await?,
        Command::Show { name, markdown: true, .. } => show::markdown(setup()?, &name).await?,
        Command::Show { name, json, .. } => show::show(setup()?, &name, json).await?,
        Command::Usage(args) => usage::usage(setup()?, args).await?,
        Command::Fork(args) => fork::fork(setup()?, args).await?,
        Command::Diff(args) => files::diff(setup()?, args).await?,
        Command::Undo(args) => files::undo(setup()?, args).await?,
        Command::Serve(args) => serve::serve(setup()?, args).await?,
        Command::Mcp(action) => mcp::mcp(&setup()?, action).await?,
        Command::Token(action) => token::token(setup()?, action).await?,
        Command::Service(service) => service::service(setup()?, places, service).await?,
        Command::Search(args) => search::search(setup()?, args).await?,
        Command::Erase(args) => erase::erase(setup()?, args).await?,
        Command::Prune(args) => prune::prune(setup()?, args).await?,
        Command::Models { json } => models::models(&setup()?, json)?,
        Command::Backup(args) => copy::backup(&setup()?, args).await?,
        Command::Export(args) => copy::export(&setup()?, args).await?,
        Command::Import(args) => copy::import(&setup()?, args).await?,
        Command::Restored(args) => restored::restored(setup()?, args).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The error of a command that was told to stop.
fn stopped() -> anyhow::Error {
    anyhow::anyhow!("stopped by a signal; repeat the command to resume")
}

/// Adds the remedy to a failure of the store in the middle of a run.
fn resumable(error: anyhow::Error) -> anyhow::Error {
    if let Some(abide::Error::OutcomeUnknown(_) | abide::Error::Storage(_)) = error.downcast_ref() {
        crate::terminal::warning("The store has failed. Once that is put right, repeat the command to resume.");
    }
    error
}
