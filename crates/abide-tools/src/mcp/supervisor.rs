//! Keeps one server connected, and its extension in step with its tools.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc, time::Duration};

use abide_harness::{Document, Error, Extension, Harness};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Server,
    catalog::{Catalog, Listed},
    connection::{Connection, OpenFailure},
    instructions, resources,
    tool::{Target, tool},
};

/// How long a server has to start and list its tools. Package runners may download it first.
const CONNECT_TIMEOUT: Duration = Duration::from_mins(2);

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Until the pauses grow this long, a server may only be restarting. It keeps its tools, and calls wait for it.
const HOPELESS_PAUSE: Duration = Duration::from_secs(2);

/// A connection that lasts this long makes the pauses short again.
const STABLE_AFTER: Duration = Duration::from_secs(30);

/// The least time between two listings, however often a server announces changes.
const LISTING_PAUSE: Duration = Duration::from_millis(100);

/// How calls find their server.
pub(super) enum Link {
    Connecting,
    Up(Arc<Connection>),
    /// Its tools stay, so that a call says what to do.
    SignedOut {
        why: String,
        /// The one that did not work, if there was one.
        sign_in: Option<String>,
    },
    Down,
}

pub(super) struct Supervisor {
    harness: Harness,
    server: Arc<Server>,
    link: watch::Sender<Link>,
    stored: Catalog,
    /// What has been reported, so that a fault that lasts is told once.
    told: BTreeSet<String>,
}

impl Supervisor {
    /// Installs the tools that the server had when it was last seen.
    pub(super) async fn install(harness: Harness, server: Server) -> Result<Self, Error> {
        let stored = match server.tree {
            Some(_) => Arc::default(),
            None => harness.document(Catalog::doc().key(&server.name)).await?.unwrap_or_default(),
        };
        let server = Arc::new(server);
        let link = watch::Sender::new(Link::Connecting);
        let mut supervisor = Self { harness, server, link, stored: (*stored).clone(), told: BTreeSet::new() };
        supervisor.offer(&stored);
        Ok(supervisor)
    }

    /// Ends when the start need wait for this server no longer.
    pub(super) fn startup(&self) -> impl Future<Output = ()> + use<> {
        let harness = self.harness.clone();
        let server = self.server.clone();
        let mut link = self.link.subscribe();
        async move {
            if timeout(server.startup_wait, link.wait_for(|link| !matches!(link, Link::Connecting))).await.is_err() {
                report(&harness, &server, "it has not answered yet; work goes on while it connects");
            }
        }
    }

    pub(super) async fn run(mut self, closing: CancellationToken) {
        closing.run_until_cancelled(self.keep_connected()).await;
        if self.server.tree.is_some()
            && let Err(error) = self.harness.uninstall(&self.server.extension_name())
        {
            self.tell(error.to_string());
        }
        if let Link::Up(connection) = self.link.send_replace(Link::Down) {
            connection.close().await;
        }
        if let Some(keeper) = &self.server.keeper {
            keeper.settle().await;
        }
    }

