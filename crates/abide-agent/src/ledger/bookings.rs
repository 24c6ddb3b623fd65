//! Reading the ledger without loading a tree.

use std::collections::BTreeSet;

use abide_core::{Address, ConversationId, ConversationRecord, Document, Engine, Error, TreeId, storage::Page};
use abide_vocabulary::{Day, Person, Spending, Usage};
use futures_util::{StreamExt, TryStreamExt, future::BoxFuture, stream};

use super::{Account, Closed, Expense, erased, scan};

const PAGE: usize = 1000;
/// How many accounts of format 1, which are not listed, are looked up at once.
const LOOKUPS: usize = 16;

/// What one conversation spent on one thing for one person in one day.
pub struct Booking<'a> {
    /// The conversation, which may have been erased.
    pub conversation: ConversationId,
    /// The day.
    pub day: Day,
    /// Whose input caused it.
    pub person: &'a Person,
    /// What was paid for.
    pub expense: &'a Expense,
    /// How much.
    pub usage: Usage,
}

/// Visits the bookings of these trees, or of all, erased ones included. Days before `since` are left out.
pub fn each_booking<'a>(
    engine: &'a Engine,
    trees: Option<&'a BTreeSet<TreeId>>,
    since: Option<Day>,
    visit: &'a mut (dyn FnMut(Booking<'_>) + Send),
) -> BoxFuture<'a, Result<(), Error>> {
    let mut visit_lines = move |conversation, account: &Account| {
        let Some(day) = account.day.filter(|day| Some(*day) >= since) else { return };
        for line in &account.lines {
            visit(Booking { conversation, day, person: &line.person, expense: &line.item, usage: line.usage });
        }
    };
    Box::pin(async move {
        let living = each_living(engine, trees, &mut visit_lines).await?;
        if trees.is_some() {
            return Ok(());
        }
        // An erasure that was interrupted has made its copy, and left the tree.
        let unless_living = |id, account: &Account| {
            if !living.contains(&id) {
                visit_lines(id, account);
            }
        };
        erased::each(engine, since, unless_living).await
    })
}

/// What a tree's conversations have spent.
pub async fn spending_of_tree(engine: &Engine, tree: TreeId) -> Result<Spending, Error> {
    let mut spending = Spending::default();
    let mut add = |booking: Booking<'_>| *booking.expense.within(&mut spending) += booking.usage;
    each_booking(engine, Some(&BTreeSet::from([tree])), None, &mut add).await?;
    Ok(spending)
}

/// Visits every account of the conversations that have not been erased, and returns those that have any.
pub(super) async fn each_living(
    engine: &Engine,
    trees: Option<&BTreeSet<TreeId>>,
    mut visit: impl FnMut(ConversationId, &Account),
) -> Result<BTreeSet<ConversationId>, Error> {
    // In this order, an account that is closed meanwhile is not counted twice.
    scan::each(engine, trees, |id, Closed(account)| visit(id, account)).await?;
    let mut found = BTreeSet::new();
    scan::each(engine, trees, |id, account: &Account| {
        found.insert(id);
        visit(id, account);
    })
    .await?;

    let known = &found;
    let parts = trees.map_or(vec![None], |trees| trees.iter().copied().map(Some).collect());
    let unlisted = stream::iter(parts).map(|tree| unlisted_accounts(engine, tree, known)).buffered(LOOKUPS);
    let unlisted: Vec<_> = unlisted.boxed().try_concat().await?;
    for (id, account) in unlisted {
        found.insert(id);
        visit(id, &account);
    }
    Ok(found)
}

/// Those of a tree, or of all, that format 1 has left.
async fn unlisted_accounts(
    engine: &Engine,
    tree: Option<TreeId>,
    listed: &BTreeSet<ConversationId>,
) -> Result<Vec<(ConversationId, Account)>, Error> {
    let mut accounts = Vec::new();
    let mut page = Page { after: None, limit: PAGE };
    loop {
        let mut records = engine.conversations(tree, page).await?;
        page.after = records.get(PAGE - 1).map(|last| last.id);
        records.retain(|record| !record.erased && !listed.contains(&record.id));
        let mut lookups = stream::iter(records).map(|record| of_format_1(engine, record)).buffered(LOOKUPS);
        while let Some(looked_up) = lookups.next().await {
            accounts.extend(looked_up?);
        }
        if page.after.is_none() {
            return Ok(accounts);
        }
    }
}

async fn of_format_1(engine: &Engine, record: ConversationRecord) -> Result<Option<(ConversationId, Account)>, Error> {
    let address = Address { scope: record.id.into(), kind: Account::KIND.into(), key: String::new() };
    let Some((_, Some(value))) = engine.revisions(&address, 1).await?.pop() else { return Ok(None) };
    let account: Account = serde_json::from_value(value)?;
    // It has made its first request since the listed ones were read.
    Ok(Some((record.id, if account.day.is_some() { account } else { account.dated(Day::of(record.created_at)) })))
}
