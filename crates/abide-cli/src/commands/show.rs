//! `abide show`.

use std::collections::BTreeSet;

use abide::{
    Entry, EntryRange,
    app::{UNDO_KIND, script_of},
    kind,
    message::{Block, Stop},
    tools::FileChange,
    view::View,
};
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::ls::State;
use crate::{
    session::{PAGE, Session},
    setup::{Access, Setup},
    terminal::{self, BOLD, CYAN, DIM, RED, Reader, YELLOW, approval, diff, nested, paint, script, text},
    work::how_to_continue,
};

/// How many lines of a tool's result are shown without `--json`.
const RESULT_LINES: usize = 20;

/// How many columns of its structured value.
const VALUE_COLUMNS: usize = 300;

pub(super) async fn show(setup: Setup, name: &str, json: bool) -> Result<()> {
    let session = Session::open(setup, Access::Read).await?;
    let result = print(&session, name, json).await;
    session.close_after(result).await
}

pub(super) async fn markdown(setup: Setup, name: &str) -> Result<()> {
    let session = Session::open(setup, Access::Read).await?;
    let result = async { terminal::print_exactly(&session.operator.markdown(&session.find(name).await?).await?) };
    session.close_after(result.await.map(drop)).await
}

#[derive(Serialize)]
struct WithText<'a> {
    #[serde(flatten)]
    entry: &'a Entry,
    text: String,
}

async fn print(session: &Session, name: &str, json: bool) -> Result<()> {
    let conversation = session.find(name).await?;
    // Stopping where this view does gives one moment's transcript, however fast another process writes.
    let view = conversation.view().await?;
    let Some(newest) = view.entries.last().map(|entry| entry.id) else {
        terminal::note(format_args!("{name} has no entries yet."));
        return Ok(());
    };
    let mut last = None;
    let mut changing = BTreeSet::new();
    loop {
        let page = conversation.entries(EntryRange::ALL.after(last).through(newest).first(PAGE)).await?;
        for entry in &page {
            let reader = match json {
                true => terminal::print_json(&WithText { entry, text: entry.text() })?,
                false if entry.kind == FileChange::KIND => {
                    changing.extend(FileChange::of(entry).map(|change| change.call));
                    continue;
                }
                false if entry.result().and(entry.task).is_some_and(|call| changing.remove(&call)) => {
                    let files = session.operator.diff_of_result(&conversation, entry.id).await?;
                    let changes: String = diff::glimpse(&files).iter().map(|line| format!("  {line}\n")).collect();
                    terminal::print_line(&(render(entry) + &changes))?
                }
                false => terminal::print_line(&render(entry))?,
            };
            if reader == Reader::Gone {
                return Ok(());
            }
        }
        last = page.last().map(|entry| entry.id);
        if page.len() < PAGE {
            break;
        }
    }
    if !json {
        for line in unfinished(session, name, &view).await? {
            terminal::print_line(&line)?;
        }
    }
    Ok(())
}

/// A heading, and the content indented below it, so that no text can pass for another entry.
fn render(entry: &Entry) -> String {
    let mut heading = vec![paint(BOLD, &entry.kind)];
    heading.extend(entry.author.iter().chain(entry.result().map(|result| &result.tool)).map(|who| text::safe(who)));
    heading.extend(entry.reply().map(|reply| text::safe(&reply.model.to_string())));
    heading.extend(mark(entry).map(|mark| paint(YELLOW, format_args!("[{mark}]"))));
    heading.push(paint(DIM, format_args!(" {}  {}", entry.id, text::local_time(entry.at))));

    let mut lines: Vec<_> = entry.text().trim_end().lines().map(text::safe).collect();
    if entry.result().is_some() && lines.len() > RESULT_LINES {
        let left_out = paint(DIM, format_args!("… {} more lines, which --json shows", lines.len() - RESULT_LINES));
        lines.splice(RESULT_LINES / 2..lines.len() - RESULT_LINES / 2, [left_out]);
    }
    if let Some(reply) = entry.reply() {
        lines.splice(..0, reply.blocks.iter().filter_map(thought));
        for call in reply.calls() {
            let arguments = text::safe(&call.arguments.replace('\n', " "));
            lines.extend(call_lines(&call.name, &call.tool_use().arguments, &arguments));
        }
        if let Stop::Error(why) = &reply.stop {
            lines.extend(why.lines().map(|line| paint(RED, line)));
        }
    }
    if entry.kind == kind::REPAIR {
        lines.extend(text::repair(entry).lines().map(text::safe));
    } else if entry.kind == kind::APPROVAL
        && let Some(tool) = entry.data["tool"].as_str()
    {
        let arguments = text::unambiguous(&entry.data["arguments"].to_string());
        lines.extend(call_lines(tool, &entry.data["arguments"], &arguments));
        lines.extend(entry.data["note"].as_str().into_iter().flat_map(str::lines).map(text::safe));
    } else if entry.kind == kind::QUESTION {
        lines.push(text::safe(&terminal::question::record(entry)));
    } else if entry.nested_calls().is_some() || entry.tool_value().is_some() {
        lines.splice(..0, nested_lines(entry));
        let value =
            entry.tool_value().map(|value| text::glimpse(&text::unambiguous(&value.to_string()), VALUE_COLUMNS));
        lines.extend(value.map(|value| paint(DIM, format_args!("(value) {value}"))));
    } else if !entry.data.is_null() && entry.kind != UNDO_KIND && entry.late_call().is_none() {
        lines.push(text::unambiguous(&entry.data.to_string()));
    }
    heading.join(" ").replace('\n', " ") + &lines.iter().map(|line| format!("\n  {line}")).collect::<String>() + "\n"
}

