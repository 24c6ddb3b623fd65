//! A conversation's view and its latest deltas, as the bytes that watchers are sent.

use std::{collections::VecDeque, sync::OnceLock};

use abide_harness::{Change, Error, Update, View};
use axum::body::Bytes;
use serde::Serialize;

use crate::wire::hide_attached;

/// How far a watcher may fall behind, in bytes of deltas, before it is cheaper to send it a snapshot.
const BACKLOG_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Log {
    /// Tells this log's event ids from those of any other, here or in another process.
    epoch: u64,
    /// The number of the newest event, which `view` includes.
    newest: u64,
    view: Option<View>,
    /// The view as an event, made for the first watcher that needs it.
    snapshot: OnceLock<Option<Bytes>>,
    deltas: VecDeque<Bytes>,
    delta_bytes: usize,
    /// Why there will be no more.
    pub(super) failure: Option<Error>,
}

/// Compact JSON has no line breaks, so it is one `data` line whatever text it holds.
pub(super) fn event(name: &str, fields: &str, data: &impl Serialize) -> Result<Bytes, Error> {
    Ok(format!("event: {name}\n{fields}data: {}\n\n", serde_json::to_string(data)?).into())
}

impl Log {
    pub(super) fn new(epoch: u64) -> Self {
        Self { epoch, ..Self::default() }
    }

    pub(super) fn has_started(&self) -> bool {
        self.view.is_some()
    }

    pub(super) fn record(&mut self, mut update: Update<View, Change>) -> Result<(), Error> {
        // All watchers get the same bytes, whatever their roles.
        match &mut update {
            Update::Snapshot(view) => view.entries.iter_mut().for_each(hide_attached),
            Update::Delta(changes) => {
                for change in changes {
                    if let Change::Entry(entry) = change {
                        hide_attached(entry);
                    }
                }
            }
        }
        self.newest += 1;
        self.snapshot.take();
        let changes = match update {
            Update::Delta(changes) => changes,
            Update::Snapshot(view) => {
                self.view = Some(view);
                self.deltas = VecDeque::new();
                self.delta_bytes = 0;
                return Ok(());
            }
        };
        if let Some(view) = &mut self.view {
            changes.iter().try_for_each(|change| view.apply(change))?;
        }
        while self.delta_bytes > BACKLOG_BYTES
            && let Some(oldest) = self.deltas.pop_front()
        {
            self.delta_bytes -= oldest.len();
        }
        let delta = event("delta", &self.id_field(), &changes)?;
        self.delta_bytes += delta.len();
        self.deltas.push_back(delta);
        Ok(())
    }

    fn id_field(&self) -> String {
        format!("id: {:x}-{}\n", self.epoch, self.newest)
    }

    /// The number of the event with this id, if it is one of this log's.
    pub(super) fn position_of(&self, id: &str) -> Option<u64> {
        id.strip_prefix(&format!("{:x}-", self.epoch))?.parse().ok().filter(|number| *number <= self.newest)
    }

    /// What a watcher at `position` is sent next, with its number, unless it has everything.
    pub(super) fn after(&self, position: Option<u64>) -> Option<(u64, Bytes)> {
        let missed = position.and_then(|position| usize::try_from(self.newest - position).ok());
        match position.zip(missed.and_then(|missed| self.deltas.len().checked_sub(missed))) {
            _ if self.failure.is_some() => None,
            Some((position, index)) => Some((position + 1, self.deltas.get(index)?.clone())),
            None => {
                let write = || event("snapshot", &(self.id_field() + "retry: 1000\n"), self.view.as_ref()?).ok();
                Some((self.newest, self.snapshot.get_or_init(write).clone()?))
            }
        }
    }
}
