//! Putting a conversation out of the lists. Nothing else about it changes.

use std::collections::BTreeSet;

use abide_core::{Document, EntryId, EntryRange, Error, ForkPolicy, Request, TreeId, Tx, storage::Page};
use abide_vocabulary::kind;
use serde::{Deserialize, Serialize};

use crate::handles::{Conversation, Harness};

/// How many of the entries since are searched for an input.
const MOST_SEARCHED: usize = 200;

/// An input brings a conversation back by being later than this, so no run has to look here.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Archived {
    through: Option<EntryId>,
}

impl Document for Archived {
    const KIND: &str = "abide.archived";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
    const LISTED: bool = true;
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Archive(pub(super) bool);

impl Request for Archive {
    const KIND: &str = "abide.archive";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        if tx.conversation() != tx.conversation().tree.root() {
            return Err(Error::invalid("a subagent is archived with its top-level conversation"));
        }
        let through = tx.newest_entry()?;
        match self.0 {
            true => tx.edit(Archived::doc(), |archived| archived.through = through),
            false => tx.retire(Archived::doc()).map(drop),
        }
    }
}

impl Harness {
    /// The trees that have been archived, found without loading any. An input may have brought some back since.
    pub async fn once_archived(&self) -> Result<BTreeSet<TreeId>, Error> {
        Ok(self.listed::<Archived>(Page::ALL).await?.iter().map(|(address, _)| address.scope.tree()).collect())
    }
}

impl Conversation {
    /// Puts it out of the usual lists until its next input, or brings it back. Its runs and schedules go on, and it keeps
    /// its name.
    pub async fn set_archived(&self, is_archived: bool) -> Result<(), Error> {
        self.request(&Archive(is_archived)).await
    }

    /// Whether it was [archived](Self::set_archived), and has had no input since.
    pub async fn is_archived(&self) -> Result<bool, Error> {
        let Some(archived) = self.document(Archived::doc()).await? else { return Ok(false) };
        let since = EntryRange::ALL.after(archived.through).last(MOST_SEARCHED);
        Ok(self.engine().entries(self.id(), since).await?.iter().all(|entry| entry.kind != kind::USER))
    }
}
