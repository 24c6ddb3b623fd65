//! Chat through a server's HTTP API.

use std::{error::Error, iter, net::IpAddr, time::Duration};

use abide::{
    Compacted, ConversationId, Decision, Entry, EntryId, Failure, SubmissionId, TaskId,
    app::{ChangedFile, ConversationSummary, FileChanges},
    message::Image,
    models::Spending,
    question::Response as Said,
    view::Update,
};
use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};

use super::{Backend, Details, Outgoing, PAGE, Seen, Unreachable};
use crate::{args::Tuning, exit::misuse};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A watch is sent something every 15 seconds, so a connection that is silent for this long is dead.
const SILENCE: Duration = Duration::from_secs(45);

pub(crate) struct Remote {
    url: Url,
    token: String,
    client: Client,
    /// For the requests whose replies wait for a model, or for many files.
    patient_client: Client,
    session: SessionReply,
    /// The command's flags.
    tuning: Tuning,
}

#[derive(Default, Deserialize)]
struct SessionReply {
    name: String,
    role: String,
    default_model: Option<String>,
    models: Vec<Identified<String>>,
}

#[derive(Deserialize)]
struct Identified<T> {
    id: T,
}

#[derive(Deserialize)]
struct Receipt {
    id: SubmissionId,
    status: String,
    text: String,
    entry: Option<EntryId>,
}

#[derive(Deserialize)]
struct List<T> {
    items: Vec<T>,
    next: Option<String>,
}

/// An error that the server gave.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{}", error.message)]
struct Refusal {
    error: Failure,
}

fn is_refusal(error: &anyhow::Error, code: &str) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.error.code == code)
}

impl Remote {
    /// Reads an address. The error does not repeat it, since it may be a sign-in link.
    pub(crate) fn address(text: &str) -> Result<Url> {
        let is_plain = |url: &Url| ["http", "https"].contains(&url.scheme()) && !url.authority().contains('@');
        let url = Url::parse(text).ok().filter(is_plain);
        let mut url = url.ok_or_else(|| misuse("--server takes an address such as http://127.0.0.1:7750"))?;
        url.set_fragment(None);
        url.set_query(None);
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(url)
    }

    pub(crate) fn is_loopback(url: &Url) -> bool {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    pub(crate) async fn connect(url: Url, token: String, tuning: Tuning) -> Result<Self> {
        let builder = || abide_http::client_builder(&url).connect_timeout(CONNECT_TIMEOUT);
        let client = builder().read_timeout(SILENCE).build()?;
        let patient_client = builder().build()?;
        let remote = Self { url, token, client, patient_client, session: SessionReply::default(), tuning };
        match remote.get("session").await {
            Ok(session) => Ok(Self { session, ..remote }),
            Err(error) if is_refusal(&error, "unauthorized") => {
                Err(misuse(format_args!("{} does not accept the token; set ABIDE_TOKEN to one of its own", remote.url)))
            }
            Err(error) => Err(anyhow!("{error:#}; check the address, and that `abide serve` is running there")),
        }
    }

    /// Gives a conversation the command's flags.
    pub(crate) async fn apply_flags(&self, id: ConversationId) -> Result<()> {
        self.tune(id, &self.tuning).await
    }

    fn request(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        client.request(method, format!("{}v1/{path}", self.url)).bearer_auth(&self.token)
    }

    async fn exchange(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| match error.is_builder() {
            true => misuse("the token holds characters that no token has; check ABIDE_TOKEN"),
            false => self.unreachable(&error),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let error = match response.json::<Refusal>().await {
            Ok(refusal) => refusal.into(),
            Err(_) => anyhow!("{} replied with {status}", self.url),
        };
        let may_pass = [StatusCode::BAD_GATEWAY, StatusCode::SERVICE_UNAVAILABLE, StatusCode::GATEWAY_TIMEOUT];
        Err(if may_pass.contains(&status) { Unreachable(error.to_string()).into() } else { error })
    }

    fn unreachable(&self, error: &(dyn Error + 'static)) -> anyhow::Error {
        let cause = iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Unreachable(format!("{} cannot be reached: {cause}", self.url)).into()
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.exchange(request).await?.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).with_context(|| format!("the reply of {} is not understood", self.url))
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.json(self.request(&self.client, Method::GET, path)).await
    }

    async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        self.json(self.request(&self.client, Method::POST, path).json(&body)).await
    }

    async fn patch(&self, path: &str, body: Value) -> Result<()> {
        self.exchange(self.request(&self.client, Method::PATCH, path).json(&body)).await.map(drop)
    }

    /// A request whose reply says nothing that the watch will not.
    async fn order(&self, path: &str, body: Value) -> Result<()> {
        self.post::<Value>(path, body).await.map(drop)
    }
}

fn read_event(event: Sse) -> Result<Option<Seen>> {
    let data = event.data.unwrap_or_default();
    Ok(match event.event.as_deref() {
        Some("snapshot") => Some(Seen::Update(Update::Snapshot(serde_json::from_str(&data)?).into())),
        Some("delta") => Some(Seen::Update(Update::Delta(serde_json::from_str(&data)?).into())),
        Some("tree") => Some(Seen::Tree),
        _ => None,
    })
}

#[async_trait]
impl Backend for Remote {
    fn place(&self) -> String {
        format!("{} on {}", self.session.name, self.url.as_str().trim_end_matches('/'))
    }

