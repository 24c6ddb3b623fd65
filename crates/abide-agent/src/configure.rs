//! The requests that change a conversation's settings, its sharing and its name.

use abide_core::{Document, Error, Request, Tx};
use abide_vocabulary::{Settings, SettingsPatch, Sharing};
use serde::{Deserialize, Serialize};

/// Applies a patch to the settings as they are when it is admitted.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Configure(pub SettingsPatch);

impl Request for Configure {
    const KIND: &str = "abide.configure";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        let new = self.0.applied_to(&*Settings::of(tx)?)?;
        tx.edit(Settings::doc(), |settings| *settings = new)
    }
}

/// Replaces the settings, unless they are no longer the `old` ones.
#[derive(Serialize, Deserialize)]
pub struct ReplaceSettings {
    /// What the sender saw.
    pub old: Settings,
    /// What they made of that.
    pub new: Settings,
}

impl Request for ReplaceSettings {
    const KIND: &str = "abide.replace_settings";
    type Verdict = bool;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<bool, Error> {
        if *Settings::of(tx)? != self.old {
            return Ok(false);
        }
        tx.edit(Settings::doc(), |settings| settings.clone_from(&self.new))?;
        Ok(true)
    }
}

/// Shares a tree, and sets how if that is given.
#[derive(Serialize, Deserialize)]
pub struct Share(pub Option<Sharing>);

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

/// Gives a top-level conversation another name.
#[derive(Serialize, Deserialize)]
pub struct Rename(pub String);

impl Request for Rename {
    const KIND: &str = "abide.rename";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        tx.rename(&self.0)
    }
}
