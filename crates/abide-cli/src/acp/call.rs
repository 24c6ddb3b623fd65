//! How one call looks in the editor.

use abide::{app::unambiguous, environment::LOCAL, hooks::ToolUse, view::Status};
use agent_client_protocol::v1::schema::{ToolCall, ToolCallId, ToolCallLocation, ToolKind};

use crate::terminal::text;

/// How many columns of its main argument a call's title has.
const GLIMPSE: usize = 120;

/// A call that has not started, in a conversation with this status.
pub(super) fn pending(id: ToolCallId, call: &ToolUse, status: &Status, is_subagent: bool) -> ToolCall {
    let named = ["pattern", "url"].iter().find_map(|key| call.arguments[key].as_str());
    let gist = named.map_or_else(|| text::gist(call), String::from);
    let gist = if gist == "{}" { String::new() } else { text::glimpse(&unambiguous(&gist), GLIMPSE) };
    let by = if is_subagent { "Subagent: " } else { "" };
    let title = format!("{by}{} {gist}", text::glimpse(&call.tool, GLIMPSE));
    ToolCall::new(id, title.trim_end())
        .name(call.tool.clone())
        .kind(kind(&call.tool))
        .locations(Vec::from_iter(location(call, status)))
        .raw_input(call.arguments.clone())
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "read" | "read_rest" => ToolKind::Read,
        "write" | "edit" => ToolKind::Edit,
        "grep" | "find" | "find_tools" | "recall" | "web_search" => ToolKind::Search,
        "bash" | "process" | "run_code" => ToolKind::Execute,
        "web_fetch" => ToolKind::Fetch,
        "subagent" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

/// The file that the editor can follow the call to, which must be on this machine.
fn location(call: &ToolUse, status: &Status) -> Option<ToolCallLocation> {
    let is_local = status.settings.environment.as_deref().is_none_or(|name| name == LOCAL);
    let takes_path = ["read", "write", "edit", "grep", "find"].contains(&&*call.tool);
    let path = call.arguments["path"].as_str().filter(|path| is_local && takes_path && !path.starts_with('~'))?;
    let directory = status.sharing.as_ref().map_or(&status.settings.cwd, |sharing| &sharing.cwd);
    let path = directory.clone().unwrap_or_default().join(path);
    let line = call.arguments["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
    path.is_absolute().then(|| ToolCallLocation::new(path).line(line))
}
