//! The command line.

use std::{num::NonZeroU64, path::PathBuf};

use abide::models::{ModelId, Thinking};
use clap::{
    Parser, Subcommand, ValueHint,
    builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser},
};

use crate::{
    acp,
    commands::{
        answer, approve, chat, completions, r#continue, copy, demo, dismiss, doctor, env, erase, extension, files,
        filing, fork, ls, mcp, prune, restored, run, search, serve, service, token, usage,
    },
    help,
    setup::Dollars,
};

/// A durable agent. Kill it at any moment, and the same command finishes the work.
#[derive(Parser)]
#[command(name = "abide", version, max_term_width = 100)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) places: Places,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub(crate) struct Places {
    /// The configuration file [env: ABIDE_CONFIG] [default: config.toml in the home]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(crate) config: Option<PathBuf>,
    /// A SQLite path, a postgres:// URL, jsonl:DIR or memory: [env: ABIDE_STORE] [default: store.db in the home]
    #[arg(long, global = true, value_hint = ValueHint::FilePath, value_parser = NonEmptyStringValueParser::new())]
    pub(crate) store: Option<String>,
}

/// In the order of the help, whose headings are in [`help`].
#[derive(Subcommand)]
pub(crate) enum Command {
    /// Answer one prompt. After an interruption, repeat it to resume
    #[command(after_help = help::examples(help::RUN))]
    Run(run::Run),
    /// Chat in the terminal, on the store or on a server
    Chat(chat::Chat),
    /// Serve the web inspector, the HTTP API, channels and schedules
    Serve(serve::Serve),
    /// Be the agent of an editor, over the Agent Client Protocol
    Acp(acp::Acp),
    /// See a holiday planner survive a kill. It needs no key
    Demo(demo::Demo),
    /// Finish all work that a kill or a crash interrupted
    Resume,
    /// Continue a run that failed, was aborted, or spent its budget
    Continue(r#continue::Continue),
    /// Approve or deny a tool call that waits
    Approve(approve::Approve),
    /// Answer a question that a tool has asked
    Answer(answer::Answer),
    /// Say that you have seen to an unknown effect or a failed run
    Dismiss(dismiss::Dismiss),
    /// List conversations, the newest first
    Ls(ls::Ls),
    /// Print a conversation's transcript
    Show {
        /// The conversation's name or id
        name: String,
        /// Print one entry a line, in full
        #[arg(long)]
        json: bool,
        /// Print it as a Markdown document
        #[arg(long, conflicts_with = "json")]
        markdown: bool,
    },
    /// Give a conversation another name
    Rename(filing::Rename),
    /// Put a conversation out of the list, until its next input
    Archive(filing::Archive),
    /// Show what was spent, by day, model, person or conversation
    Usage(usage::Report),
    /// Find entries in all conversations
    Search(search::Search),
    /// Start a new conversation from an entry of another
    Fork(fork::Fork),
    /// Show what write and edit changed in files, in the last run or since an entry
    Diff(files::Changes),
    /// Take those changes back. It is safe to repeat
    Undo(files::Changes),
    /// Erase a conversation or one of its entries, for good
    Erase(erase::Erase),
    /// Check the setup, or say why a conversation is not moving
    Doctor(doctor::Doctor),
    /// List the models that can be used with the keys at hand
    Models {
        /// Print one object a line
        #[arg(long)]
        json: bool,
    },
    /// Give the agent new tools, written in JavaScript
    #[command(subcommand)]
    Extension(extension::Action),
    /// Sign in to an MCP server, or out
    #[command(subcommand)]
    Mcp(mcp::Action),
    /// Let other people and programs use the server
    #[command(subcommand)]
    Token(token::Action),
    /// Have launchd or systemd keep `abide serve` running
    Service(service::Service),
    /// Let a harness on another machine use this one
    #[command(subcommand)]
    Env(env::Action),
    /// Print the script that completes this command in a shell
    #[command(after_help = help::examples(help::COMPLETIONS))]
    Completions(completions::Completions),
    /// Copy the store into one SQLite file, while it is in use
    Backup(copy::Backup),
    /// Write the store as JSON Lines
    Export(copy::Export),
    /// Fill an empty store from an export
    Import(copy::Import),
    /// Stop or release the unfinished work in a backup or an import
    Restored(restored::Restored),
    /// Remove conversations and records that are old and unused
    Prune(prune::Prune),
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
    #[arg(long, value_name = "N", value_parser = count)]
    pub(crate) budget_tokens: Option<NonZeroU64>,
    /// The most US dollars that it may spend
    #[arg(long, value_name = "AMOUNT")]
    pub(crate) budget_dollars: Option<Dollars>,
}

fn count(text: &str) -> Result<NonZeroU64, &'static str> {
    text.parse().map_err(|_| "write a whole number above 0, such as 200000")
}

fn thinking() -> impl TypedValueParser<Value = Thinking> {
    PossibleValuesParser::new(Thinking::ALL.map(Thinking::name)).try_map(|level| serde_json::from_value(level.into()))
}

/// Where and with what the agent works. The conversation keeps these too.
#[derive(clap::Args)]
pub(crate) struct Workplace {
    /// Where tools work [default: here, for new conversations]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub(crate) cwd: Option<PathBuf>,
    /// The machine that tools work on: one of the configuration's [environments], or `local`
    #[arg(long = "env", value_name = "NAME")]
    pub(crate) environment: Option<String>,
    /// Confine commands and file tools to that directory, from now on
    #[arg(long)]
    pub(crate) sandbox: bool,
    /// The tools to offer, or "" for none [default: all]
    #[arg(long, value_name = "A,B")]
    pub(crate) tools: Option<String>,
}

impl Command {
    pub(crate) fn runs_agent(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Resume | Self::Continue(_) | Self::Serve(_) | Self::Chat(_) | Self::Acp(_))
    }

    /// Whether standard output must end in a line of JSON with the outcome, whatever happens.
    pub(crate) fn ends_in_outcome(&self) -> bool {
        matches!(self, Self::Run(run::Run { json: true, .. }) | Self::Continue(r#continue::Continue { json: true, .. }))
    }
}
