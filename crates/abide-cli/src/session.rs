//! An open store with the agent on it.

use std::{sync::Arc, time::Duration};

use abide::{
    Conversation, ConversationId, Error, Harness, Settings,
    app::{Application, User, label},
    channels::{Channels, Running},
    record::TreeId,
    storage::{
        Holder,
        backend::{Load, Refresh, TreeRow},
    },
    tools::mcp::Mcp,
    traces::Otlp,
};
use anyhow::Result;

use crate::{
    args::Tuning,
    exit::{misuse, nearest},
    setup::{Access, Setup, StoreAddress, scripts::Watching},
    terminal,
    work::{Changes, Locks, Subagents},
};

/// How many records are read at once.
pub(crate) const PAGE: usize = 200;

/// How long a command that has finished waits for its webhooks to be sent. A server sends those that are left.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Session {
    pub(crate) setup: Arc<Setup>,
    pub(crate) harness: Harness,
    /// Whoever runs the command.
    pub(crate) operator: User,
    pub(crate) subagents: Subagents,
    pub(crate) locks: Locks,
    mcp: Arc<Mcp>,
    traces: Option<Otlp>,
    webhooks: Arc<Vec<Running>>,
    _scripts: Option<Arc<Watching>>,
}

impl Session {
    /// Opens the store for writing, creating it if need be.
    pub(crate) async fn create(setup: Setup) -> Result<Self> {
        Self::start(setup, Access::Write).await
    }

    /// Opens a store that exists. Gives nothing for the default store before its first use.
    pub(crate) async fn open_if_used(setup: Setup, access: Access) -> Result<Option<Self>> {
        match setup.store.missing() {
            None => Self::start(setup, access).await.map(Some),
            Some(_) if setup.store == StoreAddress::Sqlite(setup.home.default_store()) => Ok(None),
            Some(path) => Err(misuse(format_args!("there is no store at {}; check the path", path.display()))),
        }
    }

    /// Opens a store that exists.
    pub(crate) async fn open(setup: Setup, access: Access) -> Result<Self> {
        let session = Self::open_if_used(setup, access).await?;
        session.ok_or_else(|| misuse("there are no conversations yet; start one with `abide run` or `abide chat`"))
    }

    async fn start(setup: Setup, access: Access) -> Result<Self> {
        if access != Access::Read {
            setup.home.create()?;
        }
        let subagents = Subagents::new();
        let mut builder = setup.equip(access.open(&setup.store).await?).install(subagents.extension());
        let traces = if access == Access::Read { None } else { setup.traces() };
        if let Some(traces) = &traces {
            builder = builder.tracer(traces.clone());
        }
        let harness = builder.open().await?;
        let webhooks = Arc::new(setup.start_webhooks(&harness)?);
        if access != Access::Decide {
            crate::commands::restored::announce(&setup, &harness, access).await?;
        }
        let _scripts = if access != Access::Read { Some(Arc::new(setup.watch_scripts(&harness).await?)) } else { None };
        // Only now is it known which variables are the secrets of scripts.
        let mcp = Arc::new(setup.start_mcp(&harness).await?);
        let operator = Application::builder(&harness).chats(Channels::new(&harness)).build().operator();
        let locks = Locks::new(&setup.home);
        Ok(Self { locks, setup: Arc::new(setup), harness, operator, subagents, mcp, traces, webhooks, _scripts })
    }

    /// Closes the store after a command. The command's own error comes first.
    pub(crate) async fn close_after<T>(&self, result: Result<T>) -> Result<T> {
        // Writes have been failing for seconds, and closing would only wait for them again.
        if let Some(Error::OutcomeUnknown(_)) = result.as_ref().err().and_then(anyhow::Error::downcast_ref) {
            return result;
        }
        if !self.webhooks.is_empty() && !self.harness.is_closing() {
            _ = tokio::time::timeout(WEBHOOK_PATIENCE, self.harness.quiet()).await;
        }
        // Someone else's queued run starts in whichever process ended the last. Leaving must not interrupt its calls.
        let closed = match result {
            Ok(_) => self.harness.close_within(Duration::MAX).await,
            Err(_) => self.harness.close().await,
        };
        self.mcp.close().await;
        if let Some(traces) = &self.traces {
            traces.flush().await;
        }
        result.and_then(|value| Ok(closed.map(|()| value)?))
    }

    pub(crate) async fn find(&self, name: &str) -> Result<Conversation> {
        self.operator.require(name).await.map_err(|error| match error {
            Error::NotFound(_) => misuse(format_args!("{error}; `{}` lists them", self.setup.command(&["ls"]))),
            error => error.into(),
        })
    }

    /// Changes a conversation's model, thinking level or budget, unless it could then not use its model.
    pub(crate) async fn tune(&self, conversation: &Conversation, tuning: &Tuning) -> Result<()> {
        let patch = tuning.patch()?;
        self.check(&patch.applied_to(&*conversation.settings().await?)?)?;
        Ok(self.operator.change_settings(conversation, patch).await?)
    }

    /// Whether another live process runs this tree, or waits to.
    pub(crate) async fn is_attended(&self, tree: TreeId) -> Result<bool> {
        Ok(self.locks.is_attended(tree)? || self.row(tree).await?.is_some_and(|row| row.holder == Holder::Other))
    }

    pub(crate) async fn row(&self, tree: TreeId) -> Result<Option<TreeRow>> {
        let load = Load { tree, refresh: Refresh::Never, keys: Vec::new() };
        Ok(self.harness.storage().load(load).await?.row)
    }

    /// The names of an MCP server's tools are known only once it runs, and it may add more.
    pub(crate) fn warn_of_missing_tools(&self, changes: &Changes) {
        let Some(asked) = &changes.flags.tools else { return };
        let tools = self.harness.tools(&Settings::default());
        let names = || tools.iter().map(|tool| tool.name.as_str());
        for name in asked.iter().filter(|name| !names().any(|known| known == *name)) {
            let nearest = nearest(name, names()).unwrap_or_default();
            terminal::warning(format_args!("--tools: there is no tool `{name}` now; the nearest is `{nearest}`"));
        }
    }

    /// Fails if a run with these settings could not use its model.
    pub(crate) fn check(&self, settings: &Settings) -> Result<()> {
        settings.environment.iter().try_for_each(|name| self.setup.check_environment(name))?;
        let model = settings.model.clone().map_or_else(|| self.setup.default_model(), Ok)?;
        self.setup.check_model(&model).map(drop)
    }
}

/// How to speak of a conversation out of context. A subagent's id alone would tell nothing.
pub(crate) async fn title(harness: &Harness, id: ConversationId) -> Result<String> {
    let top = label(&*harness.conversation_by_id(id.tree.root()).record().await?);
    Ok(if id == id.tree.root() { top } else { format!("{top} (subagent {id})") })
}
