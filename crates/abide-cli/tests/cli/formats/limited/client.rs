//! The HTTP API, as one token sees it. Old binaries and today's both speak what is used here.

use reqwest::{Method, Response};
use serde_json::{Value, json};

use crate::{listening::client_of, world::until};

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    address: String,
    token: String,
}

/// What became of a call.
#[derive(Debug, PartialEq)]
pub(super) enum Fate {
    Ran,
    Waited,
    Refused,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// The path of a conversation, or of what it has.
pub(super) fn at(conversation: &str, rest: &str) -> String {
    format!("conversations/{}{rest}", conversation.replace('/', "%2F"))
}

impl Client {
    pub(super) fn new(address: &str, token: &str) -> Self {
        Self { http: client_of(address), address: address.into(), token: token.into() }
    }

    pub(super) fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    pub(super) async fn send(&self, method: Method, path: &str, body: Option<Value>) -> Response {
        let request = self.http.request(method, format!("http://{}/v1/{path}", self.address)).bearer_auth(&self.token);
        body.iter().fold(request, |request, body| request.json(body)).send().await.unwrap()
    }

    pub(super) async fn ok(&self, method: Method, path: &str, body: Option<Value>) -> Value {
        let response = self.send(method, path, body).await;
        let (status, reply) = (response.status(), response.json().await.unwrap());
        assert!(status.is_success(), "{path}: {reply}");
        reply
    }

    pub(super) async fn get(&self, path: &str) -> Value {
        self.ok(Method::GET, path, None).await
    }

    pub(super) async fn post(&self, path: &str, body: Value) -> Value {
        self.ok(Method::POST, path, Some(body)).await
    }

    pub(super) async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).await["items"].take()).unwrap()
    }

    pub(super) async fn entries(&self, conversation: &str) -> Vec<Value> {
        self.list(&at(conversation, "/entries?limit=1000")).await
    }

    pub(super) async fn submit(&self, conversation: &str, input: &str) -> Value {
        self.post(&at(conversation, "/submissions"), json!({ "text": input })).await
    }

    /// Gives the answer's text, or else the reason why there is none.
    pub(super) async fn ask(&self, conversation: &str, input: &str) -> Result<String, String> {
        let receipt = self.submit(conversation, input).await;
        let ended = self.get(&at(conversation, &format!("/submissions/{}?wait=45", text(&receipt["id"])))).await;
        ended["answer"]["text"].as_str().map(Into::into).ok_or_else(|| text(&ended["reason"]).into())
    }

    /// The call of this very conversation that waits for a person.
    pub(super) async fn approval(&self, conversation: &str) -> Option<Value> {
        let id = self.get(&at(conversation, "")).await["id"].take();
        self.list("approvals").await.into_iter().find(|approval| approval["conversation"] == id)
    }

    pub(super) async fn decide(&self, approval: &Value, allow: bool) {
        self.post(&format!("approvals/{}", text(&approval["id"])), json!({ "allow": allow })).await;
    }

    pub(super) async fn is_busy(&self, conversation: &str) -> bool {
        self.get(&at(conversation, "")).await["busy"] == true
    }

    pub(super) async fn until_idle(&self, conversation: &str) {
        until(&format!("{conversation} to be idle"), async || !self.is_busy(conversation).await).await;
    }

    /// The text of each entry of a kind.
    pub(super) async fn texts(&self, conversation: &str, kind: &str) -> Vec<String> {
        let entries = self.entries(conversation).await;
        entries.iter().filter(|entry| entry["kind"] == kind).map(|entry| text(&entry["text"]).into()).collect()
    }

    /// The result of each call, oldest first.
    pub(super) async fn results(&self, conversation: &str) -> Vec<Value> {
        let entries = self.entries(conversation).await;
        let results = entries.iter().filter(|entry| entry["kind"] == "tool_result");
        results.map(|entry| entry["messages"][0]["tool_result"].clone()).collect()
    }

    /// What becomes of the call that follows this many results. One that waits is denied.
    pub(super) async fn fate(&self, conversation: &str, earlier: usize) -> Fate {
        let (mut approval, mut result) = (None, None);
        until(&format!("a call in {conversation}"), async || {
            approval = self.approval(conversation).await;
            result = self.results(conversation).await.into_iter().nth(earlier);
            approval.is_some() || result.is_some()
        })
        .await;
        if let Some(approval) = &approval {
            self.decide(approval, false).await;
        }
        self.until_idle(conversation).await;
        result.as_ref().map_or(Fate::Waited, Fate::of)
    }

    /// Has the model call a tool, once `cause` has told it to.
    pub(super) async fn fate_after<T>(&self, conversation: &str, cause: impl Future<Output = T>) -> Fate {
        let earlier = self.results(conversation).await.len();
        cause.await;
        self.fate(conversation, earlier).await
    }

    pub(super) async fn try_tool(&self, conversation: &str, tool: &str) -> Fate {
        self.fate_after(conversation, self.submit(conversation, &format!("!{tool}"))).await
    }
}

impl Fate {
    pub(super) fn of(result: &Value) -> Self {
        assert!(result["tool"].is_string(), "{result} is no result");
        match result["error"].as_str() {
            None => Self::Ran,
            Some("tool_unavailable" | "blocked") => Self::Refused,
            Some(_) => panic!("the call failed: {result}"),
        }
    }
}
