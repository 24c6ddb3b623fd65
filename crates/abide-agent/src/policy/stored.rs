//! The part of a tree's policy that is in neither its settings nor its sharing.

use std::sync::Arc;

use abide_core::{ConversationId, Doc, Document, Error, ForkPolicy, Reader, Request, TreeId, Tx, is_default};
use abide_vocabulary::Settings;
use serde::{Deserialize, Serialize};

use super::{Grant, Layer, Rule};

/// A tree keeps this many grants. The oldest goes first, and is then asked about again.
const MOST_GRANTS: usize = 200;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stored {
    /// What the host that took in the latest input required. It holds whichever process carries the work on.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) host: Option<Arc<Layer>>,
    /// Only a chat has one.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) channel: Option<Arc<Layer>>,
    /// The conversation, in another tree, whose policy this one follows.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) source: Option<ConversationId>,
    /// The trees of that source and of its own sources, from whose budgets this one spends.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) payers: Vec<TreeId>,
    /// Whether it is a later version of its source, whose budget is then the only one.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_version: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) has_dependants: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) grants: Vec<Grant>,
}

impl Document for Stored {
    const KIND: &str = "abide.policy";
    const FORK: ForkPolicy = ForkPolicy::Fresh;
}

impl Stored {
    fn at(reader: &Reader<'_>) -> Doc<Self> {
        Self::doc().of(reader.conversation().tree.root())
    }

    /// That of the tree at hand.
    pub(crate) fn of(reader: &Reader<'_>) -> Result<Arc<Self>, Error> {
        Ok(reader.document(Self::at(reader))?.unwrap_or_default())
    }

    pub(crate) fn is_of_chat(&self) -> bool {
        self.channel.is_some()
    }

    /// A tree to which nothing applies gets no document.
    pub(super) fn change(tx: &mut Tx<'_>, change: impl FnOnce(&mut Self)) -> Result<(), Error> {
        let old = Self::of(tx)?;
        let mut new = Self::clone(&old);
        change(&mut new);
        if new == *old { Ok(()) } else { tx.overwrite(Self::at(tx), |stored| *stored = new) }
    }

    /// Takes the rules of the host through which an input came. They replace the last ones only between the top-level
    /// conversation's runs, so that no run loses a guard halfway.
    pub(crate) fn take_host(tx: &mut Tx<'_>, host: &Layer, starts_run: bool) -> Result<(), Error> {
        let replaces = starts_run && tx.conversation() == tx.conversation().tree.root();
        if replaces {
            forget_copied_list(tx, |tool| host.rule(tool) == Rule::Ask)?;
        }
        Self::change(tx, |stored| {
            let new =
                stored.host.as_ref().filter(|_| !replaces).map_or_else(|| host.clone(), |old| old.with_asks_of(host));
            stored.host = (!new.tools.is_empty() || new.sandbox).then(|| new.into());
        })
    }

    /// For a run that the program itself starts, as opposed to one that it takes in for someone.
    pub(crate) fn drop_copied_list(tx: &mut Tx<'_>) -> Result<(), Error> {
        forget_copied_list(tx, |_| true)
    }

    fn take_channel(tx: &mut Tx<'_>, channel: Layer, source: Option<ConversationId>) -> Result<(), Error> {
        Self::drop_copied_list(tx)?;
        // A chat gets a new conversation only once its old one is erased.
        if let Some(erased) = Self::of(tx)?.source.filter(|old| source.is_some_and(|new| new != *old)) {
            super::chain::keep_bequest(tx, erased)?;
        }
        Self::change(tx, |stored| {
            stored.channel = Some(channel.into());
            if let Some(source) = source {
                stored.source = Some(source);
                stored.payers = vec![source.tree];
            }
        })
    }

    pub(crate) fn add_grant(tx: &mut Tx<'_>, grant: &Grant) -> Result<(), Error> {
        Self::change(tx, |stored| {
            stored.grants.retain(|old| old != grant);
            stored.grants.push(grant.clone());
            stored.grants.drain(..stored.grants.len().saturating_sub(MOST_GRANTS));
        })
    }

    /// A command may quote entries that are no longer what they were.
    pub(crate) fn forget_granted_commands(tx: &mut Tx<'_>) -> Result<(), Error> {
        Self::change(tx, |stored| stored.grants.retain(|grant| grant.command.is_none()))
    }
}

/// Makes the tree at hand a chat, or changes what its channel allows.
pub fn set_channel_rules(tx: &mut Tx<'_>, rules: &Settings, source: Option<ConversationId>) -> Result<(), Error> {
    Stored::take_channel(tx, Layer::new(rules.tools.as_deref(), rules.needs_approval.iter().flatten()), source)
}

/// Removes the host's list that format 1 kept in the settings, if all of its tools can go.
fn forget_copied_list(tx: &mut Tx<'_>, can_go: impl Fn(&String) -> bool) -> Result<(), Error> {
    if Settings::of(tx)?.host_needs_approval.as_ref().is_some_and(|tools| tools.iter().all(can_go)) {
        tx.edit(Settings::doc(), |settings| settings.host_needs_approval = None)?;
    }
    Ok(())
}

/// Tells a tree that others spend from its budget.
#[derive(Serialize, Deserialize)]
pub(crate) struct AddDependant;

impl Request for AddDependant {
    const KIND: &str = "abide.add_dependant";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        Stored::change(tx, |stored| stored.has_dependants = true)
    }
}

/// Takes back all that was allowed for the rest of a conversation.
#[derive(Serialize, Deserialize)]
pub struct ForgetGrants;

impl Request for ForgetGrants {
    const KIND: &str = "abide.forget_grants";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        Stored::change(tx, |stored| stored.grants.clear())
    }
}