    fn is_operator(&self) -> bool {
        self.session.role == "operator"
    }

    fn default_model(&self) -> Option<String> {
        self.tuning.model.clone().map(Into::into).or_else(|| self.session.default_model.clone())
    }

    fn models(&self) -> Vec<String> {
        self.session.models.iter().map(|model| model.id.clone()).collect()
    }

    async fn conversations(&self) -> Result<Vec<ConversationSummary>> {
        Ok(self.get::<List<_>>(&format!("conversations?limit={PAGE}")).await?.items)
    }

    async fn find(&self, name: &str) -> Result<Option<ConversationId>> {
        ensure!(![".", ".."].contains(&name), misuse(format_args!("{name:?} cannot name a conversation on a server")));
        match self.get(&format!("conversations/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))).await {
            Ok(Identified { id }) => Ok(Some(id)),
            Err(error) if is_refusal(&error, "not_found") => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn create(&self, name: Option<&str>) -> Result<ConversationId> {
        let Identified { id } = self.post("conversations", json!({ "name": name })).await?;
        self.apply_flags(id).await.map(|()| id)
    }

    async fn resume(&self, _: ConversationId) -> Result<bool> {
        // A server runs all work by itself.
        Ok(false)
    }

    async fn watch(&self, id: ConversationId) -> Result<BoxStream<'static, Result<Seen>>> {
        let request = self.request(&self.client, Method::GET, &format!("conversations/{id}/watch?tree=true"));
        let events = SseStream::from_bytes_stream(self.exchange(request).await?.bytes_stream());
        let events = events.map_err(|_| Unreachable("the connection was lost".into()).into());
        Ok(events.try_filter_map(|event| async { read_event(event) }).boxed())
    }

    async fn details(&self, id: ConversationId) -> Result<Details> {
        #[derive(Deserialize)]
        struct Family {
            owner: Option<Owner>,
            subagents: Vec<ConversationSummary>,
        }
        #[derive(Deserialize)]
        struct Owner {
            conversation: ConversationId,
        }
        #[derive(Deserialize)]
        struct Report {
            tree: Spending,
            context: Value,
        }
        let Family { owner, subagents } = self.get(&format!("conversations/{id}")).await?;
        let Report { tree, context } = self.get(&format!("conversations/{id}/usage")).await?;
        let owner = owner.map(|owner| owner.conversation);
        Ok(Details { owner, subagents, usage: tree.total(), context_window: context["window"].as_u64() })
    }

    async fn entries_before(&self, id: ConversationId, entry: EntryId) -> Result<(Vec<Entry>, bool)> {
        let List { items, next } = self.get(&format!("conversations/{id}/entries?limit={PAGE}&before={entry}")).await?;
        Ok((items, next.is_some()))
    }

    async fn send(
        &self,
        id: ConversationId,
        Outgoing { content, request_id, when_busy }: &Outgoing,
    ) -> Result<Option<SubmissionId>> {
        let encoded =
            |image: &Image| json!({ "media_type": image.media_type, "data": BASE64_STANDARD.encode(&image.bytes) });
        let images = Vec::from_iter(content.images.iter().map(encoded));
        let body = json!({ "text": content.text, "images": images, "request_id": request_id, "when_busy": when_busy });
        let Receipt { id, status, .. } = self.post(&format!("conversations/{id}/submissions"), body).await?;
        Ok((status == "queued").then_some(id))
    }

    async fn withdraw(&self, id: ConversationId, submission: SubmissionId) -> Result<bool> {
        let path = format!("conversations/{id}/submissions/{submission}");
        match self.json::<Value>(self.request(&self.client, Method::DELETE, &path)).await {
            Err(error) if is_refusal(&error, "already_placed") => Ok(false),
            receipt => Ok(receipt?["entry"].is_null()),
        }
    }

    async fn withdrawn(&self, id: ConversationId, submission: SubmissionId) -> Result<Option<String>> {
        let Receipt { status, text, entry, .. } =
            self.get(&format!("conversations/{id}/submissions/{submission}")).await?;
        Ok((status == "unanswered" && entry.is_none()).then_some(text))
    }

    async fn abort(&self, id: ConversationId, background: bool) -> Result<()> {
        self.order(&format!("conversations/{id}/abort"), json!({ "background": background, "keep_queued": true })).await
    }

    async fn continue_run(&self, id: ConversationId) -> Result<()> {
        self.order(&format!("conversations/{id}/continue"), json!({})).await
    }

    async fn decide(&self, approval: TaskId, Decision { allow, note, for_conversation, .. }: Decision) -> Result<()> {
        let body = json!({ "allow": allow, "note": note, "for_conversation": for_conversation });
        self.order(&format!("approvals/{approval}"), body).await
    }

    async fn respond(&self, question: TaskId, response: Said) -> Result<()> {
        self.order(&format!("questions/{question}"), json!(response)).await
    }

    async fn compact(&self, id: ConversationId, instructions: Option<&str>) -> Result<Compacted> {
        let request = self.request(&self.patient_client, Method::POST, &format!("conversations/{id}/compact"));
        let mut reply: Value = self.json(request.json(&json!({ "instructions": instructions }))).await?;
        Ok(serde_json::from_value(reply.get_mut("outcome").map(Value::take).unwrap_or_default())?)
    }

    async fn fork(&self, id: ConversationId, at: EntryId, name: Option<&str>) -> Result<ConversationId> {
        let Identified { id } =
            self.post(&format!("conversations/{id}/forks"), json!({ "at": at, "name": name })).await?;
        Ok(id)
    }

    async fn rename(&self, id: ConversationId, name: &str) -> Result<()> {
        self.patch(&format!("conversations/{id}"), json!({ "name": name })).await
    }

    async fn archive(&self, id: ConversationId) -> Result<()> {
        self.patch(&format!("conversations/{id}"), json!({ "archived": true })).await
    }

    async fn diff(&self, id: ConversationId, to: Option<EntryId>) -> Result<FileChanges> {
        let query = to.map(|entry| format!("?to={entry}")).unwrap_or_default();
        self.get(&format!("conversations/{id}/diff{query}")).await
    }

    async fn undo(&self, id: ConversationId, to: Option<EntryId>) -> Result<FileChanges> {
        let request = self.request(&self.patient_client, Method::POST, &format!("conversations/{id}/undo"));
        self.json(request.json(&json!({ "to": to }))).await
    }

    async fn diff_of_result(&self, id: ConversationId, result: EntryId) -> Result<Vec<ChangedFile>> {
        Ok(self.get::<List<_>>(&format!("conversations/{id}/entries/{result}/diff")).await?.items)
    }

    async fn diff_of_approval(&self, approval: TaskId) -> Result<Vec<ChangedFile>> {
        Ok(self.get::<List<_>>(&format!("approvals/{approval}/diff")).await?.items)
    }

    async fn tune(&self, id: ConversationId, tuning: &Tuning) -> Result<()> {
        let path = format!("conversations/{id}/settings");
        let patch = tuning.patch()?.to_json(&self.get(&path).await?)?;
        if !patch.is_empty() {
            self.patch(&path, patch.into()).await?;
        }
        Ok(())
    }
}
