//! A plain load balancer, and what its clients were told.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use reqwest::Method;
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(45);
pub(super) const TOKEN: &str = "a-token-that-all-three-nodes-share";

pub(super) struct Balancer {
    http: reqwest::Client,
    pub(super) addresses: Mutex<[String; 3]>,
    turn: AtomicUsize,
    pub(super) acknowledged: Mutex<Vec<Job>>,
    pub(super) answered: AtomicUsize,
    pub(super) stops_clients: AtomicBool,
}

#[derive(Clone, Debug)]
pub(super) struct Job {
    pub(super) id: String,
    pub(super) conversation: String,
    pub(super) submission: String,
}

impl Balancer {
    pub(super) fn new() -> Self {
        Self {
            http: crate::listening::client_of("127.0.0.1"),
            addresses: Mutex::default(),
            turn: 0.into(),
            acknowledged: Mutex::default(),
            answered: 0.into(),
            stops_clients: false.into(),
        }
    }

    pub(super) fn request(&self, node: usize, method: Method, path: &str) -> reqwest::RequestBuilder {
        let address = self.addresses.lock().unwrap()[node].clone();
        self.http.request(method, format!("http://{address}/v1/conversations{path}")).bearer_auth(TOKEN)
    }

    /// Asks this node, or each in turn, until one answers. A body makes it a POST.
    pub(super) async fn call(&self, node: Option<usize>, path: &str, body: Option<Value>) -> Value {
        // A frozen node is passed over. Repeating a request to one that is only slow would make it slower.
        let (deadline, limit) = (Instant::now() + PATIENCE, node.map_or(Duration::from_secs(3), |_| PATIENCE));
        loop {
            let node = node.unwrap_or_else(|| self.turn.fetch_add(1, SeqCst) % 3);
            let request = match &body {
                Some(body) => self.request(node, Method::POST, path).json(body),
                None => self.request(node, Method::GET, path),
            };
            if let Ok(response) = request.timeout(limit).send().await
                && let (status, Ok(answer)) = (response.status(), response.json::<Value>().await)
                && status != 503
            {
                assert!(status.is_success(), "{path}: {status} {answer}");
                return answer;
            }
            assert!(Instant::now() < deadline, "no node answered {path}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(super) async fn submit(&self, node: Option<usize>, conversation: &str, word: &str, id: &str) -> Job {
        self.call(node, "", Some(json!({ "name": conversation }))).await;
        let input = json!({ "text": format!("{word} {id}"), "request_id": id });
        let receipt = self.call(node, &format!("/{conversation}/submissions"), Some(input)).await;
        let submission = receipt["id"].as_str().unwrap().into();
        let job = Job { id: id.into(), conversation: conversation.into(), submission };
        self.acknowledged.lock().unwrap().push(job.clone());
        job
    }

    /// The text of a job's answer.
    pub(super) async fn answer(&self, job: &Job) -> String {
        let path = format!("/{}/submissions/{}?wait=1", job.conversation, job.submission);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let state = self.call(None, &path, None).await;
            if let Some(text) = state["answer"]["text"].as_str() {
                return text.into();
            }
            assert!(state["status"] != "unanswered" && Instant::now() < deadline, "{job:?}: {state}");
        }
    }

    pub(super) async fn entries(&self, conversation: &str) -> Vec<Value> {
        let page = self.call(None, &format!("/{conversation}/entries?limit=1000"), None).await;
        page["items"].as_array().unwrap().clone()
    }
}
