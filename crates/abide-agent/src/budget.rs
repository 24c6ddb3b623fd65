//! Caps on spending: a conversation's, a guest's for a day, and the store's for a day.
//!
//! A tree gets a running total, in its root's notes, when it first has a budget for life. Whatever spans trees is read
//! from the ledger's sums. A request that no cap applies to pays nothing for either.

use abide_core::{ConversationId, Document, Error, Failure, Reader, TaskContext, Tx, is_default, storage::Page};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Day, Invocation, ModelRequest, Usage,
    inbox::RunNotes,
    ledger::{Account, Amount, Sum},
};

/// The code of a run or a compaction that a budget stopped.
pub(crate) const CODE: &str = "budget";

/// The code of one that could not be held to a budget in dollars.
pub(crate) const NO_PRICE: &str = "no_price";

/// What may be spent on models, summaries and tools.
///
/// Once either figure is reached no request starts, and runs end with `budget`. Requests that are under way finish,
/// so the total can pass it by their cost. Raise it, and continue the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// The most tokens, as [`Usage::tokens`] counts them.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Option<u64>,
    /// The most US dollars. A model whose prices are not known is then not asked.
    #[serde(skip_serializing_if = "is_default")]
    pub dollars: Option<f64>,
}

/// The budget of a top-level conversation, from which its subagents, threads and members' forks spend too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cap {
    /// The conversation whose settings hold it.
    pub conversation: ConversationId,
    /// Its figures.
    pub budget: Budget,
    /// Whether they are for each day, as a chat's are, and not for life.
    pub is_daily: bool,
    #[serde(skip)]
    pub(crate) has_dependants: bool,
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

    /// The figure that has been reached, if one has.
    fn reached_by(self, spent: Amount) -> Option<String> {
        match (self.tokens, self.dollars) {
            (Some(most), _) if spent.tokens >= most => Some(format!("{} of {most} tokens", spent.tokens)),
            (_, Some(most)) if spent.dollars >= most => Some(format!("${:.4} of ${most}", spent.dollars)),
            _ => None,
        }
    }
}

/// Why a request may not be made, if it may not. Whoever can write to the conversation may read the reason.
pub(crate) async fn refusal(
    task: &TaskContext,
    invocation: &Invocation,
    request: &ModelRequest,
) -> Result<Option<Failure>, Error> {
    let (agent, caps, person) = (&invocation.harness().agent, &invocation.terms.caps, &request.person);
    let mut daily = Vec::new();
    if !is_default(&agent.limits.daily_budget) {
        daily.push((agent.limits.daily_budget, Sum::Store));
    }
    if !person.is_operator() && !is_default(&agent.limits.guest_budget) {
        daily.push((agent.limits.guest_budget, Sum::Guest(person.name().into())));
    }
    if daily.is_empty() && caps.is_empty() {
        return Ok(None);
    }
    daily.extend(caps.iter().filter(|cap| cap.is_daily).map(|cap| (cap.budget, Sum::Family(cap.conversation.tree))));
    let mut budgets = daily.iter().map(|(budget, _)| budget).chain(caps.iter().map(|cap| &cap.budget));
    if budgets.any(|budget| budget.dollars.is_some()) && agent.cost(&request.model, &Usage::default()).is_none() {
        return Ok(Some(no_price(request)));
    }

    let for_life = Vec::from_iter(caps.iter().filter(|cap| !cap.is_daily));
    let spans_all_days = for_life.iter().any(|cap| cap.has_dependants);
    if spans_all_days || !daily.is_empty() {
        agent.sums.refresh(task.engine(), spans_all_days).await?;
        // The sums hear of a flush a moment after the gate does.
        agent.sums.note(task.conversation(), &*task.read(Account::of).await?);
    }
    for cap in for_life {
        let dependants = agent.sums.get(&Sum::Dependants(cap.conversation.tree));
        if let Some(figures) = cap.budget.reached_by(dependants.plus(tree_total(task, invocation, cap).await?)) {
            let message = match cap.conversation {
                own if own.tree == task.conversation().tree => {
                    format!("the budget is spent ({figures}); raise it, and continue the run")
                }
                source => format!(
                    "the budget is spent ({figures}) in conversation {source}, which this one follows; raise it \
                     there, and continue the run"
                ),
            };
            return Ok(Some(Failure::new(CODE, message)));
        }
    }
    let reached = daily.iter().find_map(|(budget, sum)| Some((sum, budget.reached_by(agent.sums.get(sum))?)));
    Ok(reached.map(|(sum, figures)| {
        let what = match sum {
            // The store's figures are not a guest's to see.
            Sum::Store => "today's budget for all conversations is spent".into(),
            Sum::Guest(_) => format!("your budget for today is spent ({figures})"),
            _ => format!("this chat's budget for today is spent ({figures})"),
        };
        let now = invocation.now();
        let minutes = Day::of(now).end().since(now).as_secs().div_ceil(60);
        Failure::new(CODE, format!("{what}; it is renewed at midnight UTC, in {} h {} min", minutes / 60, minutes % 60))
    }))
}

fn no_price(request: &ModelRequest) -> Failure {
    let (model, provider, id) = (&request.model, &request.model.provider, &request.model.id);
    let setting = format!("`price` under [providers.{provider}.models.{id:?}]");
    Failure::new(
        NO_PRICE,
        format!("a budget in dollars applies, and {model} has no price; set {setting}, or budget tokens"),
    )
}

/// What the tree that has this budget has spent itself.
async fn tree_total(task: &TaskContext, invocation: &Invocation, cap: &Cap) -> Result<Usage, Error> {
    let owner = invocation.harness().conversation_by_id(cap.conversation);
    match owner.read(running_total).await {
        Ok(Some(total)) => Ok(total),
        Ok(None) if cap.conversation.tree == task.conversation().tree => start_total(task).await,
        // Another process may hold that tree, so it starts its total at its own next request.
        Ok(None) => Ok(owner.tree_usage().await?.total()),
        Err(Error::NotFound(_)) => crate::ledger::kept_total(task.engine(), cap.conversation.tree).await,
        Err(error) => Err(error),
    }
}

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
        let documents: Vec<_> = members.iter().map(|id| tx.document(Account::doc().of(*id))).collect();
        let mut total = Usage::default();
        for account in documents {
            total += account?.map(|account| account.spending().total()).unwrap_or_default();
        }
        set_total(tx, total).map(|()| total)
    })
    .await
}
