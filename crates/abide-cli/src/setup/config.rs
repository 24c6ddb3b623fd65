//! The configuration file.

use std::{collections::BTreeMap, fmt::Display, fs::File, io::ErrorKind, path::PathBuf, time::Duration};

use abide::models::{ModelId, ProviderConfig, Thinking};
use anyhow::Result;
use serde::{Deserialize, Deserializer, de};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::limits::{Allowance, Approval, Budget};
use crate::{
    decode::{self, CURLY_QUOTES},
    exit::{misuse, nearest},
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Config {
    pub(super) model: Option<Spanned<ModelId>>,
    pub(super) fallback_models: Vec<Spanned<ModelId>>,
    pub(super) thinking: Option<Thinking>,
    pub(super) instructions: Option<String>,
    pub(super) time_zone: Option<Spanned<String>>,
    #[serde(deserialize_with = "duration")]
    pub(super) retry_for: Option<Duration>,
    pub(super) retention: Option<super::Period>,
    pub(super) cache_mb: Option<u16>,
    pub(super) providers: BTreeMap<String, ProviderConfig>,
    pub(super) budget: Budget,
    pub(super) allowance: Allowance,
    pub(super) approval: Approval,
    pub(super) sandbox: super::sandbox::Section,
    pub(super) server: super::server::Section,
    pub(super) web: super::web::Section,
    pub(super) mcp: BTreeMap<String, super::mcp::Section>,
    pub(super) webhooks: BTreeMap<String, super::webhooks::Section>,
    pub(super) environments: BTreeMap<String, super::environments::Section>,
    pub(super) imessage: Option<super::imessage::Section>,
    pub(super) slack: Option<super::slack::Section>,
    #[serde(skip)]
    pub(super) path: PathBuf,
    #[serde(skip)]
    text: String,
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer).ok();
    let duration = text.and_then(|text| text.parse::<jiff::SignedDuration>().ok()?.try_into().ok());
    duration.map(Some).ok_or_else(|| de::Error::custom(r#"write a duration such as "30s", "10m" or "2h""#))
}

impl Config {
    pub(super) fn load_if_present(path: PathBuf) -> Result<Self> {
        // A link that leads nowhere is an error, since the file may hold guards.
        match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self { path, ..Self::default() }),
            _ => Self::load(path),
        }
    }

    pub(super) fn load(path: PathBuf) -> Result<Self> {
        let text = File::open(&path).and_then(decode::read);
        let text =
            text.map_err(|error| misuse(format_args!("cannot read the configuration {}: {error}", path.display())))?;
        // The parser would keep them inside a string of several lines.
        let text = text.replace("\r\n", "\n");
        match toml::from_str(&text) {
            Ok(config) => Ok(Self { path, text, ..config }),
            Err(error) => Err(Self { path, text, ..Self::default() }.explain(&error)),
        }
    }

    /// Where a value stands, as `file:line`.
    pub(super) fn place<T>(&self, value: &Spanned<T>) -> String {
        self.place_at(value.span().start)
    }

    pub(super) fn error<T>(&self, value: &Spanned<T>, message: impl Display) -> anyhow::Error {
        misuse(format_args!("{}: {message}", self.place(value)))
    }

    /// An error at the line of a nested key, or of as much of its path as the file has.
    pub(super) fn error_at<'a>(&self, path: impl IntoIterator<Item = &'a str>, message: impl Display) -> anyhow::Error {
        let root = DeValue::Table(DeTable::parse_recoverable(&self.text).0.into_inner());
        let mut value = &root;
        let mut offset = 0;
        for key in path {
            let Some(inner) = value.get(key) else { break };
            value = inner.get_ref();
            offset = inner.span().start;
        }
        misuse(format_args!("{}: {message}", self.place_at(offset)))
    }

    fn before(&self, offset: usize) -> &str {
        &self.text[..self.text.floor_char_boundary(offset)]
    }

    fn place_at(&self, offset: usize) -> String {
        format!("{}:{}", self.path.display(), self.before(offset).matches('\n').count() + 1)
    }

    /// Unlike the parser's own rendering, this quotes neither the line nor a value, where someone may have pasted a key.
    fn explain(&self, error: &toml::de::Error) -> anyhow::Error {
        let span = error.span().unwrap_or_default();
        let message = error.message();
        let before = self.before(span.start);
        let start = before.rsplit('\n').next().unwrap_or_default();
        let unquoted = self.text[before.len()..].split(['\n', '"', '\'', '#']).next().unwrap_or_default();
        let mut names = message.split('`').skip(1).step_by(2);
        let why = if let Some(key) = names.next().filter(|_| message.starts_with(UNKNOWN_KEY)) {
            unknown_key(key, names)
        } else if message.starts_with("duplicate key") {
            format!("`{}` is given twice; keep one of the two", self.text.get(span.clone()).unwrap_or_default())
        } else if self.text.contains('\r') {
            "lines end in a lone carriage return; save the file with LF or CRLF".into()
        } else if unquoted.contains(CURLY_QUOTES) {
            "this line has curly quotes; use straight ones".into()
        } else if let Some(space) = unquoted.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
            format!("this line has an unusual space (U+{:04X}); type a plain one", u32::from(space))
        } else {
            let message =
                match message.strip_prefix("invalid type: string ").and_then(|it| it.rsplit_once("\", expected ")) {
                    Some((_, expected)) => &format!("this is a string; expected {expected}"),
                    None => message,
                };
            let is_key = |key: &&str| key.chars().all(|c| c.is_ascii_lowercase() || "_.".contains(c));
            match start.split_once('=').map(|(key, _)| key.trim()).filter(is_key) {
                Some(key) => format!("bad value for `{key}`: {message}"),
                None => message.into(),
            }
        };
        misuse(format_args!("{}: {why}", self.place_at(span.start)))
    }
}

/// How Serde's message about an unknown key starts.
const UNKNOWN_KEY: &str = "unknown field";

fn unknown_key<'a>(key: &str, valid: impl Iterator<Item = &'a str>) -> String {
    if ["api_key", "app_token", "bot_token", "bearer_token", "secret"].contains(&key) {
        return format!("keys do not belong in this file; name a variable that holds it in `{key}_env`");
    }
    if key.contains('_') && !key.contains(char::is_lowercase) {
        return format!("variables do not belong in this file; export {key}, or add it to secrets.env");
    }
    let advice =
        format!("unknown key `{key}`; the nearest valid key here is `{}`", nearest(key, valid).unwrap_or_default());
    // In TOML, a line that is added at the end of the file falls into its last section.
    let at_top = toml::from_str::<Config>(&toml::Table::from_iter([(key.to_owned(), false.into())]).to_string());
    match at_top.is_err_and(|error| error.message().starts_with(UNKNOWN_KEY)) {
        true => advice,
        false => format!("{advice}. For the general `{key}`, move it above the first section"),
    }
}
