//! Configuring a server, and what its handlers share.

use std::{io, sync::Arc, time::Duration};

use abide_app::{Application, ApplicationBuilder};
use abide_harness::{ConversationId, Harness, ModelId, Settings};
use axum::Router;
use futures_util::{FutureExt, future::BoxFuture};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    Tokens,
    access::{Fingerprint, Revocations},
    api,
    chat::Readers,
    http::{self, Hosts, Traffic},
    watch::Feeds,
};

/// What a server refuses to go past.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of a request's body, images included.
    pub body_bytes: usize,
    /// How many submissions may be queued in one conversation.
    pub inbox: usize,
    /// How many watches may be open.
    pub watchers: usize,
    /// How many further connections may be open. More wait to be accepted.
    pub other_connections: usize,
    /// How long a client may take over a request's head, and how long an idle connection is kept.
    pub head_timeout: Duration,
    /// How long a client may take over a request's body, and how long it may leave a reply unread.
    pub body_timeout: Duration,
    /// How long the run of a chat page goes on once that page has stopped reading it. A reload must fit in this.
    pub chat_grace: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 16 << 20,
            inbox: 100,
            watchers: 2000,
            other_connections: 1000,
            head_timeout: Duration::from_secs(30),
            body_timeout: Duration::from_secs(120),
            chat_grace: Duration::from_secs(10),
        }
    }
}

type StartDemo = Box<dyn Fn(Harness) -> BoxFuture<'static, anyhow::Result<ConversationId>> + Send + Sync>;

/// What the host decides.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) operator: Option<Fingerprint>,
    pub(crate) hosts: Hosts,
    pub(crate) limits: Limits,
    #[cfg(feature = "scripts")]
    pub(crate) scripts: Option<abide_tools::scripts::Scripts>,
    pub(crate) notice: Option<String>,
    pub(crate) start: Option<ConversationId>,
    pub(crate) demo: Option<StartDemo>,
}

/// The settings of a [`Server`].
#[must_use = "a builder does nothing until it is built"]
pub struct ServerBuilder {
    harness: Harness,
    application: ApplicationBuilder,
    pub(crate) options: Options,
}

impl ServerBuilder {
    /// Sets the secret of the person named `operator`. Without one, only [`Tokens`] let anyone in.
    pub fn operator_token(mut self, secret: &str) -> Self {
        self.options.operator = Some(Fingerprint::of(secret));
        self
    }

    /// Adds names under which the server is reached, as a browser shows them: `abide.example.com`, or
    /// `abide.example.com:8443`. Loopback names, and the address that [`Server::serve`] listens on, need no mention.
    pub fn hosts(mut self, hosts: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.hosts.named.extend(hosts.into_iter().map(Into::into));
        self
    }

    /// Lets the pages of these sites call the API with a bearer token. Write each as a browser sends it, such as
    /// `https://app.example.com`.
    pub fn origins(mut self, origins: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.hosts.origins.extend(origins.into_iter().map(Into::into));
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = limits;
        self
    }

    /// Adjusts the settings that conversations made through the server start with.
    pub fn defaults(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        self.application = self.application.defaults(change);
        self
    }

    /// Adds to the models that clients offer. Members can choose only these, and the default.
    pub fn models(mut self, models: impl IntoIterator<Item = ModelId>) -> Self {
        self.application = self.application.models(models);
        self
    }

    /// Shows the operator how these scripts stand.
    #[cfg(feature = "scripts")]
    pub fn scripts(mut self, scripts: abide_tools::scripts::Scripts) -> Self {
        self.options.scripts = Some(scripts);
        self
    }

    /// Sets a banner for the inspector to show.
    pub fn notice(mut self, notice: impl Into<String>) -> Self {
        self.options.notice = Some(notice.into());
        self
    }

    /// Sets the conversation that the inspector opens first.
    pub fn start(mut self, conversation: ConversationId) -> Self {
        self.options.start = Some(conversation);
        self
    }

    /// Offers the operator a demonstration. `start` finds or starts its conversation.
    pub fn demo<F>(mut self, start: impl Fn(Harness) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<ConversationId>> + Send + 'static,
    {
        self.options.demo = Some(Box::new(move |harness| start(harness).boxed()));
        self
    }

    /// Makes the server. It does not [`resume`](Harness::resume) the harness, nor ever close it.
    pub fn build(self) -> Server {
        let Self { harness, application, options } = self;
        Server(Arc::new(Shared {
            application: application.build(),
            feeds: Feeds::new(options.limits.watchers),
            readers: Readers::new(harness.now()),
            revocations: Revocations::new(harness.clone()),
            stopping: CancellationToken::new(),
            traffic: Traffic::default(),
            tokens: Tokens::new(&harness),
            harness,
            options,
        }))
    }
}

/// What all requests share.
pub(crate) struct Shared {
    pub(crate) harness: Harness,
    pub(crate) application: Application,
    pub(crate) options: Options,
    pub(crate) tokens: Tokens,
    pub(crate) revocations: Revocations,
    pub(crate) feeds: Feeds,
    pub(crate) readers: Readers,
    pub(crate) traffic: Traffic,
    pub(crate) stopping: CancellationToken,
}

/// The API and the inspector, on one harness. Clones share it.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

impl Server {
    /// Starts to configure a server.
    pub fn builder(harness: Harness) -> ServerBuilder {
        let application = Application::builder(&harness);
        #[cfg(feature = "channels")]
        let application = application.chats(abide_channels::Channels::new(&harness));
        ServerBuilder { harness, application, options: Options::default() }
    }

    /// Every route, with its checks. To put them under a prefix, use [`Router::nest_service`].
    pub fn router(&self) -> Router {
        http::router(api::routes(), &self.0, self.0.options.hosts.clone())
    }

    /// Serves until [`stop`](Self::stop) is called, and then gives the requests in progress a few seconds to finish.
    pub async fn serve(&self, listener: TcpListener) -> io::Result<()> {
        let hosts = Hosts { listening: Some(listener.local_addr()?.ip()), ..self.0.options.hosts.clone() };
        http::listen(listener, http::router(api::routes(), &self.0, hosts), &self.0).await;
        Ok(())
    }

    /// Ends all watches and waits, for good, and makes [`serve`](Self::serve) stop accepting.
    pub fn stop(&self) {
        self.0.stopping.cancel();
    }
}
