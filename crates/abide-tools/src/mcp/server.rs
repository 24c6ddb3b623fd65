//! How to reach a server, and how far to trust its tools.

use std::{mem, sync::Arc, time::Duration};

use abide_harness::{Error, TreeId, environment::Secret};
use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use serde_json::Value;

use super::oauth::{Keeper, SECRET_NAME};
use crate::Program;

/// It leaves more than half of a tool's 64 characters to the tool.
const MAX_NAME_BYTES: usize = 24;

/// A shorter value is no secret, and masking it would mangle ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// One MCP server. Its tools are neither safe to replay nor harmless unless you say so here: a server's own hints are
/// only claims.
#[derive(Clone)]
#[must_use = "a server does nothing until it is given to `Mcp::start`"]
pub struct Server {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) offered: Tools,
    pub(super) replay_safe: Tools,
    pub(super) harmless: Tools,
    pub(super) timeout: Duration,
    pub(super) startup_wait: Duration,
    pub(super) gives_instructions: bool,
    pub(super) gives_resources: bool,
    pub(super) asks_questions: bool,
    pub(super) tree: Option<TreeId>,
    pub(super) keeper: Option<Arc<Keeper>>,
    /// Values, each with what takes its place.
    secrets: Vec<(String, String)>,
}

#[derive(Clone)]
pub(super) enum Address {
    Stdio(Program),
    Http(Url, HeaderMap),
}

/// Some of a server's tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tools {
    /// Whichever it has, now or later.
    All,
    /// Those with these names, as the server spells them.
    Named(Vec<String>),
}

impl Tools {
    /// None of them.
    pub const NONE: Self = Self::Named(Vec::new());

    /// Those with these names, as the server spells them.
    pub fn named(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self::Named(names.into_iter().map(Into::into).collect())
    }

    pub(super) fn contains(&self, tool: &str) -> bool {
        *self == Self::All || self.names().iter().any(|name| name == tool)
    }

    pub(super) fn names(&self) -> &[String] {
        match self {
            Self::All => &[],
            Self::Named(names) => names,
        }
    }
}

impl Server {
    /// A program that speaks on its standard input and output. The name becomes part of its tools' names.
    pub fn stdio(name: &str, program: Program) -> Result<Self, Error> {
        Self::new(name, Address::Stdio(program))
    }

