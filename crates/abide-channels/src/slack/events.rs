//! From Slack's messages to the reception's.
//!
//! A mention comes as both `message` and `app_mention`, in either order, and any event can come again. Both are read
//! the same way and known by their channel and `ts`, so the first counts and the rest change nothing.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use abide_agent::{Error, Image, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::{
    api::{self, Api, text},
    post::METADATA_TYPE,
    text::{Span, readable, spans},
};
use crate::{Chat, ChatKind, Incoming, Problem, Reception, Root, Sender, Thread};

/// The subtypes that are someone's new message.
const SPEECH: [&str; 4] = ["", "file_share", "thread_broadcast", "me_message"];

/// An event must be acknowledged within three seconds, and a name is not worth missing that.
const NAME_TIMEOUT: Duration = Duration::from_secs(1);

/// What the answer would lack is worth a second delivery.
const CONTENT_TIMEOUT: Duration = Duration::from_secs(10);

const MAX_NAMES: usize = 10_000;
const MAX_DOWNLOADED: usize = 100;
const MAX_MENTIONS_NAMED: usize = 5;
const MAX_IMAGES: usize = 5;
const MAX_IMAGE_BYTES: usize = 20 << 20;

pub(super) struct Listener<'a> {
    pub(super) api: &'a Api,
    pub(super) reception: &'a Reception,
    /// The bot's own user id.
    bot: String,
    /// Of users and channels, by id. One that could not be found out is `None`.
    names: Mutex<HashMap<String, Option<String>>>,
    /// The latest messages with files that were stored. A slow download makes Slack repeat one, which must be quick.
    downloaded: Mutex<VecDeque<String>>,
}

impl<'a> Listener<'a> {
    pub(super) async fn sign_in(api: &'a Api, reception: &'a Reception) -> Result<Self, Problem> {
        match api.call("auth.test", &[]).await {
            Ok(me) => {
                let (names, downloaded) = Default::default();
                Ok(Self { api, reception, bot: text(&me["user_id"]).into(), names, downloaded })
            }
            Err(error) => Err(api::problem(error, "check the bot token: it starts with xoxb-").await),
        }
    }

