//! The server's section of the configuration, its operator's token, and what its conversations start with.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Write},
    num::NonZeroU8,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::PathBuf,
};

use abide::{
    Harness, Settings,
    server::{Limits, Server, ServerBuilder, generate_secret},
};
use anyhow::{Context, Result};
use reqwest::Url;
use serde::Deserialize;
use toml::Spanned;

use super::Setup;
use crate::{args::Tuning, decode, demo, exit::misuse};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "the section [server]")]
pub(super) struct Section {
    hosts: Vec<Spanned<String>>,
    origins: Vec<Spanned<String>>,
    max_body_mb: Option<NonZeroU8>,
    max_inbox: Option<usize>,
    max_watchers: Option<usize>,
}

/// The secret of the server's operator.
pub(crate) enum OperatorToken {
    /// From `ABIDE_TOKEN`. Whoever set it knows it, so it is never printed.
    Given(String),
    /// From the file in the home.
    Generated(String),
}

impl OperatorToken {
    pub(crate) fn secret(&self) -> &str {
        let (Self::Given(secret) | Self::Generated(secret)) = self;
        secret
    }
}

impl Setup {
    /// The operator's token, if there is one yet.
    pub(crate) fn operator_token(&self) -> Result<Option<OperatorToken>> {
        if let Some(secret) = self.variables.get("ABIDE_TOKEN") {
            return Ok(Some(OperatorToken::Given(secret.trim().into())));
        }
        let path = self.home.join("token");
        let text = match File::open(&path).and_then(decode::read) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.map_err(|error| misuse(format_args!("cannot read {}: {error}", path.display())))?,
        };
        if fs::metadata(&path)?.permissions().mode() & 0o077 != 0 {
            return Err(misuse(format_args!(
                "{} is open to other users; delete it to get a new token",
                path.display()
            )));
        }
        let secret = text.trim();
        Ok((!secret.is_empty()).then(|| OperatorToken::Generated(secret.into())))
    }

    /// The operator's token, which is generated into the home on first use.
    pub(crate) fn ensure_operator_token(&self) -> Result<OperatorToken> {
        if let Some(token) = self.operator_token()? {
            return Ok(token);
        }
        self.home.create()?;
        let path = self.home.join("token");
        let secret = generate_secret()?;
        let write = || -> io::Result<()> {
            let mut file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path)?;
            // Two servers that start together must agree on one.
            file.lock()?;
            if decode::read(&file)?.trim().is_empty() {
                file.write_all(format!("{secret}\n").as_bytes())?;
            }
            abide::storage::backend::flush_file(&file)
        };
        write().with_context(|| format!("cannot write {}; set ABIDE_TOKEN instead", path.display()))?;
        self.operator_token()?.with_context(|| format!("{} was emptied; try again", path.display()))
    }

    pub(crate) fn server_limits(&self) -> Limits {
        let section = &self.config.server;
        let mut limits = Limits::default();
        limits.body_bytes = section.max_body_mb.map_or(limits.body_bytes, |size| usize::from(size.get()) << 20);
        limits.inbox = section.max_inbox.unwrap_or(limits.inbox);
        limits.watchers = section.max_watchers.unwrap_or(limits.watchers);
        limits
    }

    pub(crate) fn server_hosts(&self) -> Result<Vec<String>> {
        let check = |host: &Spanned<String>| {
            let name = host.get_ref();
            let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_:[]".contains(letter));
            let remedy = "write a host as `abide.example.com` or `abide.example.com:8443`";
            if is_plain && !name.is_empty() { Ok(name.clone()) } else { Err(self.config.error(host, remedy)) }
        };
        self.config.server.hosts.iter().map(check).collect()
    }

    /// Each as a browser sends it.
    pub(super) fn server_origins(&self) -> Result<Vec<String>> {
        let check = |origin: &Spanned<String>| {
            let is_site =
                |url: &Url| url.origin().is_tuple() && url.path() == "/" && !url.as_str().contains(['*', '@']);
            let site = Url::parse(origin.get_ref()).ok().filter(is_site);
            let remedy = "write an origin as `https://app.example.com` or `http://localhost:3000`, without `*`";
            site.map(|url| url.origin().ascii_serialization()).ok_or_else(|| self.config.error(origin, remedy))
        };
        self.config.server.origins.iter().map(check).collect()
    }

    /// A server whose new conversations are set up as `abide run` would set them up.
    pub(crate) fn server(&self, harness: &Harness, cwd: PathBuf) -> ServerBuilder {
        let tuning = Tuning { model: harness.default_model().cloned(), ..self.tuning() };
        let defaults = Settings { cwd: Some(cwd), ..tuning.settings() };
        Server::builder(harness.clone())
            .origins(self.server_origins().unwrap_or_default())
            .scripts(self.scripts.clone())
            .defaults(|settings| *settings = defaults)
            .demo(|harness| async move { Ok(demo::start(&harness, demo::scripted_model()).await?.id()) })
            .models(self.named_models().filter(|model| self.check_model(model).is_ok()))
    }
}