    /// A server that speaks streamable HTTP.
    pub fn http(name: &str, url: &str) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Error::invalid("write a URL that starts with https:// or http://"))?;
        Self::new(name, Address::Http(url, HeaderMap::new()))
    }

    fn new(name: &str, address: Address) -> Result<Self, Error> {
        // With no `__` in it or `_` at its end, one server's tools can never be spelled as another's.
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        if name.len() > MAX_NAME_BYTES || !name.split('_').all(is_word) {
            return Err(Error::invalid(format!(
                "the server name {name:?} must be up to {MAX_NAME_BYTES} letters, digits or `-`, with single `_` \
                 between them"
            )));
        }
        Ok(Self {
            name: name.into(),
            address,
            offered: Tools::All,
            replay_safe: Tools::NONE,
            harmless: Tools::NONE,
            timeout: Duration::from_mins(10),
            startup_wait: Duration::from_secs(5),
            gives_instructions: true,
            gives_resources: true,
            asks_questions: true,
            tree: None,
            keeper: None,
            secrets: Vec::new(),
        })
    }

    /// Sends a header with each HTTP request.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, Error> {
        let Address::Http(_, headers) = &mut self.address else {
            return Err(Error::invalid("only a server with a URL can be sent headers"));
        };
        let bad = |what| Error::invalid(format!("the {what} of the header {name:?} has characters that HTTP forbids"));
        let mut value = HeaderValue::try_from(value).map_err(|_| bad("value"))?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name).map_err(|_| bad("name"))?, value);
        Ok(self)
    }

    /// Masks a secret that the server was given, wherever it repeats it: in results, errors and standard error.
    pub fn conceal(self, secret: &str) -> Self {
        self.conceal_behind("[secret]".into(), secret)
    }

    /// Like [`conceal`](Self::conceal), with a mask that names the secret's variable, and that `write` and `edit` refuse.
    pub fn conceal_variable(self, name: &str, secret: &str) -> Self {
        self.conceal_behind(Secret::new(name, secret).label(), secret)
    }

    fn conceal_behind(mut self, label: String, secret: &str) -> Self {
        self.secrets.extend((secret.len() >= MIN_SECRET_BYTES).then(|| (secret.to_owned(), label)));
        self
    }

    /// Offers the model only these tools.
    pub fn only(mut self, tools: Tools) -> Self {
        self.offered = tools;
        self
    }

    /// Declares tools [safe to replay](abide_harness::Tool::replay_safe).
    pub fn replay_safe(mut self, tools: Tools) -> Self {
        self.replay_safe = tools;
        self
    }

    /// Declares tools [harmless](abide_harness::Tool::harmless).
    pub fn harmless(mut self, tools: Tools) -> Self {
        self.harmless = tools;
        self
    }

    /// Sets how long a call may take. The default is 10 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets how long [`Mcp::start`](super::Mcp::start) waits for it. The default is 5 seconds.
    pub fn startup_wait(mut self, wait: Duration) -> Self {
        self.startup_wait = wait;
        self
    }

    /// Sets whether its instructions go into the prompt, where its tools are offered. By default they do.
    pub fn instructions(mut self, wanted: bool) -> Self {
        self.gives_instructions = wanted;
        self
    }

    /// Sets whether its resources, if it has any, can be read. By default they can, with one more tool of this server,
    /// which [`only`](Self::only) and [`harmless`](Self::harmless) know as `read_resource`.
    pub fn resources(mut self, wanted: bool) -> Self {
        self.gives_resources = wanted;
        self
    }

    /// Sets whether its tools may [ask a person](abide_harness::Call::ask). By default they may.
    pub fn questions(mut self, wanted: bool) -> Self {
        self.asks_questions = wanted;
        self
    }

    /// Offers it [only in one tree](abide_harness::Extension::only_in), until [`Mcp::close`](super::Mcp::close).
    /// Another tree may have a server of the same name. Its list of tools is not stored.
    pub fn only_in(mut self, tree: TreeId) -> Self {
        self.tree = Some(tree);
        self
    }

    pub(super) fn extension_name(&self) -> String {
        match self.tree {
            Some(tree) => format!("mcp.{}.{}", self.name, tree.root()),
            None => format!("mcp.{}", self.name),
        }
    }

    /// How the names of its tools start: `mcp__NAME__`.
    pub fn tool_prefix(&self) -> String {
        format!("mcp__{}__", self.name)
    }

    pub(super) fn sign_in_id(&self) -> Option<String> {
        self.keeper.as_ref()?.id()
    }

    pub(super) fn mask(&self, text: impl Into<String>) -> String {
        self.masker()(text.into())
    }

    /// Masks each string in it.
    pub(super) fn masked(&self, mut value: Value) -> Value {
        let mask = self.masker();
        let mut left = vec![&mut value];
        while let Some(value) = left.pop() {
            match value {
                Value::String(text) => *text = mask(mem::take(text)),
                Value::Array(items) => left.extend(items),
                Value::Object(fields) => left.extend(fields.values_mut()),
                _ => {}
            }
        }
        value
    }

    fn masker(&self) -> impl Fn(String) -> String {
        let tokens = self.keeper.iter().flat_map(|keeper| keeper.secrets()).filter(|it| it.len() >= MIN_SECRET_BYTES);
        let mut secrets = self.secrets.clone();
        secrets.extend(tokens.map(|token| (token.clone(), Secret::new(SECRET_NAME, &token).label())));
        move |text| secrets.iter().fold(text, |text, (secret, label)| text.replace(secret, label))
    }
}
