//! The server, and its record of what it was asked.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Method, Uri, header::AUTHORIZATION},
    response::Response,
    serve::ListenerExt,
};
use tokio::{net::TcpListener, sync::watch, time::timeout};

use super::{ChatRequest, PATIENCE, Script, rules};

/// A Chat Completions server on a free loopback port. It runs on the current Tokio runtime until it is dropped.
///
/// It answers HTTP 400 to what real providers refuse: unpaired calls and results, bad or repeated ids, bad tool
/// names and schemas, arguments that are not a JSON object, empty content, and unknown or misplaced roles.
#[derive(Debug)]
pub struct ChatServer {
    address: SocketAddr,
    log: watch::Sender<Log>,
}

/// The settings of a [`ChatServer`].
#[derive(Debug, Default)]
#[must_use]
pub struct ChatServerBuilder {
    key: Option<String>,
    context_window: Option<u64>,
}

#[derive(Debug, Default)]
struct Log {
    requests: Vec<Arc<ChatRequest>>,
    refusals: Vec<String>,
    stopped: bool,
}

struct Handler {
    settings: ChatServerBuilder,
    script: Box<dyn Fn(&ChatRequest) -> Script + Send + Sync>,
    log: watch::Sender<Log>,
}

struct Refusal {
    status: u16,
    code: &'static str,
    reason: String,
}

impl ChatServerBuilder {
    /// Answers HTTP 401 to any other key, and echoes it as real providers do.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Answers `context_length_exceeded` to a request of more [tokens](ChatRequest::tokens) than this.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.context_window = Some(tokens);
        self
    }

    /// Starts the server. `script` gives the answer to each request that is not refused.
    ///
    /// # Panics
    ///
    /// If no loopback port can be had.
    pub async fn start(self, script: impl Fn(&ChatRequest) -> Script + Send + Sync + 'static) -> ChatServer {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.expect("a loopback port is free");
        let address = listener.local_addr().expect("a bound socket has an address");
        let listener = listener.tap_io(|connection| {
            // Only speed depends on it.
            let _ = connection.set_nodelay(true);
        });
        let log = watch::Sender::default();
        let handler = Arc::new(Handler { settings: self, script: Box::new(script), log: log.clone() });
        let router = Router::new().fallback(handle).layer(DefaultBodyLimit::disable()).with_state(handler);
        tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(stopped(log.subscribe())).into_future());
        ChatServer { address, log }
    }
}

impl ChatServer {
    /// Settings for a server that wants a key, or has a context window.
    pub fn builder() -> ChatServerBuilder {
        ChatServerBuilder::default()
    }

    /// Starts a server that takes any key and any size of context. See [`ChatServerBuilder::start`].
    pub async fn start(script: impl Fn(&ChatRequest) -> Script + Send + Sync + 'static) -> Self {
        Self::builder().start(script).await
    }

    /// The base URL to give an adapter. It ends in `/v1`.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Every request so far, refused ones included.
    pub fn requests(&self) -> Vec<Arc<ChatRequest>> {
        self.log.borrow().requests.clone()
    }

    /// The reason for each refusal so far. Errors that a script asked for are not refusals.
    pub fn refusals(&self) -> Vec<String> {
        self.log.borrow().refusals.clone()
    }

    /// Waits until at least `count` requests have arrived, and returns all so far.
    ///
    /// # Panics
    ///
    /// If they have not within a minute.
    pub async fn wait_for_requests(&self, count: usize) -> Vec<Arc<ChatRequest>> {
        self.wait_for(|request| request.ordinal >= count).await;
        self.requests()
    }

    /// Waits for the first request, past or future, that `matches`.
    ///
    /// # Panics
    ///
    /// If none arrives within a minute.
    pub async fn wait_for(&self, matches: impl Fn(&ChatRequest) -> bool) -> Arc<ChatRequest> {
        let mut found = None;
        let mut log = self.log.subscribe();
        let search = log.wait_for(|log| {
            found = log.requests.iter().find(|request| matches(request)).cloned();
            found.is_some()
        });
        let _ = timeout(PATIENCE, search).await;
        found.unwrap_or_else(|| {
            panic!("the request never came; {} others did, with refusals {:?}", self.requests().len(), self.refusals())
        })
    }
}

impl Drop for ChatServer {
    fn drop(&mut self) {
        self.log.send_modify(|log| log.stopped = true);
    }
}

async fn stopped(mut log: watch::Receiver<Log>) {
    // A closed channel means the same.
    let _ = log.wait_for(|log| log.stopped).await;
}

async fn handle(
    State(handler): State<Arc<Handler>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let authorization = headers.get(AUTHORIZATION).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
    let json = serde_json::from_slice(&body).unwrap_or_default();
    let mut request = Arc::new(ChatRequest { ordinal: 0, raw: body.into(), json, authorization });
    let verdict = handler.check(&method, &uri, &request);
    // One change, so that whoever sees a request also sees its refusal.
    handler.log.send_modify(|log| {
        Arc::make_mut(&mut request).ordinal = log.requests.len() + 1;
        log.requests.push(Arc::clone(&request));
        log.refusals.extend(verdict.as_ref().err().map(|refusal| refusal.reason.clone()));
    });
    let script = match verdict {
        Ok(()) => (handler.script)(&request),
        Err(Refusal { status, code, reason }) => Script::error(status, code, &reason),
    };
    script.play(&request, stopped(handler.log.subscribe()))
}

impl Handler {
    fn check(&self, method: &Method, uri: &Uri, request: &ChatRequest) -> Result<(), Refusal> {
        let refuse = |status, code, reason| Err(Refusal { status, code, reason });
        if method != Method::POST || uri.path() != "/v1/chat/completions" {
            return refuse(404, "unknown_url", format!("no route for {method} {}", uri.path()));
        }
        let given = request.authorization.as_deref().and_then(|header| header.strip_prefix("Bearer "));
        if self.settings.key.as_deref().is_some_and(|key| given != Some(key)) {
            return refuse(401, "invalid_api_key", format!("incorrect API key: {}", given.unwrap_or("none")));
        }
        if let Err(reason) = rules::check(&request.json) {
            return refuse(400, "invalid_value", reason);
        }
        match self.settings.context_window {
            Some(window) if request.tokens() > window => {
                let reason = format!("the maximum context length is {window} tokens, not {}", request.tokens());
                refuse(400, "context_length_exceeded", reason)
            }
            _ => Ok(()),
        }
    }
}
