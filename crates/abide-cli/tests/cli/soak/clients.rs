//! People who submit, approve, watch and search, and who try again when the server has gone.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::agent::WORDS;
use crate::listening::client_of;

pub(super) const TOKEN: &str = "a-token-that-outlives-each-server";

const SUBMITTERS: usize = 3;
const WATCHERS: usize = 3;
const OLD_CONVERSATIONS: usize = 6;
const PATIENCE: Duration = Duration::from_secs(120);

/// The API of whichever server is alive.
pub(super) struct Api {
    http: Client,
    url: Mutex<Option<String>>,
}

impl Api {
    pub(super) fn new() -> Self {
        Self { http: client_of("127.0.0.1"), url: Mutex::default() }
    }

    pub(super) fn point_at(&self, url: Option<String>) {
        *self.url.lock().unwrap() = url;
    }

    /// A body makes it a POST.
    fn request(&self, path: &str, body: Option<&Value>) -> Option<RequestBuilder> {
        let url = format!("{}/v1/{path}", self.url.lock().unwrap().as_ref()?);
        Some(body.map_or_else(|| self.http.get(&url), |body| self.http.post(&url).json(body)).bearer_auth(TOKEN))
    }

    async fn send(&self, path: &str, body: Option<Value>) -> (StatusCode, Value) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(request) = self.request(path, body.as_ref())
                && let Ok(response) = request.timeout(PATIENCE).send().await
                && let (status, Ok(reply)) = (response.status(), response.json().await)
                && status != StatusCode::SERVICE_UNAVAILABLE
            {
                return (status, reply);
            }
            assert!(Instant::now() < deadline, "{path} got no reply");
            sleep(Duration::from_millis(100)).await;
        }
    }

    pub(super) async fn call(&self, path: &str, body: Option<Value>) -> Value {
        let (status, reply) = self.send(path, body).await;
        assert!(status.is_success(), "{path}: {status} {reply}");
        reply
    }
}

/// A submission that was accepted, and the answer that its client was given.
#[derive(Debug)]
pub(super) struct Job {
    pub(super) id: String,
    pub(super) word: &'static str,
    pub(super) conversation: String,
    pub(super) answer: String,
}

pub(super) struct Clients {
    submitters: JoinSet<()>,
    others: JoinSet<()>,
    stop: CancellationToken,
    jobs: Arc<Mutex<Vec<Job>>>,
}

impl Clients {
    pub(super) async fn start(api: &Arc<Api>) -> Self {
        for number in 0..OLD_CONVERSATIONS {
            api.call("conversations", Some(json!({ "name": format!("old-{number}") }))).await;
        }
        let (submitters, others, stop, jobs) = Default::default();
        let mut clients = Self { submitters, others, stop, jobs };
        for _ in 0..SUBMITTERS {
            let (api, stop, jobs) = (api.clone(), clients.stop.clone(), clients.jobs.clone());
            clients.submitters.spawn(async move {
                while !stop.is_cancelled() {
                    let is_new = fastrand::u8(..4) == 0;
                    let (job, ()) = tokio::join!(submit(&api, is_new), pause(2000));
                    jobs.lock().unwrap().push(job);
                }
            });
        }
        for _ in 0..WATCHERS {
            clients.others.spawn(watch(api.clone()));
        }
        clients.others.spawn(approve(api.clone()));
        clients.others.spawn(browse(api.clone()));
        clients
    }

    /// How many there have been. A client that has failed fails this.
    pub(super) fn answers(&mut self) -> usize {
        self.submitters.try_join_next().or_else(|| self.others.try_join_next()).transpose().unwrap();
        self.jobs.lock().unwrap().len()
    }

    pub(super) async fn stop(self) -> Vec<Job> {
        self.stop.cancel();
        self.submitters.join_all().await;
        std::mem::take(&mut self.jobs.lock().unwrap())
    }
}

async fn pause(most_ms: u64) {
    sleep(Duration::from_millis(fastrand::u64(..most_ms))).await;
}

fn old_conversation() -> String {
    format!("old-{}", fastrand::usize(..OLD_CONVERSATIONS))
}

async fn submit(api: &Api, in_new_conversation: bool) -> Job {
    let (id, word) = (format!("job{:016x}", fastrand::u64(..)), fastrand::choice(WORDS).unwrap());
    let conversation = if in_new_conversation { id.clone() } else { old_conversation() };
    api.call("conversations", Some(json!({ "name": conversation }))).await;
    let text = format!("{word} {id} {}", "and some more words ".repeat(fastrand::usize(..60)));
    let path = format!("conversations/{conversation}/submissions");
    let receipt = api.call(&path, Some(json!({ "text": text, "request_id": id }))).await;
    let settled = api.call(&format!("{path}/{}?wait=100", receipt["id"].as_str().unwrap()), None).await;
    let answer = settled["answer"]["text"].as_str().unwrap_or_else(|| panic!("{word} {id}: {settled}")).into();
    Job { id, word, conversation, answer }
}

async fn approve(api: Arc<Api>) {
    loop {
        pause(1500).await;
        for approval in api.call("approvals", None).await["items"].as_array().unwrap() {
            let path = format!("approvals/{}", approval["id"].as_str().unwrap());
            // If a kill swallowed the reply, the repeat finds it decided.
            let (status, reply) = api.send(&path, Some(json!({ "allow": true }))).await;
            assert!(!status.is_server_error(), "{path}: {status} {reply}");
        }
    }
}

/// Connects, reads or only pretends to, and hangs up.
async fn watch(api: Arc<Api>) {
    loop {
        pause(1000).await;
        let path = format!("conversations/{}/watch?tree={}", old_conversation(), fastrand::bool());
        let Some(request) = api.request(&path, None) else { continue };
        let Ok(mut events) = request.send().await else { continue };
        assert!(events.status().is_success(), "{path}: {}", events.status());
        let reads = fastrand::bool();
        let listen = async {
            while reads && matches!(events.chunk().await, Ok(Some(_))) {}
            std::future::pending::<()>().await;
        };
        timeout(Duration::from_millis(fastrand::u64(..8000)), listen).await.unwrap_err();
    }
}

async fn browse(api: Arc<Api>) {
    loop {
        for path in ["search?q=more+words&limit=10", "conversations?limit=20", "attention"] {
            pause(3000).await;
            api.call(path, None).await;
        }
    }
}
