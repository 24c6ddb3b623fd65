//! Keeping the chat informed of one conversation, across lost connections.

use std::{sync::Arc, time::Duration};

use abide::ConversationId;
use anyhow::{Result, anyhow};
use futures_util::StreamExt;
use tokio::{sync::Notify, time::sleep};

use super::{
    backend::{Backend, Seen, Unreachable},
    worker::{News, Post},
};

pub(super) const RETRY_DELAY: Duration = Duration::from_millis(500);

/// A refusal, such as of a revoked token, is unlikely to pass soon.
const DELAY_AFTER_REFUSAL: Duration = Duration::from_secs(5);

/// The least time between two fetches of the details.
const DETAILS_INTERVAL: Duration = Duration::from_millis(400);

pub(super) async fn follow(backend: Arc<dyn Backend>, id: ConversationId, post: Post) {
    let stale = Notify::new();
    let updates = async {
        loop {
            let error = relay(&*backend, id, &post, &stale).await.err();
            let delay =
                if error.as_ref().is_none_or(|it| it.is::<Unreachable>()) { RETRY_DELAY } else { DELAY_AFTER_REFUSAL };
            let error = error.unwrap_or_else(|| anyhow!("the server has closed the connection"));
            post.send(News::Offline(id, format!("{error:#}"))).ok();
            sleep(delay).await;
        }
    };
    let details = async {
        loop {
            stale.notified().await;
            // Whatever keeps these from being read stops the watch too, which tells of it.
            if let Ok(details) = backend.details(id).await {
                post.send(News::Details(id, details)).ok();
            }
            sleep(DETAILS_INTERVAL).await;
        }
    };
    tokio::join!(updates, details);
}

async fn relay(backend: &dyn Backend, id: ConversationId, post: &Post, stale: &Notify) -> Result<()> {
    let mut watch = backend.watch(id).await?;
    stale.notify_one();
    while let Some(seen) = watch.next().await {
        match seen? {
            Seen::Update(update) => drop(post.send(News::Update(id, update))),
            Seen::Tree => stale.notify_one(),
        }
    }
    Ok(())
}