    async fn keep_connected(&mut self) -> Infallible {
        let server = self.server.clone();
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            let sign_in = server.sign_in_id();
            let new_sign_in = || async {
                match &server.keeper {
                    Some(keeper) => keeper.changed_from(&sign_in).await,
                    None => std::future::pending().await,
                }
            };
            match self.connect().await {
                Ok(connection) => {
                    let up_since = Instant::now();
                    // A session belongs to whoever began it, and someone else may have other tools.
                    let why = tokio::select! {
                        why = self.serve(connection.clone()) => Some(why),
                        () = new_sign_in() => None,
                    };
                    connection.give_up();
                    self.link.send_replace(Link::Connecting);
                    why.into_iter().for_each(|why| self.tell(format!("connecting again, as {why}")));
                    if up_since.elapsed() >= STABLE_AFTER {
                        pause = FIRST_PAUSE;
                        self.told.clear();
                    }
                }
                Err(OpenFailure { why, is_denied: true, .. }) => {
                    self.tell(why.clone());
                    self.link.send_replace(Link::SignedOut { why, sign_in: sign_in.clone() });
                }
                Err(OpenFailure { why, .. }) => {
                    let may_be_restarting = pause < HOPELESS_PAUSE && began.elapsed() < STABLE_AFTER;
                    let is_down = matches!(*self.link.borrow(), Link::Down);
                    if !is_down && (!may_be_restarting || self.stored.tools.is_empty()) {
                        self.offer(&Catalog::default());
                        report(&self.harness, &self.server, &format!("its tools are left out until it works: {why}"));
                        self.link.send_replace(Link::Down);
                    }
                }
            }
            tokio::select! {
                () = sleep(pause) => pause = (pause * 2).min(LONGEST_PAUSE),
                () = new_sign_in() => {
                    pause = FIRST_PAUSE;
                    self.told.clear();
                    self.link.send_replace(Link::Connecting);
                }
            }
        }
    }

    async fn connect(&mut self) -> Result<Arc<Connection>, OpenFailure> {
        let lock = self.harness.storage().process_lock();
        let connection = Connection::open(&self.server, lock.as_deref(), CONNECT_TIMEOUT).await?;
        self.refresh(&connection).await?;
        Ok(Arc::new(connection))
    }

    /// Lets calls use the connection, and says why it was lost.
    async fn serve(&mut self, connection: Arc<Connection>) -> String {
        self.link.send_replace(Link::Up(connection.clone()));
        let follow_changes = async {
            loop {
                connection.tools_changed().await;
                if let Err(why) = self.refresh(&connection).await {
                    connection.give_up();
                    return why;
                }
                sleep(LISTING_PAUSE).await;
            }
        };
        tokio::select! {
            why = follow_changes => why,
            why = connection.lost() => why,
        }
    }

    async fn refresh(&mut self, connection: &Connection) -> Result<(), String> {
        let listing = connection.tools(CONNECT_TIMEOUT).await?;
        let server = self.server.clone();
        let instructions = connection.instructions().and_then(|text| instructions::bounded(&server.mask(text)));
        let mut catalog = Catalog { tools: Vec::new(), instructions, has_resources: connection.has_resources() };
        for tool in listing.iter().filter(|tool| server.offered.contains(tool["name"].as_str().unwrap_or_default())) {
            catalog.tools.extend(Listed::read(tool).map_err(|why| self.tell(why)));
        }
        catalog.tools.sort_by(|a, b| a.name.cmp(&b.name));
        for name in [&server.offered, &server.replay_safe, &server.harmless].iter().flat_map(|tools| tools.names()) {
            let is_reader = catalog.has_resources && name == resources::NAME;
            if !is_reader && !listing.iter().any(|tool| tool["name"] == *name) {
                self.tell(format!("it has no tool {name:?}, which its settings name"));
            }
        }

        if server.tree.is_some() {
            // The store keeps lists by name, and this name may mean another server elsewhere.
            self.stored = catalog.clone();
        } else if catalog != self.stored {
            // Stored first, so that no call is ever recorded for a tool that the next start would not know.
            let doc = || Catalog::doc().key(&server.name);
            match self.harness.commit(|tx| tx.edit(doc(), |stored| stored.clone_from(&catalog))).await {
                Ok(()) | Err(Error::Closed) => self.stored = catalog.clone(),
                Err(error) => self.tell(format!("its list of tools cannot be stored: {error}")),
            }
        }
        self.offer(&catalog);
        Ok(())
    }

    fn offer(&mut self, catalog: &Catalog) {
        let server = self.server.clone();
        let target = Target { server: server.clone(), link: self.link.subscribe() };
        let mut extension = server.tree.into_iter().fold(Extension::new(server.extension_name()), Extension::only_in);
        let mut names = BTreeSet::new();
        for listed in catalog.tools.iter().filter(|listed| server.offered.contains(&listed.name)) {
            let tool = tool(&target, listed);
            match tool.check_definition() {
                Ok(()) if names.insert(tool.name().to_owned()) => extension = extension.tool(tool),
                Ok(()) => self.tell(format!("a second tool named {:?} is left out", listed.name)),
                Err(why) => self.tell(format!("the tool {:?} is left out: {why}", listed.name)),
            }
        }
        if catalog.has_resources && server.gives_resources && server.offered.contains(resources::NAME) {
            let reader = resources::tool(&target);
            // A tool of that name which the server has itself does the same job.
            if names.insert(reader.name().to_owned()) {
                extension = extension.tool(reader);
            }
        }
        if let Some(text) = catalog.instructions.as_ref().filter(|_| server.gives_instructions) {
            let section = instructions::section(&server, text, extension.name());
            extension = extension.section(section);
        }
        if let Err(error) = self.harness.install(extension) {
            self.tell(error.to_string());
        }
    }

    fn tell(&mut self, fault: String) {
        const REMEMBERED: usize = 4096;
        if self.told.len() < REMEMBERED && !self.told.contains(&fault) {
            report(&self.harness, &self.server, &fault);
            self.told.insert(fault);
        }
    }
}

fn report(harness: &Harness, server: &Server, fault: &str) {
    harness.report(None, format!("MCP server {}", server.name), server.mask(fault));
}
