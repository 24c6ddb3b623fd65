//! Keeps keys and tokens away from commands.

use std::{
    ffi::{OsStr, OsString},
    fmt, io,
    sync::Arc,
};

const KEY_SUFFIX: &[u8] = b"_API_KEY";
const TOKENS: [&str; 4] = ["ABIDE_TOKEN", "ANTHROPIC_AUTH_TOKEN", "SLACK_APP_TOKEN", "SLACK_BOT_TOKEN"];

/// The names of the variables that commands must not inherit.
#[derive(Clone, Debug, Default)]
pub(super) struct Secrets {
    configured: Vec<OsString>,
    rules: Vec<Rule>,
}

#[derive(Clone)]
struct Rule(Arc<dyn Fn(&OsStr) -> bool + Send + Sync>);

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rule")
    }
}

impl Secrets {
    pub(super) fn add_rule(&mut self, is_secret: impl Fn(&OsStr) -> bool + Send + Sync + 'static) {
        self.rules.push(Rule(Arc::new(is_secret)));
    }

    pub(super) fn extend(&mut self, names: impl Iterator<Item = OsString>) {
        self.configured.extend(names);
    }

    pub(super) fn contains(&self, name: &OsStr) -> bool {
        name.to_ascii_uppercase().as_encoded_bytes().ends_with(KEY_SUFFIX)
            || TOKENS.iter().any(|token| name == *token)
            || self.configured.iter().any(|configured| name == configured)
            || self.rules.iter().any(|rule| rule.0(name))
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
