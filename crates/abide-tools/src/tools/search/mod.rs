//! The `grep` and `find` tools.

mod files;
mod lines;
mod pattern;
mod report;
mod rules;
mod walk;

use std::io::{self, ErrorKind};

use abide_harness::{
    ToolOutput,
    environment::{Environment, Found, Search},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

pub(crate) use self::files::search_disk;
use super::failure;

/// What the model is told about `grep`.
pub const GREP_DESCRIPTION: &str = "Search the contents of files. Skips what .gitignore excludes.";

/// What the model is told about `find`.
pub const FIND_DESCRIPTION: &str = "Find files by name. Skips what .gitignore excludes.";

/// The arguments of `grep`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct GrepArgs {
    /// Regular expression.
    pub pattern: String,
    /// Directory or file.
    pub path: Option<String>,
    /// File names, such as *.rs.
    pub glob: Option<String>,
    /// Match any case.
    pub ignore_case: Option<bool>,
    /// Lines around each match.
    pub context: Option<u64>,
    /// Default 100.
    pub limit: Option<u64>,
    /// Search excluded files too.
    pub include_ignored: Option<bool>,
}

/// The arguments of `find`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(description = "")]
pub struct FindArgs {
    /// Glob, such as *.rs or src/**/test_*.
    pub pattern: String,
    /// Directory.
    pub path: Option<String>,
    /// Default 500.
    pub limit: Option<u64>,
    /// Search excluded files too.
    pub include_ignored: Option<bool>,
}

/// Who reads what is found.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Model,
    /// It gets a value, and an error if that is not all there is, unless it gave a limit.
    Program,
}

/// Finds the lines that match a regular expression.
pub async fn grep(env: &dyn Environment, args: GrepArgs) -> anyhow::Result<ToolOutput> {
    grep_for(env, args, Reader::Model).await
}

/// Finds the paths that match a glob.
pub async fn find(env: &dyn Environment, args: FindArgs) -> anyhow::Result<ToolOutput> {
    find_for(env, args, Reader::Model).await
}

pub(crate) async fn grep_for(env: &dyn Environment, args: GrepArgs, reader: Reader) -> anyhow::Result<ToolOutput> {
    let flags = if args.ignore_case == Some(true) { "(?i)" } else { "" };
    let search = Search {
        glob: args.glob,
        pattern: Some(format!("{flags}{}", args.pattern)),
        context: args.context.unwrap_or(0).min(20) as usize,
        limit: 100,
        ..search(args.path, args.include_ignored)
    };
    answer(env, search, args.limit, reader).await
}

pub(crate) async fn find_for(env: &dyn Environment, args: FindArgs, reader: Reader) -> anyhow::Result<ToolOutput> {
    let search = Search { glob: Some(args.pattern), limit: 500, ..search(args.path, args.include_ignored) };
    answer(env, search, args.limit, reader).await
}

fn search(path: Option<String>, include_ignored: Option<bool>) -> Search {
    // Small models fill what is optional with nothing or zero.
    let root = path.filter(|path| !path.is_empty()).unwrap_or_else(|| ".".into()).into();
    Search { root, include_ignored: include_ignored == Some(true), ..Search::default() }
}

/// `search` has the limit that a model gets by default.
async fn answer(
    env: &dyn Environment,
    mut search: Search,
    limit: Option<u64>,
    reader: Reader,
) -> anyhow::Result<ToolOutput> {
    let limit = limit.filter(|&limit| limit > 0).map(|limit| usize::try_from(limit).unwrap_or(usize::MAX));
    search.limit =
        limit.unwrap_or(if reader == Reader::Model { search.limit } else { usize::MAX }).min(report::MAX_LINES);
    let Found { text, notes, matches, is_cut } = match run(env, &search).await {
        Ok(found) => found,
        Err(error) => return failure::explain(env, "search", &search.root.to_string_lossy(), error).await,
    };
    let text = if text.is_empty() { "No matches.".into() } else { text };
    let output = notes.into_iter().fold(ToolOutput::text(text), ToolOutput::diagnostic);
    Ok(match matches {
        _ if reader == Reader::Model => output,
        None => ToolOutput::error("The environment cannot give a program its matches. Update abide there."),
        Some(matches) => {
            let is_short = is_cut && limit.is_none_or(|limit| matches.len() < limit);
            let paths = || Vec::from_iter(matches.iter().map(|found| &found.path));
            let output = output.value(if search.pattern.is_some() { json!(matches) } else { json!(paths()) });
            if !is_short {
                return Ok(output);
            }
            let mut output = output.failed();
            output.text = Some("The search stopped before its end.".into());
            output
        }
    })
}

/// Lets the environment search if it can, and otherwise walks its files from here.
pub(crate) async fn run(env: &dyn Environment, search: &Search) -> io::Result<Found> {
    if let Some(found) = env.search(search).await? {
        return Ok(found);
    }
    let cwd = env.resolve(env.cwd()).await?;
    let root = env.resolve(&search.root).await?;
    walk::walk(&files::Through(env), &cwd, &root, search, env.secrets()).await
}

fn invalid(what: &str, error: impl std::fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, format!("the {what} is not valid: {error}"))
}
