//! A model that does what an input orders after its `!`. These orders are stored, so they must keep their meaning.

use abide::models::testing::{ChatRequest, Script};
use serde_json::json;

use crate::{formats::agent::Life, world::bash};

/// What each request costs, unless it is ordered to spend.
const TOKENS: u64 = 100;

pub(super) const MCP_TOOL: &str = "mcp__desk__work";

pub(super) fn respond(request: &ChatRequest, life: Life) -> Script {
    let roles = request.roles();
    let new = |role| roles.iter().rev().take_while(|it| **it != "assistant").filter(|it| **it == role).count();
    let order_among = |count| {
        let mut inputs = request.texts("user").into_iter().rev().take(count);
        inputs.find_map(|text| Some(text.rsplit_once('!')?.1.lines().next()?.to_owned())).unwrap_or_default()
    };
    let script = match request.tool_results().pop().filter(|_| new("tool") > 0) {
        Some(_) if order_among(usize::MAX) == "loop" => obey("loop", request, life),
        Some(result) => Script::new().text("re: ").text(result),
        None => obey(&order_among(new("user")), request, life),
    };
    let ordered = order_among(new("user")).strip_prefix("spend ").map(|tokens| tokens.parse().unwrap());
    script.usage(ordered.unwrap_or(TOKENS), 0)
}

/// No call changes anything, so a limit that fails does no harm.
fn obey(order: &str, request: &ChatRequest, life: Life) -> Script {
    let call = |tool, arguments| Script::new().call(tool, arguments);
    match order.split_once(' ').unwrap_or((order, "")) {
        ("bash", _) => bash("pwd"),
        ("read", _) => call("read", json!({ "path": ".", "limit": 1 })),
        ("outside", _) => call("read", json!({ "path": "/", "limit": 1 })),
        ("find", _) => call("find", json!({ "pattern": "*", "limit": 1 })),
        (MCP_TOOL, _) => call(MCP_TOOL, json!({})),
        ("loop", _) => call("read", json!({ "path": format!("missing-{}", request.ordinal) })),
        // No such tool exists, so a second request follows under any limits.
        ("spend", _) => call("rest", json!({})),
        ("delegate", order) => call("subagent", json!({ "task": format!("!{order}") })),
        ("background", order) => call("subagent", json!({ "task": format!("!{order}"), "background": true })),
        ("hang", _) if life == Life::First => Script::new().hang(),
        ("hang", order) => obey(order, request, life),
        ("recite", _) => Script::new().text(request.texts("system").concat()),
        _ => Script::new().text("Noted."),
    }
}
