//! What a command changes about a conversation as its run starts.

use std::path::PathBuf;

use abide::{Document, Error, ModelId, Reader, Settings, Tx};

use crate::setup::agent::Guarded;

/// The flags that were given, and the configuration's guard. All else stays as the conversation has it.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub(crate) model: Option<ModelId>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) guarded: Guarded,
}

impl Changes {
    fn applied_to(&self, old: &Settings) -> Settings {
        let (new, old) = (self.clone(), old.clone());
        Settings { model: new.model.or(old.model), cwd: new.cwd.or(old.cwd), tools: new.tools.or(old.tools), ..old }
    }

    /// Whether they would make a difference.
    pub(crate) fn matter(&self, reader: &Reader<'_>) -> Result<bool, Error> {
        let settings = Settings::of(reader)?;
        Ok(self.applied_to(&settings) != *settings || self.change_guard(reader)?)
    }

    fn change_guard(&self, reader: &Reader<'_>) -> Result<bool, Error> {
        let stored = reader.document(Guarded::doc().of(reader.conversation().tree.root()))?;
        Ok(*stored.unwrap_or_default() != self.guarded)
    }

    pub(crate) fn apply(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        if self.change_guard(tx)? {
            let root = tx.conversation().tree.root();
            tx.edit(Guarded::doc().of(root), |guarded| guarded.clone_from(&self.guarded))?;
        }
        tx.edit(Settings::doc(), |settings| *settings = self.applied_to(settings))
    }
}
