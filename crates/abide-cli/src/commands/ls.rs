//! `abide ls`.

use std::num::NonZeroUsize;

use abide::{
    app::{ConversationSummary, Filter, label},
    kind,
    models::Usage,
    record::ConversationRecord,
    view::View,
};
use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::{
    session::{PAGE, Session},
    setup::{Access, Setup},
    terminal::{self, BOLD, CYAN, DIM, RED, Reader, YELLOW, paint, text},
};

pub(super) const NONE_YET: &str = "There are no conversations yet. `abide run` or `abide chat` starts one.";

/// How many top-level conversations a table has, unless it is told.
const USUAL_LIMIT: usize = 50;

/// How many trees are read at once.
const AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Ls {
    /// Only those whose name or title holds this
    filter: Option<String>,
    /// The most top-level conversations to list [default: 50, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// List the archived ones instead
    #[arg(long)]
    archived: bool,
    /// Print one object a line
    #[arg(long)]
    json: bool,
}

/// A conversation as it stands.
struct Row {
    record: ConversationRecord,
    view: View,
    state: State,
    /// For a top-level one, with its subagents.
    spent: Usage,
}

pub(super) async fn ls(setup: Setup, args: Ls) -> Result<()> {
    let Some(session) = Session::open_if_used(setup, Access::Read).await? else {
        terminal::note(NONE_YET);
        return Ok(());
    };
    let result = list(&session, args).await;
    session.close_after(result).await
}

async fn list(session: &Session, Ls { filter, limit, archived, json }: Ls) -> Result<()> {
    let filter = Filter { text: filter, archived };
    let mut room = limit.map_or(if json { usize::MAX } else { USUAL_LIMIT }, NonZeroUsize::get);
    let mut before = None;
    let mut width = None;
    loop {
        // A whole page is asked for, since only within one is the order exact.
        let mut page = session.operator.list(&filter, before, PAGE).await?;
        let has_more = page.items.len() > room || page.next.is_some();
        page.items.truncate(room);
        if page.items.is_empty() && before.is_none() {
            let is_unused = session.operator.records(abide::Page { after: None, limit: 1 }).await?.is_empty();
            terminal::note(if is_unused { NONE_YET } else { "None are listed. Try another filter, or --archived." });
            return Ok(());
        }
        let trees = stream::iter(&page.items).map(|top| rows_of_tree(session, top)).buffered(AT_ONCE);
        let rows: Vec<Row> = trees.try_concat().await?;
        if !json && width.is_none() {
            let widest = rows.iter().map(|row| name(&row.record).width()).max().unwrap_or(0).clamp(12, 40);
            let heading =
                format!("{:widest$}  {:11}  {:16}  {:>8}  LAST INPUT", "CONVERSATION", "STATE", "ACTIVE", "COST");
            terminal::print_line(&paint(BOLD, heading))?;
            width = Some(widest);
        }
        for row in &rows {
            let reader = match width {
                Some(width) => terminal::print_line(&line(row, width))?,
                None => terminal::print_json(&object(row, archived))?,
            };
            if reader == Reader::Gone {
                return Ok(());
            }
        }
        room -= page.items.len();
        before = page.next;
        if has_more && room == 0 && limit.is_none() {
            terminal::note(format_args!("These are the newest {USUAL_LIMIT}. --limit lists more."));
        }
        if before.is_none() || room == 0 {
            return Ok(());
        }
    }
}

/// A top-level conversation, and then its subagents.
async fn rows_of_tree(session: &Session, top: &ConversationSummary) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut total = Usage::default();
    for record in session.harness.conversation_by_id(top.id).tree().await? {
        let view = match session.harness.conversation_by_id(record.id).view().await {
            // It has just been erased.
            Err(abide::Error::NotFound(_)) => return Ok(Vec::new()),
            view => view?,
        };
        let spent = view.status.usage.total();
        total += spent;
        rows.push(Row { state: State::of(session, &view).await?, record, view, spent });
    }
    if top.fork.is_some() {
        // It may stand for earlier versions.
        total = session.harness.conversation_by_id(top.id).tree_usage().await?.total();
    }
    if let Some(row) = rows.first_mut() {
        row.spent = total;
        row.record.name.clone_from(&top.name);
    }
    Ok(rows)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Idle,
    Busy,
    Waiting,
    Interrupted,
    Aborted,
    Failed,
}

impl State {
    pub(super) async fn of(session: &Session, view: &View) -> Result<Self> {
        let status = &view.status;
        let has_work = status.run.is_some() || !status.calls.is_empty();
        Ok(match (has_work, &status.failure) {
            _ if !status.approvals.is_empty() || !status.questions.is_empty() => Self::Waiting,
            (true, _) if session.is_attended(view.id.tree).await? => Self::Busy,
            (true, _) => Self::Interrupted,
            (false, Some(failure)) if failure.code == "aborted" => Self::Aborted,
            (false, Some(_)) => Self::Failed,
            (false, None) => Self::Idle,
        })
    }

    fn look(self) -> (&'static str, anstyle::Style) {
        match self {
            Self::Idle => ("idle", DIM),
            Self::Busy => ("busy", CYAN),
            Self::Waiting => ("waiting", YELLOW),
            Self::Interrupted => ("interrupted", YELLOW),
            Self::Aborted => ("aborted", DIM),
            Self::Failed => ("failed", RED),
        }
    }
}

fn name(record: &ConversationRecord) -> String {
    let indent = if record.owner.is_some() { "└ " } else { "" };
    format!("{indent}{}", text::safe(&label(record).replace(['\n', '\t'], " ")))
}

fn active_at(record: &ConversationRecord, view: &View) -> abide::Timestamp {
    view.entries.last().map_or(record.created_at, |entry| entry.at.max(record.created_at))
}

fn line(Row { record, view, state, spent }: &Row, width: usize) -> String {
    let input = view.entries.iter().rfind(|entry| entry.kind == kind::USER).map(text::said).unwrap_or_default();
    let (word, style) = state.look();
    // Without a price, the cost is not known.
    let cost = match spent.cost {
        0.0 => "-".into(),
        ..0.01 => "<$0.01".into(),
        dollars => format!("${dollars:.2}"),
    };
    format!(
        "{}  {}  {}  {cost:>8}  {}",
        text::padded(&name(record), width),
        paint(style, format_args!("{word:11}")),
        text::local_time(active_at(record, view)),
        text::safe(&text::glimpse(&input, terminal::width().saturating_sub(width + 44).max(20))),
    )
}

fn object(Row { record, view, state, spent }: &Row, archived: bool) -> serde_json::Value {
    json!({
        "id": record.id,
        "name": record.name,
        "state": state.look().0,
        "created_at": record.created_at,
        "active_at": active_at(record, view),
        "model": view.status.settings.model,
        "thinking": view.status.settings.thinking,
        "budget": view.status.settings.budget,
        "shared": view.status.sharing.is_some(),
        "cwd": view.status.sharing.as_ref().map_or(&view.status.settings.cwd, |sharing| &sharing.cwd),
        "environment": view.status.settings.environment,
        "owner": record.owner.as_ref().map(|owner| json!({ "conversation": owner.conversation, "task": owner.task })),
        "fork": record.fork.map(|fork| json!({ "parent": fork.parent, "at": fork.at })),
        "approvals": view.status.approvals,
        "questions": view.status.questions,
        "failure": view.status.failure,
        "usage": view.status.usage,
        "cost": spent.cost,
        "archived": archived,
    })
}
