//! The environment's variables, and those that `secrets.env` adds. The latter never enter the environment.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::Result;

use crate::exit::misuse;

#[derive(Default)]
pub(super) struct Variables {
    secrets: BTreeMap<String, String>,
}

impl Variables {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let name = path.display();
        let unreadable = |error| misuse(format_args!("cannot read {name}: {error}"));
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            file => file.map_err(unreadable)?,
        };
        if file.metadata().map_err(unreadable)?.permissions().mode() & 0o077 != 0 {
            let word = super::quote(&name.to_string());
            return Err(misuse(format_args!("{name} is open to other users; run: chmod 600 {word}")));
        }
        let text = io::read_to_string(file).map_err(unreadable)?;

        let mut secrets = BTreeMap::new();
        // The parser's own errors quote the line, secret and all, and give no number.
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            for pair in dotenvy::from_read_iter(line.trim().as_bytes()) {
                let malformed = |_| misuse(format_args!("{name}:{number}: write this line as NAME='value'"));
                secrets.extend([pair.map_err(malformed)?]);
            }
        }
        Ok(Self { secrets })
    }

    /// A variable's value. A blank one counts as unset.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let inherited = env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        inherited.into_iter().chain(self.secrets.get(name).cloned()).find(|value| !value.trim().is_empty())
    }

    /// A variable's value in `secrets.env`.
    pub(super) fn saved(&self, name: &str) -> Option<&String> {
        self.secrets.get(name)
    }

    /// The names in `secrets.env`.
    pub(super) fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.secrets.keys().map(String::as_str)
    }
}
