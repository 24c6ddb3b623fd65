//! `abide completions`.

use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::{args::Args, terminal};

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

pub(super) fn completions(Completions { shell }: Completions) -> Result<ExitCode> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "abide", &mut script);
    terminal::print_line(String::from_utf8(script)?.trim_end())?;
    Ok(ExitCode::SUCCESS)
}
