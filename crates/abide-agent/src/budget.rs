//! A cap on what a tree may spend.
//!
//! A tree gets a running total, in its root's notes, when it first has a budget. Others pay nothing for this.

use abide_core::{Document, Error, Failure, Reader, TaskContext, Tx, is_default, storage::Page};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Settings, Spending, Usage, inbox::RunNotes};

/// What a top-level conversation may spend in its life, with its subagents, summaries and tools.
///
/// Once either figure is reached no request starts, and runs end with `budget`. Requests that are under way finish,
/// so the total can pass it by their cost. Raise it, and continue the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// The most tokens, as [`Usage::tokens`] counts them.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
    /// The most US dollars. A model whose prices are not known costs nothing here.
    #[serde(skip_serializing_if = "is_default")]
    pub dollars: Option<f64>,
}

impl Budget {
    /// A budget in tokens.
    pub fn tokens(tokens: u64) -> Self {
        Self { tokens: Some(tokens), dollars: None }
    }

    /// A budget in US dollars.
    pub fn dollars(dollars: f64) -> Self {
        Self { tokens: None, dollars: Some(dollars) }
    }

    /// The budget of the tree at hand.
    pub(crate) fn of(reader: &Reader<'_>) -> Result<Self, Error> {
        Ok(Settings::of_root(reader)?.budget)
    }

    /// Why no request may start, if none may.
    pub(crate) async fn refusal(self, task: &TaskContext) -> Result<Option<Failure>, Error> {
        if is_default(&self) {
            return Ok(None);
        }
        let spent = match task.read(running_total).await? {
            Some(spent) => spent,
            None => start_total(task).await?,
        };
        let figures = match (self.tokens, self.dollars) {
            (Some(most), _) if spent.tokens() >= most => format!("{} of {most} tokens", spent.tokens()),
            (_, Some(most)) if spent.cost >= most => format!("${:.4} of ${most}", spent.cost),
            _ => return Ok(None),
        };
        Ok(Some(Failure::new(CODE, format!("the budget is spent ({figures}); raise it, and continue the run"))))
    }
}

/// The code of a run or a compaction that the budget stopped.
pub(crate) const CODE: &str = "budget";

fn running_total(reader: &Reader<'_>) -> Result<Option<Usage>, Error> {
    Ok(reader.document(RunNotes::doc().of(reader.conversation().tree.root()))?.and_then(|notes| notes.tree_spent))
}

fn set_total(tx: &mut Tx<'_>, total: Usage) -> Result<(), Error> {
    tx.edit(RunNotes::doc().of(tx.conversation().tree.root()), |notes| notes.tree_spent = Some(total))
}

/// Adds to the running total, if the tree has one.
pub(crate) fn count(tx: &mut Tx<'_>, usage: Usage) -> Result<(), Error> {
    let Some(mut total) = running_total(tx)? else { return Ok(()) };
    total += usage;
    set_total(tx, total)
}

/// Adds up what was spent before there was a budget. A subagent that is too new to be listed has spent nothing: its
/// first request comes here too.
async fn start_total(task: &TaskContext) -> Result<Usage, Error> {
    task.gate().await?;
    let (mut members, mut page) = (Vec::new(), Page { after: None, limit: 500 });
    while let records = task.engine().conversations(Some(task.conversation().tree), page).await?
        && let Some(last) = records.last()
    {
        page.after = Some(last.id);
        members.extend(records.iter().map(|record| record.id));
    }
    task.commit(|tx| {
        if let Some(total) = running_total(tx)? {
            return Ok(total);
        }
        // Asking for all before giving up on one lets them be loaded together.
        let documents: Vec<_> = members.iter().map(|id| tx.document(Spending::doc().of(*id))).collect();
        let mut total = Usage::default();
        for spending in documents {
            total += spending?.map(|spending| spending.total()).unwrap_or_default();
        }
        set_total(tx, total).map(|()| total)
    })
    .await
}
