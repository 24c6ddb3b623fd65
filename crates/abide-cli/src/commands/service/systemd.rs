//! A systemd user unit.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{Job, Supervisor, control, in_user_home};
use crate::setup::Setup;

const UNIT: &str = "abide.service";

pub(super) struct Systemd<'a>(pub(super) &'a Setup);

impl Systemd<'_> {
    fn systemctl(&self, arguments: &[&str]) -> Result<()> {
        let done = control(self.0, "systemctl", &[&["--user"], arguments].concat());
        done.context("run this in a login session of your own, without sudo")
    }
}

/// One word of a setting. Quotes do not stop `%` from starting a specifier.
fn quote(word: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '%' => "%%".into(),
        c if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        c => c.into(),
    };
    format!("\"{}\"", word.chars().map(escape).collect::<String>())
}

fn command_line(job: &Job) -> String {
    // systemd refuses these in a program's path, however they are escaped, but takes them in an argument.
    let is_refused = job.program.contains(|c: char| c.is_ascii_control() || "\"'\\$*?[".contains(c));
    let shell: &[&str] = if is_refused { &["/bin/sh", "-c", r#"exec "$0" "$@""#] } else { &[] };
    let words = shell.iter().copied().chain([&*job.program]).chain(job.arguments.iter().map(String::as_str));
    words.map(|word| quote(&word.replace('$', "$$"))).collect::<Vec<_>>().join(" ")
}

impl Supervisor for Systemd<'_> {
    fn file(&self) -> Result<PathBuf> {
        let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Ok(named.map_or_else(|| in_user_home(".config"), Ok)?.join("systemd/user").join(UNIT))
    }

    fn describe(&self, job: &Job) -> Result<Vec<u8>> {
        let assign = |(name, value): &(&str, String)| format!("Environment={}\n", quote(&format!("{name}={value}")));
        let unit = format!(
            "[Unit]\n\
             Description=Abide\n\n\
             [Service]\n\
             ExecStart={}\n\
             {}\
             StandardOutput=null\n\
             StandardError=journal\n\
             Restart=always\n\
             RestartSec=5\n\
             # Abide ends the commands that it runs itself, once it has stored where they stood.\n\
             KillMode=mixed\n\n\
             [Install]\n\
             WantedBy=default.target\n",
            command_line(job),
            job.variables.iter().map(assign).collect::<String>(),
        );
        Ok(unit.into())
    }

    fn start(&self, _file: &Path) -> Result<()> {
        self.systemctl(&["daemon-reload"])?;
        self.systemctl(&["enable", UNIT])?;
        self.systemctl(&["restart", UNIT])
    }

    fn stop(&self) -> Result<()> {
        self.systemctl(&["disable", "--now", UNIT])
    }

    fn advice(&self, _job: &Job) -> String {
        format!(
            "To read its log: journalctl --user -u {UNIT}\nTo keep it running after you log out: loginctl enable-linger"
        )
    }
}
