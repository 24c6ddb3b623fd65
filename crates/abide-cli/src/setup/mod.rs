//! What flags, variables and the configuration file come to. Working it out creates nothing.

pub(crate) mod agent;
mod channels;
mod config;
mod environments;
mod examine;
mod home;
mod imessage;
mod limits;
mod mcp;
mod period;
mod providers;
mod sandbox;
pub(crate) mod scripts;
mod secrets;
mod server;
mod service;
mod slack;
mod store;
mod variables;
mod web;
mod webhooks;

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

pub(crate) use abide::storage::StoreAddress;
use abide::{
    tools::{remote::Machines, schedules::Schedules, scripts::Scripts, web::Web},
    traces::Otlp,
};
use anyhow::Result;

use self::{config::Config, providers::Providers, variables::Variables};
pub(crate) use self::{
    examine::make_private,
    home::{Home, absolute},
    limits::Dollars,
    period::Period,
    server::OperatorToken,
    store::{Access, half_imported, wait_while_frozen},
};
use crate::args::{Places, Tuning};

pub(crate) struct Setup {
    pub(crate) home: Home,
    pub(crate) store: StoreAddress,
    pub(crate) scripts: Scripts,
    schedules: Schedules,
    web: Web,
    date: abide::Extension,
    config: Config,
    variables: Variables,
    providers: Providers,
    machines: OnceLock<Machines>,
    /// Whether the command runs the agent, and so needs its MCP servers.
    runs_agent: bool,
    /// The flags that a suggested command needs to reach the same store.
    flags: String,
}

impl Setup {
    pub(crate) fn load(places: &Places) -> Result<Self> {
        let home = Home::locate()?;
        let variables = Variables::load(&home.secrets())?;
        let config = match places.config.clone().or_else(|| variables.get("ABIDE_CONFIG").map(PathBuf::from)) {
            Some(path) => Config::load(absolute(&path)?)?,
            None => Config::load_if_present(home.join("config.toml"))?,
        };
        Self::assemble(places, home, variables, config)
    }

    /// Goes on without a configuration or secrets that are at fault, and gives the fault.
    pub(crate) fn load_what_loads(places: &Places) -> Result<(Self, Option<anyhow::Error>)> {
        Self::load(places).map(|setup| (setup, None)).or_else(|fault| {
            let home = Home::locate()?;
            let variables = Variables::load(&home.secrets()).unwrap_or_default();
            Ok((Self::assemble(places, home, variables, Config::default())?, Some(fault)))
        })
    }

    fn assemble(places: &Places, home: Home, variables: Variables, config: Config) -> Result<Self> {
        let store = match places.store.clone().or_else(|| variables.get("ABIDE_STORE")) {
            Some(address) => address.parse().map_err(crate::exit::misuse)?,
            None => StoreAddress::Sqlite(home.default_store()),
        };
        let store = store.or_password(variables.get("PGPASSWORD"));
        let store_flag = places.store.as_deref().map(|typed| store::without_password(&store, typed));
        let flags = [("config", places.config.as_deref().and_then(Path::to_str)), ("store", store_flag.as_deref())]
            .into_iter()
            .filter_map(|(flag, value)| Some(format!(" --{flag} {}", quote(value?))))
            .collect();
        let providers = Providers::new(&config, &variables, &home.secrets())?;
        let machines = OnceLock::new();
        let (scripts, schedules) = (scripts::scripts(&home), scripts::schedules(&config)?);
        let web = web::web(&config, &variables)?;
        let date = abide::tools::extensions::date(config.time_zone.as_ref().map(|zone| zone.get_ref().as_str()))?;
        let setup = Self {
            providers,
            machines,
            scripts,
            schedules,
            web,
            date,
            runs_agent: false,
            home,
            store,
            config,
            variables,
            flags,
        };
        setup.check_environments()?;
        setup.check_mcp()?;
        setup.server_hosts()?;
        setup.server_origins()?;
        Ok(setup)
    }

    pub(crate) fn running_agent(self, runs_agent: bool) -> Self {
        Self { runs_agent, ..self }
    }

    /// The settings that the configuration gives a new conversation.
    pub(crate) fn tuning(&self) -> Tuning {
        let Config { thinking, budget, .. } = &self.config;
        Tuning { model: None, thinking: *thinking, budget_tokens: budget.tokens, budget_dollars: budget.dollars }
    }

    /// Where traces go, for a command that may run the agent. A fault in variables that other programs share is no reason
    /// to refuse work.
    pub(crate) fn traces(&self) -> Option<Otlp> {
        let traces = Otlp::from_variables(|name| self.variables.get(name), |why| crate::terminal::warning(why));
        traces.inspect_err(|why| crate::terminal::warning(format_args!("No traces are sent: {why}"))).ok()?
    }

    pub(crate) fn retention(&self) -> Option<Period> {
        self.config.retention
    }

    /// Whether the configuration says what to do about a server that fails.
    pub(crate) fn provides_for_outages(&self) -> bool {
        self.config.retry_for.is_some() || !self.config.fallback_models.is_empty()
    }

    /// A command to suggest, ready to paste.
    pub(crate) fn command(&self, words: &[&str]) -> String {
        let words: Vec<_> = words.iter().map(|word| quote(word)).collect();
        format!("abide {}{}", words.join(" "), self.flags)
    }
}

/// Makes text one word to a shell.
fn quote(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "_-./:@+,".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
