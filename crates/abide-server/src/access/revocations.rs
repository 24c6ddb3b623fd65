//! Tells long requests that their token is gone. Another process may have revoked it, so the store is polled: once for
//! all of them, and only while there are any.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use abide_agent::Error;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Fingerprint, Tokens};

const POLL: Duration = Duration::from_secs(1);

/// A token's requests learn of its end when its sender is dropped. There is a map only while it is being polled.
type InUse = Option<HashMap<Fingerprint, watch::Sender<()>>>;

#[derive(Clone)]
pub(crate) struct Revocations {
    tokens: Tokens,
    in_use: Arc<Mutex<InUse>>,
}

impl Revocations {
    pub(crate) fn new(tokens: Tokens) -> Self {
        Self { tokens, in_use: Arc::default() }
    }

    /// Returns once this token has been revoked.
    pub(super) fn of(&self, token: Fingerprint) -> impl Future<Output = ()> + Send + use<> {
        let mut in_use = self.in_use.lock();
        let in_use = in_use.get_or_insert_with(|| {
            tokio::spawn(self.clone().poll());
            HashMap::new()
        });
        let mut alive = in_use.entry(token).or_default().subscribe();
        async move { alive.changed().await.unwrap_or_default() }
    }

    /// Ends the requests of all tokens that the store no longer has.
    pub(crate) async fn check(&self) -> Result<(), Error> {
        // A token that comes into use during the read may be too new to be in its result.
        let suspects: Vec<_> = self.in_use.lock().iter().flat_map(HashMap::keys).copied().collect();
        let valid: HashSet<_> = self.tokens.fingerprints().await?.into_iter().collect();
        if let Some(in_use) = &mut *self.in_use.lock() {
            suspects.iter().filter(|token| !valid.contains(token)).for_each(|token| drop(in_use.remove(token)));
        }
        Ok(())
    }

    async fn poll(self) {
        loop {
            tokio::time::sleep(POLL).await;
            if let Err(error) = self.check().await {
                tracing::debug!("cannot look for revoked tokens: {error}");
            }
            let is_unused = |in_use: &mut HashMap<_, watch::Sender<()>>| {
                in_use.retain(|_, alive| !alive.is_closed());
                in_use.is_empty()
            };
            if self.in_use.lock().take_if(is_unused).is_some() {
                return;
            }
        }
    }
}
