//! Tool calls: waiting, running and finished.

use abide::{
    Approval, Entry,
    message::ToolResult,
    view::{CallState, CallView, Stream, View},
};
use ratatui::{
    style::Stylize,
    text::{Line, Span},
};

use super::{BRIEF_ROWS, DIM, Look, RED, Rows, YELLOW, images, marked, one_line, wrap};
use crate::terminal::text;

/// `earlier` are the entries before the result, newest first, among which is its call.
pub(super) fn finished<'a>(result: &ToolResult, earlier: impl Iterator<Item = &'a Entry>, look: Look) -> Rows {
    let call = earlier.filter_map(Entry::reply).take(1).flat_map(|it| it.calls()).find(|call| call.id == result.call);
    let gist = call.map(|call| text::gist(&call.tool_use())).unwrap_or_default();
    let (mark, state, style) = match result.error {
        Some(error) => ("✗ ".red(), text::call_error(error), RED),
        None => ("✓ ".green(), "", DIM),
    };
    let mut output = look.inset().head(&plain(&result.text()), style, BRIEF_ROWS);
    output.extend(images(&result.content));
    marked(mark, [heading(&result.tool, &gist, state, look), barred(output)].concat())
}

pub(super) fn running(call: &CallView, view: &View, look: Look) -> Rows {
    let state = match call.state {
        CallState::AwaitingApproval => "needs approval",
        CallState::Parked => "waiting",
        CallState::Checking | CallState::Running => "",
    };
    let output = look.inset().tail(&plain(view.stream(Stream::Output(call.task))), DIM);
    marked("○ ".cyan(), [heading(&call.call.tool, &text::gist(&call.call), state, look), barred(output)].concat())
}

/// Nothing of the arguments is left out, and nothing in them is invisible.
pub(super) fn approval(approval: &Approval, view: &View, look: Look) -> Rows {
    let caller = if approval.conversation == view.id { "" } else { " in a subagent" };
    let title = format!("{} needs approval{caller}: {}", approval.tool, approval.reason);
    let arguments = text::unambiguous(&format!("{:#}", approval.arguments));
    let place = format!("It would run in {}.", approval.place);
    let rows =
        [look.text(&title, YELLOW.bold()), wrap::exactly(&[arguments.into()], look.width), look.text(&place, DIM)]
            .concat();
    let mut rows = wrap::prefixed(rows, "┃ ".yellow(), "┃ ".yellow());
    rows.push(Line::default());
    rows
}

fn heading(tool: &str, gist: &str, state: &'static str, look: Look) -> Rows {
    let mut spans = vec![one_line(tool).bold()];
    spans.extend((!state.is_empty()).then(|| format!(" ({state})").yellow()));
    if look.is_detailed {
        spans.push(format!(" {gist}").into());
        return wrap::words(&spans, look.width);
    }
    let room = look.width.saturating_sub(spans.iter().map(Span::width).sum::<usize>() + 1);
    spans.push(format!(" {}", one_line(&text::glimpse(gist, room))).into());
    vec![spans.into()]
}

fn barred(rows: Rows) -> Rows {
    wrap::prefixed(rows, "│ ".dim(), "│ ".dim())
}

fn plain(output: &str) -> String {
    output.lines().map(text::plain_output).collect::<Vec<_>>().join("\n")
}
