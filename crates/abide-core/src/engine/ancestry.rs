//! Who wrote the entries that a fork inherits.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::Engine;
use crate::{
    ConversationId, Error, Fork,
    storage::{Found, Key},
};

const MOST_REMEMBERED: usize = 50_000;

/// A conversation that wrote a part of a line of entries, and the last number that the line has of it.
pub(super) type Segment = (ConversationId, u64);

pub(super) fn segment_of(fork: &Fork) -> Segment {
    (fork.source, fork.at.number)
}

/// What conversations were forked from. That never changes, so a long chain of forks is read once.
#[derive(Default)]
pub(crate) struct Ancestry(Mutex<BTreeMap<ConversationId, Option<Segment>>>);

impl Engine {
    /// This segment and those before it, newest first, as far back as the number `from`.
    pub(super) async fn ancestry(&self, mut next: Option<Segment>, from: u64) -> Result<Vec<Segment>, Error> {
        let mut segments = Vec::new();
        while let Some(segment) = next.filter(|(_, through)| *through >= from) {
            segments.push(segment);
            next = self.segment_before(segment.0).await?;
        }
        Ok(segments)
    }

    pub(super) async fn segment_before(&self, source: ConversationId) -> Result<Option<Segment>, Error> {
        if let Some(known) = self.shared.ancestry.0.lock().get(&source) {
            return Ok(*known);
        }
        let Some(Found::Conversation(stored)) =
            self.find(source, vec![Key::Conversation(source)]).await?.pop().flatten()
        else {
            return Err(Error::NotFound(format!("conversation {source}, from which entries are inherited")));
        };
        let before = stored.record.fork.as_ref().map(segment_of);
        let mut known = self.shared.ancestry.0.lock();
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(source, before);
        Ok(before)
    }
}
