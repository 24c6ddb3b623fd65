//! What erased trees had spent. Totals and limits stand, whatever is erased.

use std::collections::{BTreeMap, BTreeSet};

use abide_core::{Address, ConversationId, Document, DocumentScope, Engine, Error, Scope, TreeId, storage::Page};
use abide_vocabulary::{Day, Usage};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::{Account, bookings::each_living};

const PAGE: usize = 1000;

/// One tree's accounts of one day. The key starts with the day, so that the latest are found without the rest.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Kept {
    accounts: Vec<(ConversationId, Account)>,
}

impl Document for Kept {
    const KIND: &str = "abide.usage.erased";
    const SCOPE: DocumentScope = DocumentScope::Store;
    const LISTED: bool = true;
}

/// All that one tree spent, which still counts against the budget that its dependants share.
#[derive(Clone, Default, Serialize, Deserialize)]
struct KeptTotal {
    total: Usage,
}

impl Document for KeptTotal {
    const KIND: &str = "abide.usage.erased_total";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

pub(super) async fn kept_total(engine: &Engine, tree: TreeId) -> Result<Usage, Error> {
    let doc = KeptTotal::doc().key(tree.root().to_string());
    Ok(engine.read(TreeId::STORE.root(), |reader| reader.document(doc.clone())).await?.unwrap_or_default().total)
}

/// Moves a copy of these trees' accounts out of them, once their work has stopped. It can be repeated.
pub async fn keep_spending(engine: &Engine, trees: &BTreeSet<TreeId>) -> Result<(), Error> {
    try_join_all(trees.iter().map(|tree| super::chats::note_erasure(engine, *tree))).await?;
    let mut days: BTreeMap<(Day, TreeId), Kept> = BTreeMap::new();
    let mut totals: BTreeMap<TreeId, Usage> = BTreeMap::new();
    let keep = |id: ConversationId, account: &Account| {
        let Some(day) = account.day else { return };
        days.entry((day, id.tree)).or_default().accounts.push((id, account.clone()));
        let total = totals.entry(id.tree).or_default();
        account.lines.iter().for_each(|line| *total += line.usage);
    };
    each_living(engine, Some(trees), keep).await?;
    if days.is_empty() {
        return Ok(());
    }
    engine
        .commit(TreeId::STORE.root(), |tx| {
            // Asking for all before giving up on one lets them be loaded together.
            let mut edits = Vec::new();
            for ((day, tree), kept) in &days {
                edits.push(tx.edit(Kept::doc().key(format!("{day} {}", tree.root())), |it| it.clone_from(kept)));
            }
            for (tree, total) in &totals {
                edits.push(tx.edit(KeptTotal::doc().key(tree.root().to_string()), |kept| kept.total = *total));
            }
            edits.into_iter().collect()
        })
        .await
}

/// Visits the accounts of erased trees, from a day on.
pub(super) async fn each(
    engine: &Engine,
    since: Option<Day>,
    mut visit: impl FnMut(ConversationId, &Account),
) -> Result<(), Error> {
    let mut after = since.map(|day| Address { scope: Scope::Store, kind: Kept::KIND.into(), key: day.to_string() });
    loop {
        let mut page = engine.listed::<Kept>(Page { after, limit: PAGE }).await?;
        page.iter().flat_map(|(_, kept)| &kept.accounts).for_each(|(id, account)| visit(*id, account));
        if page.len() < PAGE {
            return Ok(());
        }
        after = page.pop().map(|(address, _)| address);
    }
}
