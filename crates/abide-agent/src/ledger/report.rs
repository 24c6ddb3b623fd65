//! Summing the ledger for a person who asks.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use abide_core::{Address, ConversationId, ConversationRecord, Document, Engine, Error, TreeId, storage::Page};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Account, Closed, Day, Item, Line, erased, scan};
use crate::{Harness, ModelId, Spending, Usage};

const PAGE: usize = 1000;
/// How many accounts of format 1, which are not listed, are looked up at once.
const LOOKUPS: usize = 16;

/// Something to tell spending apart by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// The day, in UTC.
    Day,
    /// The model, or the tool that reported it.
    Model,
    /// The person whose input caused it.
    Person,
    /// The top-level conversation.
    Conversation,
}

impl FromStr for By {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim() {
            "day" => Ok(Self::Day),
            "model" => Ok(Self::Model),
            "person" => Ok(Self::Person),
            "conversation" => Ok(Self::Conversation),
            _ => {
                Err(Error::invalid(format!("spending is grouped by day, model, person or conversation, not {text:?}")))
            }
        }
    }
}

/// Which part of the ledger to sum. The default is all of it, in one figure.
#[derive(Clone, Debug, Default)]
pub struct UsageQuery {
    /// The first day.
    pub since: Option<Day>,
    /// The last day.
    pub until: Option<Day>,
    /// What gets a row of its own.
    pub by: Vec<By>,
    /// Only these trees. Without a list, erased ones count too.
    pub trees: Option<BTreeSet<TreeId>>,
}

/// What a [`UsageQuery`] found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageRows {
    /// All of it.
    #[serde(flatten)]
    pub spending: Spending,
    /// The groups that were asked for, in the order of their keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<UsageRow>,
}

/// What one group spent. It has the keys that were asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct UsageRow {
    /// The day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<Day>,
    /// The person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub person: Option<String>,
    /// The top-level conversation, which may have been erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<ConversationId>,
    /// The model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelId>,
    /// The tool, in place of a model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// What was spent.
    pub usage: Usage,
}

type Key = (Option<Day>, Option<String>, Option<ConversationId>, Option<ModelId>, Option<String>);

impl UsageQuery {
    fn key(&self, id: ConversationId, day: Day, line: &Line) -> Key {
        let has = |by| self.by.contains(&by);
        let (model, tool) = match &line.item {
            _ if !has(By::Model) => (None, None),
            Item::Model(model) => (Some(model.clone()), None),
            Item::Tool(tool) => (None, Some(tool.clone())),
        };
        let person = has(By::Person).then(|| line.person.name().into());
        (has(By::Day).then_some(day), person, has(By::Conversation).then(|| id.tree.root()), model, tool)
    }
}

impl Harness {
    /// What all conversations have spent, erased ones included.
    pub async fn usage(&self) -> Result<Spending, Error> {
        Ok(self.usage_by(&UsageQuery::default()).await?.spending)
    }

    /// Sums a part of the ledger. It loads no conversation.
    pub async fn usage_by(&self, query: &UsageQuery) -> Result<UsageRows, Error> {
        let (mut spending, mut groups) = (Spending::default(), BTreeMap::<Key, Usage>::new());
        let is_wanted = |day: &Day| query.since.is_none_or(|it| it <= *day) && query.until.is_none_or(|it| *day <= it);
        let mut add = |id, account: &Account| {
            let Some(day) = account.day.filter(is_wanted) else { return };
            for line in &account.lines {
                *spending.of_item(&line.item) += line.usage;
                if !query.by.is_empty() {
                    *groups.entry(query.key(id, day, line)).or_default() += line.usage;
                }
            }
        };
        let living = each_living(self.engine(), query.trees.as_ref(), &mut add).await?;
        if query.trees.is_none() {
            // An erasure that was interrupted has made its copy, and left the tree.
            erased::each(self.engine(), query.since, |id, account| {
                if !living.contains(&id) {
                    add(id, account);
                }
            })
            .await?;
        }
        let row = |((day, person, conversation, model, tool), usage)| UsageRow {
            day,
            person,
            conversation,
            model,
            tool,
            usage,
        };
        Ok(UsageRows { spending, rows: groups.into_iter().map(row).collect() })
    }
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

    for tree in trees.map_or(vec![None], |trees| trees.iter().copied().map(Some).collect()) {
        let mut page = Page { after: None, limit: PAGE };
        loop {
            let mut records = engine.conversations(tree, page).await?;
            page.after = records.get(PAGE - 1).map(|last| last.id);
            records.retain(|record| !record.erased && !found.contains(&record.id));
            let mut lookups = stream::iter(records).map(|record| of_format_1(engine, record)).buffered(LOOKUPS);
            while let Some(looked_up) = lookups.next().await {
                if let Some((id, account)) = looked_up? {
                    found.insert(id);
                    visit(id, &account);
                }
            }
            if page.after.is_none() {
                break;
            }
        }
    }
    Ok(found)
}

async fn of_format_1(engine: &Engine, record: ConversationRecord) -> Result<Option<(ConversationId, Account)>, Error> {
    let address = Address { scope: record.id.into(), kind: Account::KIND.into(), key: String::new() };
    let Some((_, Some(value))) = engine.revisions(&address, 1).await?.pop() else { return Ok(None) };
    let account: Account = serde_json::from_value(value)?;
    // It has made its first request since the listed ones were read.
    Ok(Some((record.id, if account.day.is_some() { account } else { account.dated(Day::of(record.created_at)) })))
}
