//! What a guest can do with its harness.

use std::time::Duration;

use abide::{
    ConversationId, Decision, Delivery, Error, Harness, NewConversation, SettingsPatch, SubmissionId, TaskId,
    app::Filter,
    core::Request,
    operations::{Search, UsageQuery},
    question::Response,
    tools::guest::{Commit, Place},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    conversations::Act,
    jobs::Actor,
    opening::{EXTENSION, Opened},
    options::Options,
};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Command {
    Open(Box<Options>),
    Close { grace_ms: Option<f64> },
    Quiet {},
    Conversation { name: Option<String>, settings: Map<String, Value>, shared: bool },
    Find { name: String },
    List { before: Option<String>, limit: usize, filter: Option<String>, archived: Option<bool> },
    In { conversation: ConversationId, act: Act },
    Answer { submission: SubmissionId },
    Withdraw { submission: SubmissionId },
    NextEvents { stream: u64 },
    EndEvents { stream: u64 },
    Decide { approval: TaskId, decision: Decision },
    Respond { question: TaskId, response: Response, by: String },
    Signal { task: TaskId, key: String, value: Option<Value> },
    AbortTask { task: TaskId },
    WaitFor { task: TaskId },
    Attention { limit: usize },
    Dismiss { task: TaskId },
    Search { text: String, limit: usize },
    Usage { since: Option<String>, until: Option<String>, by: Vec<String> },
    ReadDocument(Place),
    Commit(Commit),
    Inspect { host: String, port: u16 },
}

const NEEDS_CONVERSATION: &str = "only store-wide documents can be reached from the harness; use a conversation";

impl Command {
    pub(crate) async fn perform(self, opened: &Opened, Actor { harness, holds_up }: &Actor) -> Result<Value, Error> {
        match self {
            Self::In { conversation, act: Act::Ask(_) | Act::Events(Some(_)) | Act::Idle {} }
                if *holds_up == Some(conversation) =>
            {
                Err(Error::invalid(
                    "a tool or a hook cannot wait for its own conversation; use `submit`, or a subagent",
                ))
            }
            Self::In { conversation, act } => act.perform(opened, harness.conversation_by_id(conversation)).await,
            // Boxing these keeps small the future that each input holds.
            rare => Box::pin(rare.perform_on_store(opened, harness)).await,
        }
    }

    async fn perform_on_store(self, opened: &Opened, harness: &Harness) -> Result<Value, Error> {
        Ok(match self {
            Self::Open(_) | Self::In { .. } => return Err(Error::invalid("that cannot be done here")),
            Self::Close { grace_ms } => json!(opened.close(grace_ms.map(|ms| Duration::from_millis(ms as u64))).await?),
            Self::Quiet {} => json!(harness.quiet().await?),
            Self::Conversation { name, settings, shared } => {
                let settings = opened.operator.first_settings(&SettingsPatch::from_json(&settings)?).await?;
                let new = name.map_or_else(NewConversation::new, NewConversation::named);
                let new = new.configure(move |first| first.clone_from(&settings));
                let new = if shared { new.shared(Default::default()) } else { new };
                let conversation = harness.find_or_create(new).await?;
                // One that existed must not stay private while its caller believes otherwise.
                if shared && conversation.sharing().await?.is_none() {
                    conversation.share().await?;
                }
                json!(conversation.id())
            }
            Self::Find { name } => json!(harness.find(&name).await?.id()),
            Self::List { before, limit, filter, archived } => {
                let filter = Filter { text: filter, archived: archived.unwrap_or_default() };
                let before = before.map(|before| before.parse()).transpose()?;
                let page = opened.operator.list(&filter, before, limit).await?;
                json!({ "items": page.items, "next": page.next.map(|next| next.to_string()) })
            }
            Self::Answer { submission } => json!(harness.submission(submission).answer().await?),
            Self::Withdraw { submission } => json!(harness.submission(submission).withdraw().await?),
            Self::NextEvents { stream } => opened.streams.next(stream).await?,
            Self::EndEvents { stream } => json!(opened.streams.end(stream)),
            Self::Decide { approval, decision } => json!(harness.decide(approval, decision).await.map(drop)?),
            Self::Respond { question, response, by } => {
                json!(harness.respond(question, response, &by).await.map(drop)?)
            }
            Self::Signal { task, key, value } => json!(harness.signal(task, &key, value).await? == Delivery::Delivered),
            Self::AbortTask { task } => json!(harness.abort_task(task).await?),
            Self::WaitFor { task } => opened.bridge.wait_for(harness, task).await?,
            Self::Attention { limit } => json!(harness.attention(limit).await?),
            Self::Dismiss { task } => json!(harness.dismiss(task).await?),
            Self::Search { text, limit } => json!(harness.search(Search::new(text).limit(limit)).await?.items),
            Self::Usage { since, until, by } => {
                let day = |text: Option<String>| text.map(|text| text.parse()).transpose();
                let by = by.iter().map(|by| by.parse()).collect::<Result<_, _>>()?;
                let query = UsageQuery { since: day(since)?, until: day(until)?, by, ..UsageQuery::default() };
                json!(harness.usage_by(&query).await?)
            }
            Self::ReadDocument(place) if !place.is_store_wide() => return Err(Error::invalid(NEEDS_CONVERSATION)),
            Self::ReadDocument(place) => {
                serde_json::to_value(harness.read(|reader| place.get(reader, EXTENSION)).await?)?
            }
            Self::Commit(commit) => match opened.bridge.prepare(commit).await? {
                commit if commit.is_store_wide() => json!(harness.commit(|tx| commit.admit(tx)).await?),
                _ => return Err(Error::invalid(NEEDS_CONVERSATION)),
            },
            Self::Inspect { host, port } => json!(opened.inspectors.start(&opened.harness, &host, port).await?),
        })
    }
}
