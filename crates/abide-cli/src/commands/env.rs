//! `abide env serve`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use abide::tools::{Local, remote};
use anyhow::{Context, Result};

use crate::{exit::misuse, setup::Home};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Serve files and a shell over standard input and output, as in: ssh HOST abide env serve
    Serve,
}

pub(super) async fn serve() -> Result<ExitCode> {
    if io::stdin().is_terminal() {
        return Err(misuse(
            "a harness runs this, through a command in its [environments], and without a terminal; remove the flag -t",
        ));
    }
    let mut local = std::env::current_exe().into_iter().fold(Local::new(), Local::private);
    // The home is created only for a shared conversation that has no directory.
    if let Ok(home) = Home::locate() {
        local = local.private(home.join("")).shared_directories(home.join("remote"));
    }
    remote::serve(local, tokio::io::stdin(), tokio::io::stdout()).await.context("the link has failed")?;
    Ok(ExitCode::SUCCESS)
}
