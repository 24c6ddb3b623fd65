//! Conversations that people other than the operator can write to.

use std::{path::PathBuf, sync::Arc};

use abide_core::{Document, Error, Reader, Request, Tx};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Conversation, NewConversation, policy::Line};

/// Marks a tree as shared, for good, with its subagents and forks. There, only [harmless](crate::Tool::harmless) tools
/// run without approval, file access stays inside one directory, and runs are [shorter](crate::Limits::shared_rounds).
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sharing {
    /// Where tools work. Without one, a dependant has its source's, and any other tree an empty directory of its own. A
    /// directory in the settings was not chosen with strangers in mind, so it never counts.
    pub cwd: Option<PathBuf>,
}

impl Document for Sharing {
    const KIND: &str = "abide.sharing";
}

impl Sharing {
    /// How the tree at hand is shared, if it is.
    pub fn of(reader: &Reader<'_>) -> Result<Option<Arc<Self>>, Error> {
        reader.document(Self::doc().of(reader.conversation().tree.root()))
    }
}

/// Shares a tree, and sets how if that is given.
#[derive(Serialize, Deserialize)]
pub(crate) struct Share(Option<Sharing>);

impl Request for Share {
    const KIND: &str = "abide.share";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        tx.edit(Sharing::doc().of(tx.conversation().tree.root()), |sharing| {
            if let Some(new) = &self.0 {
                sharing.clone_from(new);
            }
        })
    }
}

impl NewConversation {
    /// Makes it [shared](Sharing) from the start.
    pub fn shared(self, sharing: Sharing) -> Self {
        let share = Share(Some(sharing));
        self.init(move |tx| share.admit(tx))
    }
}

impl Conversation {
    /// How its tree is shared, if it is. A dependant that was given no directory has its source's.
    pub async fn sharing(&self) -> Result<Option<Arc<Sharing>>, Error> {
        Ok(Line::of(self).await?.sharing().map(Arc::new))
    }

    /// Makes its tree [shared](Sharing), unless it is. Call this before letting anyone but the operator write to it.
    pub async fn share(&self) -> Result<(), Error> {
        if self.read(Sharing::of).await?.is_some() {
            Ok(())
        } else {
            self.engine().request(self.id(), &Share(None)).await
        }
    }

    /// Makes its tree shared, and sets [where its tools work](Sharing::cwd).
    pub async fn share_in(&self, cwd: Option<PathBuf>) -> Result<(), Error> {
        self.engine().request(self.id(), &Share(Some(Sharing { cwd }))).await
    }
}
