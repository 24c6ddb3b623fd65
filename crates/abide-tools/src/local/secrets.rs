//! Keeps keys and tokens away from commands, and says which to mask in what tools give.

use std::{
    env,
    ffi::{OsStr, OsString},
    fmt, io,
    sync::Arc,
};

use abide_agent::environment::Secret;

use super::guess;

const KEY_SUFFIX: &[u8] = b"_API_KEY";
const TOKENS: [&str; 4] = ["ABIDE_TOKEN", "ANTHROPIC_AUTH_TOKEN", "SLACK_APP_TOKEN", "SLACK_BOT_TOKEN"];

/// The names of the variables that commands must not inherit, and the secrets that are in no variable.
#[derive(Clone, Default)]
pub(super) struct Secrets {
    configured: Vec<OsString>,
    rules: Vec<Rule>,
    sources: Vec<Source>,
}

type Rule = Arc<dyn Fn(&OsStr) -> bool + Send + Sync>;

/// Gives names and values.
type Source = Arc<dyn Fn() -> Vec<(String, String)> + Send + Sync>;

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").field("configured", &self.configured).finish_non_exhaustive()
    }
}

impl Secrets {
    pub(super) fn add_rule(&mut self, is_secret: impl Fn(&OsStr) -> bool + Send + Sync + 'static) {
        self.rules.push(Arc::new(is_secret));
    }

    pub(super) fn add_source(&mut self, source: impl Fn() -> Vec<(String, String)> + Send + Sync + 'static) {
        self.sources.push(Arc::new(source));
    }

    pub(super) fn extend(&mut self, names: impl Iterator<Item = OsString>) {
        self.configured.extend(names);
    }

    pub(super) fn contains(&self, name: &OsStr) -> bool {
        name.to_ascii_uppercase().as_encoded_bytes().ends_with(KEY_SUFFIX)
            || TOKENS.iter().any(|token| name == *token)
            || self.configured.iter().any(|configured| name == configured)
            || self.rules.iter().any(|rule| rule(name))
    }

    /// What is to be masked now.
    pub(super) fn values(&self) -> Vec<Secret> {
        let mut secrets = Vec::new();
        for (name, value) in self.sources.iter().flat_map(|source| source()) {
            secrets.extend(guess::of_secret(&name, &value));
        }
        for (name, value) in env::vars_os() {
            let (is_hidden, name, value) = (self.contains(&name), name.to_string_lossy(), value.to_string_lossy());
            match is_hidden {
                true => secrets.extend(guess::of_secret(&name, &value)),
                false => secrets.extend(guess::of_variable(&name, &value)),
            }
        }
        secrets
    }
}

/// Closes this process's memory and variables to other processes of its user, so that a command cannot read hidden
/// keys from `/proc`. Call it once, at start.
///
/// This also turns off core dumps, and stops unprivileged debuggers from attaching. It is no barrier to root, and does
/// nothing outside Linux.
pub fn conceal_process() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}
