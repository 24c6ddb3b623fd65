use std::{collections::BTreeMap, path::PathBuf, process::Command};

use anyhow::{Context, Result, bail, ensure};

const USAGE: &str = "usage: abide-bench WORKLOAD STORE_DIR [key=value ...]\nworkloads: runs long code shell sleepers \
                     streams watchers http nodes search floor round hooks document grep forks store erase";
const KEYS: [&str; 17] = [
    "at_once",
    "backend",
    "bytes",
    "calls",
    "cap",
    "conversations",
    "entries",
    "forks",
    "index",
    "nodes",
    "pieces",
    "runs",
    "tasks",
    "tokens",
    "tools",
    "watchers",
    "window",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Workload {
    Runs,
    Long,
    Code,
    Shell,
    Sleepers,
    Streams,
    Watchers,
    Http,
    Nodes,
    Search,
    Floor,
    Round,
    Hooks,
    Document,
    Grep,
    Forks,
    Store,
    Erase,
    /// The second process of `long` and `sleepers`.
    Reopen,
    /// The second process of `http`.
    Server,
    /// The further processes of `nodes`.
    Node,
    /// The second process of `watchers`.
    Audience,
}

/// A command line: `WORKLOAD STORE_DIR [key=value ...]`.
#[derive(Clone, Debug)]
pub struct Args {
    pub(crate) workload: Workload,
    pub(crate) dir: PathBuf,
    options: BTreeMap<String, String>,
}

impl Args {
    /// Parses the words after the program's name.
    pub fn parse(words: impl IntoIterator<Item = String>) -> Result<Self> {
        let mut words = words.into_iter();
        let workload = match words.next().as_deref() {
            Some("runs") => Workload::Runs,
            Some("long") => Workload::Long,
            Some("code") => Workload::Code,
            Some("shell") => Workload::Shell,
            Some("sleepers") => Workload::Sleepers,
            Some("streams") => Workload::Streams,
            Some("watchers") => Workload::Watchers,
            Some("audience") => Workload::Audience,
            Some("http") => Workload::Http,
            Some("nodes") => Workload::Nodes,
            Some("node") => Workload::Node,
            Some("search") => Workload::Search,
            Some("floor") => Workload::Floor,
            Some("round") => Workload::Round,
            Some("hooks") => Workload::Hooks,
            Some("document") => Workload::Document,
            Some("grep") => Workload::Grep,
            Some("forks") => Workload::Forks,
            Some("store") => Workload::Store,
            Some("erase") => Workload::Erase,
            Some("reopen") => Workload::Reopen,
            Some("server") => Workload::Server,
            _ => bail!(USAGE),
        };
        let dir = words.next().context(USAGE)?.into();
        let option = |word: String| {
            let (key, value) = word.split_once('=').context(USAGE)?;
            ensure!(KEYS.contains(&key), "there is no option {key:?}; there are {}", KEYS.join(", "));
            Ok((key.into(), value.into()))
        };
        Ok(Self { workload, dir, options: words.map(option).collect::<Result<_>>()? })
    }

    /// An option's value.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    pub(crate) fn number(&self, key: &str) -> Result<Option<usize>> {
        let parse = |text: &str| text.parse().ok().filter(|number| *number > 0);
        self.text(key).map(|text| parse(text).with_context(|| format!("{key} must be a positive number"))).transpose()
    }

    pub(crate) fn count(&self, key: &str, default: usize) -> Result<usize> {
        Ok(self.number(key)?.unwrap_or(default))
    }

    /// This program again, with the same folder and options.
    pub(crate) fn again(&self, workload: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(workload).arg(&self.dir).args(self.options.iter().map(|(key, value)| format!("{key}={value}")));
        Ok(command)
    }
}
