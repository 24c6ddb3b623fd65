//! Which conversations inherit whose entries.

use std::collections::BTreeMap;

use abide_core::{ConversationId, Error, storage::Page};

use super::records::PAGE;
use crate::Harness;

/// The store's forks, by the conversation that wrote the entry at which each was cut.
#[derive(Default)]
pub(super) struct Lineage {
    forks: BTreeMap<ConversationId, Vec<Heir>>,
    last_read: Option<ConversationId>,
}

/// A conversation that inherits another's entries.
#[derive(Clone, Copy)]
pub(super) struct Heir {
    pub(super) id: ConversationId,
    /// The highest number that it inherits.
    pub(super) through: u64,
    erased: bool,
}

impl Lineage {
    pub(super) async fn read(harness: &Harness) -> Result<Self, Error> {
        let mut lineage = Self::default();
        lineage.catch_up(harness).await.map(|()| lineage)
    }

    /// Adds the forks that have been made since.
    pub(super) async fn catch_up(&mut self, harness: &Harness) -> Result<(), Error> {
        loop {
            let records = harness.engine().conversations(None, Page { after: self.last_read, limit: PAGE }).await?;
            let Some(last) = records.last() else { return Ok(()) };
            self.last_read = Some(last.id);
            for record in &records {
                if let Some(fork) = record.fork {
                    let heir = Heir { id: record.id, through: fork.at.number, erased: record.erased };
                    self.forks.entry(fork.source).or_default().push(heir);
                }
            }
        }
    }

    /// The forks of `source`, their forks and so on, each before its own forks. Erased ones are left out.
    pub(super) fn heirs(&self, source: ConversationId) -> Vec<Heir> {
        let mut heirs = self.forks.get(&source).cloned().unwrap_or_default();
        let mut next = 0;
        while let Some(&Heir { id, through, .. }) = heirs.get(next) {
            // A fork that is cut at its source's own entry has all that its source inherits.
            heirs.extend(self.forks.get(&id).into_iter().flatten().map(|fork| Heir { through, ..*fork }));
            next += 1;
        }
        heirs.retain(|heir| !heir.erased);
        heirs
    }
}
