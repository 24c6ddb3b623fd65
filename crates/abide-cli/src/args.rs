//! The command line.

use std::{num::NonZeroU64, path::PathBuf};

use abide::models::{ModelId, Thinking};
use clap::{
    Parser, Subcommand,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};

use crate::{
    commands::{
        approve, chat, r#continue, copy, demo, doctor, env, erase, extension, fork, prune, restored, run, search,
        serve, service, token,
    },
    setup::Dollars,
};

/// A durable agent. Kill it at any moment, and the same command finishes the work.
#[derive(Parser)]
#[command(name = "abide", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) places: Places,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Places {
    /// The configuration file [env: ABIDE_CONFIG] [default: ~/.abide/config.toml]
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A SQLite path, a postgres:// URL, jsonl:DIR or memory: [env: ABIDE_STORE] [default: ~/.abide/store.db]
    #[arg(long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) store: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Answer one prompt. Repeat the command to resume it after an interruption
    Run(run::Run),
    /// Chat in the terminal, on the store or on a server
    Chat(chat::Chat),
    /// See a holiday planner survive a kill, in the browser. It needs no key
    Demo(demo::Demo),
    /// Finish all interrupted work
    Resume,
    /// Carry on a run that stopped without an answer
    Continue(r#continue::Continue),
    /// Decide a call that waits for approval
    Approve(approve::Approve),
    /// List conversations
    Ls {
        /// Print one object a line
        #[arg(long)]
        json: bool,
    },
    /// Print a conversation's transcript
    Show {
        /// The conversation's name or id
        name: String,
        /// Print one entry a line, in full
        #[arg(long)]
        json: bool,
    },
    /// Start a new conversation from an entry of another
    Fork(fork::Fork),
    /// Serve the HTTP API and the web inspector, and run whatever falls due
    Serve(serve::Serve),
    /// Give the agent new tools, written in JavaScript
    #[command(subcommand)]
    Extension(extension::Action),
    /// Let other people and programs use the server
    #[command(subcommand)]
    Token(token::Action),
    /// Have launchd or systemd keep `abide serve` running
    Service(service::Service),
    /// Find entries in all conversations
    Search(search::Search),
    /// Erase a conversation or one of its entries, for good
    Erase(erase::Erase),
    /// Remove what is old, and that nothing needs
    Prune(prune::Prune),
    /// Copy the store into one SQLite file, while it is in use
    Backup(copy::Backup),
    /// Write the store as JSON Lines
    Export(copy::Export),
    /// Fill an empty store from an export
    Import(copy::Import),
    /// Decide what becomes of the unfinished work in a backup or an imported store
    Restored(restored::Restored),
    /// Check the store, configuration, providers and channels, or one conversation
    Doctor(doctor::Doctor),
    /// List the models that can be used with the keys at hand
    Models {
        /// Print one object a line
        #[arg(long)]
        json: bool,
    },
    /// Let a harness on another machine use this one
    #[command(subcommand)]
    Env(env::Action),
}

/// The settings that `run`, `continue` and `chat` can change. The conversation keeps them.
#[derive(Clone, Default, clap::Args)]
pub(crate) struct Tuning {
    /// The model [env: ABIDE_MODEL, for new conversations]
    #[arg(short, long, value_name = "PROVIDER/ID")]
    pub(crate) model: Option<ModelId>,
    /// How hard the model thinks
    #[arg(long, value_name = "LEVEL", value_parser = thinking())]
    pub(crate) thinking: Option<Thinking>,
    /// The most tokens that the conversation may use in its life, subagents included
    #[arg(long, value_name = "N")]
    pub(crate) budget_tokens: Option<NonZeroU64>,
    /// The most US dollars that it may spend
    #[arg(long, value_name = "AMOUNT")]
    pub(crate) budget_dollars: Option<Dollars>,
}

pub(crate) const THINKING_LEVELS: [&str; 4] = ["off", "low", "medium", "high"];

fn thinking() -> impl TypedValueParser<Value = Thinking> {
    PossibleValuesParser::new(THINKING_LEVELS).try_map(|level| serde_json::from_value(level.into()))
}

/// Where and with what the agent works. The conversation keeps these too.
#[derive(clap::Args)]
pub(crate) struct Workplace {
    /// Where tools work [default: here, for new conversations]
    #[arg(long, value_name = "DIR")]
    pub(crate) cwd: Option<PathBuf>,
    /// The machine that tools work on: one of the configuration's [environments], or `local`
    #[arg(long = "env", value_name = "NAME")]
    pub(crate) environment: Option<String>,
    /// The tools to offer, or "" for none [default: all]
    #[arg(long, value_name = "A,B")]
    pub(crate) tools: Option<String>,
}

impl Command {
    pub(crate) fn runs_agent(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Resume | Self::Continue(_) | Self::Serve(_) | Self::Chat(_))
    }

    /// Whether standard output must end in a line of JSON with the outcome, whatever happens.
    pub(crate) fn ends_in_outcome(&self) -> bool {
        matches!(self, Self::Run(run::Run { json: true, .. }) | Self::Continue(r#continue::Continue { json: true, .. }))
    }
}
