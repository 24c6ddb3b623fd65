//! The two programs of macOS that the channel runs.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::Command;

#[derive(Clone)]
pub(super) struct Programs {
    pub(super) osascript: PathBuf,
    pub(super) sips: PathBuf,
    pub(super) hidden: Vec<OsString>,
}

impl Default for Programs {
    fn default() -> Self {
        Self { osascript: "/usr/bin/osascript".into(), sips: "/usr/bin/sips".into(), hidden: Vec::new() }
    }
}

impl Programs {
    /// A command that inherits no secrets, and is killed if it is given up on.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let looks_secret = ["_KEY", "_TOKEN"].iter().any(|end| name.as_encoded_bytes().ends_with(end.as_bytes()));
            if looks_secret || self.hidden.contains(&name) {
                command.env_remove(name);
            }
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }
}
