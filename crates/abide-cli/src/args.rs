//! The command line.

use std::{num::NonZeroU64, path::PathBuf};

use abide::{
    EntryId, TaskId,
    models::{ModelId, Thinking},
};
use clap::{
    Parser, Subcommand,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};

use crate::setup::Dollars;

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
    Run(Run),
    /// Chat in the terminal, on the store or on a server
    Chat(crate::commands::chat::Chat),
    /// See a holiday planner survive a kill, in the browser. It needs no key
    Demo(crate::commands::demo::Demo),
    /// Finish all interrupted work
    Resume,
    /// Carry on a run that stopped without an answer
    Continue(Continue),
    /// Decide a call that waits for approval
    Approve(Approve),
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
    Fork(Fork),
    /// Serve the HTTP API and the web inspector, and run whatever falls due
    Serve(crate::commands::serve::Serve),
    /// Give the agent new tools, written in JavaScript
    #[command(subcommand)]
    Extension(crate::commands::extension::Action),
    /// Let other people and programs use the server
    #[command(subcommand)]
    Token(crate::commands::token::Action),
    /// Have launchd or systemd keep `abide serve` running
    Service(crate::commands::service::Service),
    /// Find entries in all conversations
    Search(crate::commands::search::Search),
    /// Erase a conversation or one of its entries, for good
    Erase(crate::commands::erase::Erase),
    /// Remove what is old, and that nothing needs
    Prune(crate::commands::erase::Prune),
    /// Copy the store into one SQLite file, while it is in use
    Backup(crate::commands::copy::Backup),
    /// Write the store as JSON Lines
    Export(crate::commands::copy::Export),
    /// Fill an empty store from an export
    Import(crate::commands::copy::Import),
    /// Decide what becomes of the unfinished work in a backup or an imported store
    Restored(crate::commands::restored::Restored),
    /// Check the store, configuration, providers and channels, or one conversation
    Doctor(crate::commands::doctor::Doctor),
    /// List the models that can be used with the keys at hand
    Models {
        /// Print one object a line
        #[arg(long)]
        json: bool,
    },
    /// Let a harness on another machine use this one
    #[command(subcommand)]
    Env(Env),
}

#[derive(Subcommand)]
pub(crate) enum Env {
    /// Serve files and a shell over standard input and output, as in: ssh HOST abide env serve
    Serve,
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

fn thinking() -> impl TypedValueParser<Value = Thinking> {
    PossibleValuesParser::new(["off", "low", "medium", "high"]).try_map(|level| serde_json::from_value(level.into()))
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

#[derive(clap::Args)]
pub(crate) struct Run {
    /// What to do, or - to read that from standard input
    pub(crate) prompt: String,
    /// The conversation, which is created on first use [default: a new one]
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) conversation: Option<String>,
    /// Do this at most once: the same id gives the same answer again
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) request_id: Option<String>,
    #[command(flatten)]
    pub(crate) tuning: Tuning,
    #[command(flatten)]
    pub(crate) workplace: Workplace,
    /// Print one event a line, and then the outcome
    #[arg(long)]
    pub(crate) json: bool,
    /// Abort an interrupted run of this command, and start afresh
    #[arg(long, conflicts_with = "request_id")]
    pub(crate) new: bool,
}

#[derive(clap::Args)]
pub(crate) struct Continue {
    /// The conversation's name or id
    pub(crate) name: String,
    #[command(flatten)]
    pub(crate) tuning: Tuning,
    /// Print one event a line, and then the outcome
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Approve {
    /// The approval's id, as run, resume and show give it
    pub(crate) id: TaskId,
    /// Refuse the call
    #[arg(long)]
    pub(crate) deny: bool,
}

#[derive(clap::Args)]
pub(crate) struct Fork {
    /// The conversation's name or id
    pub(crate) name: String,
    /// The last entry to keep, by the id that show gives
    #[arg(long, value_name = "ENTRY")]
    pub(crate) at: EntryId,
    /// The new conversation's name
    #[arg(long = "as", value_name = "NEW", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) new_name: String,
}

impl Command {
    pub(crate) fn runs_agent(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Resume | Self::Continue(_) | Self::Serve(_) | Self::Chat(_))
    }

    /// Whether standard output must end in a line of JSON with the outcome, whatever happens.
    pub(crate) fn ends_in_outcome(&self) -> bool {
        matches!(self, Self::Run(Run { json: true, .. }) | Self::Continue(Continue { json: true, .. }))
    }
}
