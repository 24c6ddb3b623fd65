//! What users and channels are called.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::timeout;

use super::api::Api;
use crate::SendError;

/// An event must be acknowledged within three seconds, and a name is not worth missing that.
const TIMEOUT: Duration = Duration::from_secs(1);

const MAX_NAMES: usize = 10_000;

/// By id. One that Slack will not tell is `None`.
#[derive(Default)]
pub(super) struct Names(Mutex<HashMap<String, Option<String>>>);

impl Names {
    pub(super) fn known(&self, id: &str) -> Option<String> {
        self.0.lock().get(id).cloned().flatten()
    }

    pub(super) async fn of_user(&self, api: &Api, id: &str) -> Option<String> {
        self.find(api, id, "users.info", "user", &["/user/profile/display_name", "/user/real_name", "/user/name"]).await
    }

    pub(super) async fn of_channel(&self, api: &Api, id: &str) -> Option<String> {
        self.find(api, id, "conversations.info", "channel", &["/channel/name"]).await
    }

    async fn find(&self, api: &Api, id: &str, method: &str, argument: &str, fields: &[&str]) -> Option<String> {
        if let Some(known) = self.0.lock().get(id) {
            return known.clone();
        }
        let reply = match timeout(TIMEOUT, api.call(method, &[(argument, id)])).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(SendError::Rejected(_))) => Default::default(),
            // That may pass, so the next message asks again.
            _ => return None,
        };
        let found = fields.iter().filter_map(|field| reply.pointer(field)?.as_str()).find(|it| !it.is_empty());
        let mut names = self.0.lock();
        if names.len() >= MAX_NAMES {
            names.clear();
        }
        names.entry(id.into()).or_insert(found.map(Into::into)).clone()
    }
}
