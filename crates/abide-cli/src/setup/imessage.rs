//! The section `[imessage]`.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use abide::channels::imessage::Imessage;
use anyhow::Result;

use super::{Setup, absolute, channels::channel_section};

const FOLDER: &str = "~/Library/Messages";

/// A number with fewer digits may be a short code, which has no country.
const SHORTEST_NUMBER: usize = 7;

channel_section! {
    pub(super) struct Section {
        database: Option<PathBuf>,
        osascript: Option<PathBuf>,
        sips: Option<PathBuf>,
        name: Option<String>,
        self_chat: Option<String>,
        #[serde(deserialize_with = "super::config::duration")]
        burst_window: Option<Duration>,
    }
}

impl Setup {
    pub(super) fn imessage(&self) -> Result<Option<Imessage>> {
        let Some(section) = &self.config.imessage else { return Ok(None) };
        let rules = section.rules(self, "imessage")?;
        let check = |table: &[&str], address: &str| {
            let table = ["imessage"].iter().chain(table).copied();
            fault(address).map_or(Ok(()), |why| Err(self.config.error_at(table, format_args!("{address:?} {why}"))))
        };
        section.allow.iter().try_for_each(|entry| check(&["allow"], entry))?;
        section.self_chat.iter().try_for_each(|address| check(&["self_chat"], address))?;
        section.operators.iter().flatten().try_for_each(|operator| check(&["operators"], operator))?;
        for (id, chat) in &rules.chats {
            check(&["chats", id], id)?;
            chat.options.operators.iter().flatten().try_for_each(|it| check(&["chats", id, "operators"], it))?;
        }

        let mut channel =
            Imessage::new(self.chat_db()?, self.home.join("imessage"), rules).hide_variables(self.secret_variables());
        // As in a shell, a bare name is looked up in PATH.
        let program = |path: &Path| if path.iter().count() == 1 { Ok(path.into()) } else { self.beside_config(path) };
        if let Some(path) = &section.osascript {
            channel = channel.osascript(program(path)?);
        }
        if let Some(path) = &section.sips {
            channel = channel.sips(program(path)?);
        }
        if let Some(name) = &section.name {
            channel = channel.agent_name(name);
        }
        if let Some(address) = &section.self_chat {
            channel = channel.self_chat(address);
        }
        if let Some(window) = section.burst_window {
            channel = channel.burst_window(window);
        }
        Ok(Some(channel))
    }

    fn chat_db(&self) -> Result<PathBuf> {
        let named = self.config.imessage.as_ref().and_then(|section| section.database.clone());
        self.beside_config(&named.unwrap_or_else(|| Path::new(FOLDER).join("chat.db")))
    }

    /// Where every chat's messages are. This process may read them, so one chat's tools must be kept away.
    pub(super) fn messages_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(absolute(Path::new(FOLDER)));
        if let Ok(database) = self.chat_db() {
            let mut log = database.clone().into_os_string();
            log.push("-wal");
            paths.extend([log.into(), database.with_file_name("Attachments"), database]);
        }
        paths
    }
}

/// Why an entry could never match.
fn fault(entry: &str) -> Option<&'static str> {
    let is_number = entry.chars().all(|c| c.is_ascii_digit() || " ()-.".contains(c));
    if entry.trim().is_empty() || entry.contains('*') {
        Some("is no address; write a phone number, an email address, or a chat's identifier")
    } else if is_number && entry.matches(char::is_numeric).count() >= SHORTEST_NUMBER {
        Some("lacks its country code; write it as +15555550101")
    } else {
        None
    }
}
