//! The `abide` command. It uses only the public API of the `abide` crate.

mod acp;
mod args;
mod chat;
mod commands;
mod decode;
mod demo;
mod exit;
mod help;
mod log;
mod mentions;
mod session;
mod setup;
mod signals;
mod terminal;
mod work;

use std::process::ExitCode;

use anyhow::{Context, Result};

use self::args::Args;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let args = help::parse();
    let ends_in_outcome = args.command.ends_in_outcome();
    run(args).unwrap_or_else(|error| {
        if ends_in_outcome {
            // The error goes to standard error in any case.
            let _ = terminal::print_json(&work::Outcome::error(&error));
        }
        terminal::error(format_args!("{error:#}"));
        exit::status(&error)
    })
}

fn run(args: Args) -> Result<ExitCode> {
    abide::tools::conceal_process().context("cannot hide this process's keys from the commands that it runs")?;
    abide::tools::raise_open_file_limit();
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    let result = runtime.block_on(commands::dispatch(args));
    // All that matters is stored, and a read of a file that never ends must not hold up the exit.
    runtime.shutdown_background();
    result
}
