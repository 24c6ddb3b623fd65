//! Finding out whether a write would succeed, by making one.

use std::time::Duration;

use tokio::{
    sync::{Mutex, watch},
    time::{Instant, sleep_until, timeout},
};

use super::{Engine, Shared};
use crate::{
    Error, TreeId,
    storage::{Lease, StorageError},
};

/// The least time between two probes, so that asking often does not keep the disk busy.
const PACE: Duration = Duration::from_millis(100);

/// How long a probe may take.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Health {
    /// Why the latest attempt at a write failed, if it did.
    failure: watch::Sender<Option<StorageError>>,
    /// When the latest probe that succeeded was begun. It is held for the length of a probe.
    probed_at: Mutex<Option<Instant>>,
}

impl Health {
    pub(super) fn note_write(&self, failure: Option<&StorageError>) {
        self.failure.send_if_modified(|known| std::mem::replace(known, failure.cloned()).as_ref() != failure);
    }

    async fn failure(&self) -> Option<StorageError> {
        self.failure.subscribe().wait_for(Option::is_some).await.ok()?.clone()
    }
}

impl Engine {
    /// Fails, with the cause, unless a write would succeed now. It flushes an empty batch, which callers that ask
    /// together share. A store that is open for reading only has to answer a read.
    pub async fn check_health(&self) -> Result<(), Error> {
        let shared = &self.shared;
        shared.check_open()?;
        let unavailable = |why: &str| Error::from(StorageError::Unavailable(why.into()));
        if shared.storage.lease() == Lease::Lapsed {
            return Err(unavailable("this process has lost its lease on the store; check the database"));
        }
        tokio::select! {
            biased;
            Some(cause) = shared.health.failure() => Err(cause.into()),
            probed = timeout(PATIENCE, shared.probe()) => {
                probed.map_err(|_| unavailable("the store did not answer in time; check its disk or its server"))?
            }
        }
    }
}

impl Shared {
    async fn probe(&self) -> Result<(), Error> {
        if self.storage.is_read_only() {
            return Ok(self.storage.versions(vec![TreeId::STORE]).await.map(drop)?);
        }
        let asked_at = Instant::now();
        let mut probed_at = self.health.probed_at.lock().await;
        match *probed_at {
            Some(at) if at > asked_at => return Ok(()),
            Some(at) => sleep_until(at + PACE).await,
            None => {}
        }
        let begun_at = Instant::now();
        self.queue.probe().await?;
        *probed_at = Some(begun_at);
        Ok(())
    }
}