    /// Returns once an event is stored, if it is one to store.
    pub(super) async fn event(&self, event: &Value) -> Result<(), Error> {
        match text(&event["type"]) {
            "message" | "app_mention" => self.message(text(&event["channel"]), event).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn message(&self, channel: &str, message: &Value) -> Result<(), Error> {
        let (ts, user) = (text(&message["ts"]), text(&message["user"]));
        let is_speech = SPEECH.contains(&text(&message["subtype"])) && ![channel, ts, user].contains(&"");
        // Answering other bots could go on for ever. An edit that adds a mention comes as a new `app_mention`.
        if !is_speech || user == self.bot || message["bot_id"].is_string() || message["edited"].is_object() {
            return Ok(());
        }
        let chat = self.chat(channel, user).await;
        if !self.reception.is_allowed(&chat).await? {
            return self.reception.receive(&chat, vec![self.bare(message)], None).await;
        }
        let id = format!("{channel}/{ts}");
        if self.downloaded.lock().contains(&id) {
            return Ok(());
        }
        let root = message["thread_ts"].as_str().unwrap_or(ts);
        let thread = Thread { root: root.into(), address: format!("{channel}/{root}") };
        self.reception
            .receive_in_thread(&chat, &thread, self.incoming(message).await, self.root(channel, root))
            .await?;
        if message["files"].is_array() {
            let mut downloaded = self.downloaded.lock();
            downloaded.push_front(id);
            downloaded.truncate(MAX_DOWNLOADED);
        }
        Ok(())
    }

    async fn chat(&self, channel: &str, user: &str) -> Chat {
        if channel.starts_with('D') {
            let title = self.user_name(user).await.unwrap_or(user.into());
            return Chat { title, aliases: vec![user.into()], ..Chat::new(channel, ChatKind::Direct) };
        }
        let name = self.name(channel, "conversations.info", "channel", &["/channel/name"]).await;
        Chat { title: name.map_or(channel.into(), |name| format!("#{name}")), ..Chat::new(channel, ChatKind::Channel) }
    }

    /// A message with the names that are known, and without its files.
    fn bare(&self, message: &Value) -> Incoming {
        let (ts, written) = (text(&message["ts"]), text(&message["text"]));
        let known = |id: &str| self.names.lock().get(id).cloned().flatten();
        let user = message["user"].as_str().or(message["bot_id"].as_str()).unwrap_or_default();
        let sender = Sender { name: known(user), ..Sender::new(user) };
        let at = ts.parse::<f64>().map_or(self.reception.now(), |seconds| Timestamp((seconds * 1000.0) as i64));
        let named = spans(written).any(|span| span == Span::User(&self.bot)) || message["parent_user_id"] == self.bot;
        let said = readable(written, &self.bot, |id| known(id).unwrap_or(id.into()));
        Incoming { named, ..Incoming::new(ts, sender, at, said) }
    }

    async fn incoming(&self, message: &Value) -> Incoming {
        let mentioned = spans(text(&message["text"])).filter_map(|span| match span {
            Span::User(user) => Some(user),
            _ => None,
        });
        let users: Vec<_> = mentioned.take(MAX_MENTIONS_NAMED).chain(message["user"].as_str()).collect();
        futures_util::future::join_all(users.into_iter().map(|user| self.user_name(user))).await;

        let mut incoming = self.bare(message);
        let deadline = tokio::time::Instant::now() + CONTENT_TIMEOUT;
        for file in message["files"].as_array().into_iter().flatten() {
            let (media_type, mut bytes) = (text(&file["mimetype"]), None);
            if media_type.starts_with("image/") && file["is_external"] != true && incoming.images.len() < MAX_IMAGES {
                let download = self.api.download(text(&file["url_private"]), MAX_IMAGE_BYTES);
                bytes = tokio::time::timeout_at(deadline, download).await.ok().flatten();
            }
            match bytes {
                Some(bytes) => incoming.images.push(Image { media_type: media_type.into(), bytes: bytes.into() }),
                None => incoming.remarks.push(format!("the attached file {} is not available", file["name"])),
            }
        }
        incoming
    }

    async fn root(&self, channel: &str, ts: &str) -> Option<Root> {
        let arguments = [("channel", channel), ("ts", ts), ("limit", "1"), ("include_all_metadata", "true")];
        let reply = timeout(CONTENT_TIMEOUT, self.api.call("conversations.replies", &arguments)).await;
        let reply =
            match reply.map_err(|_| "it took too long".to_owned()).and_then(|it| it.map_err(|it| it.to_string())) {
                Ok(reply) => reply,
                Err(why) => {
                    self.reception.report(format_args!("a thread goes without its first message: {why}"));
                    return None;
                }
            };
        let root = reply["messages"].as_array()?.iter().find(|message| message["ts"] == ts)?;
        let is_ours = root["user"] == self.bot && root["metadata"]["event_type"] == METADATA_TYPE;
        Some(match text(&root["metadata"]["event_payload"]["entry"]).parse().ok().filter(|_| is_ours) {
            Some(entry) => Root::Answer(entry),
            None => Root::Message(self.incoming(root).await.into()),
        })
    }

    async fn user_name(&self, user: &str) -> Option<String> {
        self.name(user, "users.info", "user", &["/user/profile/display_name", "/user/real_name", "/user/name"]).await
    }

    async fn name(&self, id: &str, method: &str, argument: &str, fields: &[&str]) -> Option<String> {
        if let Some(known) = self.names.lock().get(id) {
            return known.clone();
        }
        let reply = timeout(NAME_TIMEOUT, self.api.call(method, &[(argument, id)])).await.ok().and_then(Result::ok);
        let found =
            fields.iter().filter_map(|field| reply.as_ref()?.pointer(field)?.as_str()).find(|it| !it.is_empty());
        let mut names = self.names.lock();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.entry(id.into()).or_insert(found.map(Into::into)).clone()
    }
}