/// A call with its script, or else with its arguments as they are `written`.
fn call_lines(tool: &str, arguments: &Value, written: &str) -> Vec<String> {
    let bullet = paint(CYAN, format_args!("● {tool}"));
    let Some(code) = script_of(tool, arguments) else { return vec![format!("{bullet} {written}")] };
    [bullet].into_iter().chain(script::painted(code, usize::MAX).iter().map(|line| format!("  {line}"))).collect()
}

fn nested_lines(result: &Entry) -> Vec<String> {
    let Some(outline) = result.nested_calls() else { return Vec::new() };
    let calls = nested::chosen(&outline, usize::MAX);
    let total = nested::total(&outline, calls.len()).map(|total| paint(DIM, format_args!("  {total}")));
    calls.into_iter().map(|(depth, call)| terminal::outlined(depth + 1, call)).chain(total).collect()
}

/// The start of some reasoning. A block without text only carries a signature.
fn thought(block: &Block) -> Option<String> {
    let Block::Thinking { text, .. } = block else { return None };
    let start = text::glimpse(text.trim(), terminal::width().saturating_sub(14));
    (!start.is_empty()).then(|| paint(DIM, format_args!("(thinking) {start}")))
}

fn mark(entry: &Entry) -> Option<&str> {
    match entry.reply().map(|reply| &reply.stop) {
        Some(Stop::Aborted) => Some("aborted"),
        Some(Stop::Length) => Some("cut"),
        Some(Stop::Error(_)) => Some("failed"),
        _ if entry.kind == kind::APPROVAL => entry.data["outcome"].as_str(),
        _ if entry.kind == kind::REPAIR => entry.data["reason"].as_str(),
        _ => entry.result()?.error.map(text::call_error),
    }
}

/// What is not in the entries yet.
async fn unfinished(session: &Session, name: &str, view: &View) -> Result<Vec<String>> {
    let setup = &session.setup;
    let status = &view.status;
    let mut lines = Vec::new();
    if !view.answer.is_empty() {
        lines.push(format!("{} {}", paint(BOLD, kind::ASSISTANT), paint(YELLOW, "[unfinished]")));
        lines.extend(view.answer.lines().map(|line| format!("  {}", text::safe(line))));
    }
    lines.extend(status.inbox.iter().map(|item| paint(DIM, format_args!("Queued: {}", text::glimpse(&item.text, 80)))));
    let retry = status.run.as_ref().and_then(|run| run.retry.as_ref());
    lines.extend(retry.map(|retry| paint(YELLOW, format_args!("To be retried: {}", retry.error))));
    for pending in &status.approvals {
        lines.push(approval::with_command(pending, session).await);
    }
    lines.extend(status.questions.iter().map(|open| terminal::question::with_command(open, setup)));
    let state = match (State::of(session, view).await?, &status.failure) {
        (State::Busy, _) => {
            Some(if status.run.is_some() { "A run is in progress." } else { "A call is running." }.into())
        }
        (State::Interrupted, _) => {
            Some(format!("The run was interrupted. To finish it: {}", setup.command(&["resume"])))
        }
        (_, Some(failure)) => {
            let advice = how_to_continue(session, &session.harness.conversation_by_id(view.id), name, failure).await?;
            Some(format!("No answer: {}\n{advice}", failure.message))
        }
        _ => None,
    };
    lines.extend(state.map(|state| paint(YELLOW, state)));
    Ok(lines)
}
