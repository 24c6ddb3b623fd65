//! Many watchers on one conversation.
//!
//! A conversation has one library watch however many follow it. Each update is serialized once, into a short log that
//! they all read at their own pace. A watcher is thus only a position, and one that falls off the log gets a snapshot.

mod feed;
mod log;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use abide_harness::{Conversation, ConversationId};
use axum::{body::Bytes, http::StatusCode};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use self::{feed::Feed, log::Log};
use crate::http::{Refusal, Result};

/// How long a watch may be silent. Proxies close idle connections, and only a write finds a dead one.
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(crate) struct Feeds {
    open: Mutex<HashMap<ConversationId, Weak<Feed>>>,
    seats: Arc<Semaphore>,
    limit: usize,
}

impl Feeds {
    pub(crate) fn new(limit: usize) -> Self {
        Self { open: Mutex::default(), seats: Arc::new(Semaphore::new(limit.min(Semaphore::MAX_PERMITS))), limit }
    }

    pub(crate) fn watchers(&self) -> usize {
        self.limit.min(Semaphore::MAX_PERMITS) - self.seats.available_permits()
    }

    /// A place among the watchers.
    pub(crate) fn seat(&self) -> Result<OwnedSemaphorePermit> {
        self.seats.clone().try_acquire_owned().map_err(|_| {
            let message = format!("this server has its limit of {} watchers; try again later", self.limit);
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too_many_watchers", message)
        })
    }

    /// Starts to follow a conversation after the event `last_seen`, and with `tree` the version of its tree too.
    pub(crate) async fn join(&self, conversation: &Conversation, last_seen: &str, tree: bool) -> Result<Watcher> {
        let seat = self.seat()?;
        let feed = self.feed(conversation);
        let mut log = feed.log().await?;
        let position = log.borrow_and_update().position_of(last_seen);
        Ok(Watcher { log, position, versions: tree.then(|| feed.versions()), _held: (feed, seat) })
    }

    fn feed(&self, conversation: &Conversation) -> Arc<Feed> {
        let mut open = self.open.lock();
        let running = open.get(&conversation.id()).and_then(Weak::upgrade).filter(|feed| feed.is_running());
        running.unwrap_or_else(|| {
            open.retain(|_, feed| feed.strong_count() > 0);
            let feed = Feed::start(conversation.clone());
            open.insert(conversation.id(), Arc::downgrade(&feed));
            feed
        })
    }
}

pub(crate) struct Watcher {
    log: watch::Receiver<Log>,
    /// The number of the last event that it was given.
    position: Option<u64>,
    versions: Option<watch::Receiver<Option<Bytes>>>,
    _held: (Arc<Feed>, OwnedSemaphorePermit),
}

impl Watcher {
    /// The next server-sent event, until the feed ends.
    pub(crate) async fn next(&mut self) -> Option<Bytes> {
        loop {
            if let Some((number, event)) = self.log.borrow_and_update().after(self.position) {
                self.position = Some(number);
                return Some(event);
            }
            let version = async {
                let versions = self.versions.as_mut()?;
                versions.changed().await.ok()?;
                versions.borrow_and_update().clone()
            };
            tokio::select! {
                Some(event) = version => return Some(event),
                changed = self.log.changed() => changed.ok()?,
                () = tokio::time::sleep(KEEP_ALIVE) => return Some(Bytes::from_static(b": keep-alive\n\n")),
            }
        }
    }
}
