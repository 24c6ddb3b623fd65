//! Reading accounts straight from storage.

use std::collections::BTreeSet;

use abide_core::{Address, ConversationId, Document, Engine, Error, Scope, TreeId, storage::Page};

/// How many accounts are read at once: of the whole store, and while looking for some trees among others.
const PAGE: usize = 1000;
const SEEKING_PAGE: usize = 50;

/// Visits the documents of a type in these trees, or in all.
pub(super) async fn each<D: Document>(
    engine: &Engine,
    trees: Option<&BTreeSet<TreeId>>,
    mut visit: impl FnMut(ConversationId, &D),
) -> Result<(), Error> {
    let limit = if trees.is_some() { SEEKING_PAGE } else { PAGE };
    let mut after: Option<Address> = None;
    loop {
        if let Some(trees) = trees {
            let reached = after.as_ref().map_or(TreeId(0), |address| address.scope.tree());
            let Some(&next) = trees.range(reached..).next() else { return Ok(()) };
            if next > reached {
                let last_before = ConversationId { tree: TreeId(next.0 - 1), number: u64::MAX >> 1 };
                after = Some(Address { scope: last_before.into(), kind: D::KIND.into(), key: String::new() });
            }
        }
        let mut page = engine.listed::<D>(Page { after, limit }).await?;
        for (address, document) in &page {
            if let Scope::Conversation(id) = address.scope
                && trees.is_none_or(|trees| trees.contains(&id.tree))
            {
                visit(id, document);
            }
        }
        if page.len() < limit {
            return Ok(());
        }
        after = page.pop().map(|(address, _)| address);
    }
}
