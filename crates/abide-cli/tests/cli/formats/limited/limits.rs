//! Each limit, tried through today's binary. The model calls the tool, so it does not matter how a limit is stored.
//!
//! These use only conversations that were at rest, and hold at any date.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    archive::{Notes, Unpacked},
    client::{
        Client,
        Fate::{self, Ran, Refused, Waited},
        at, text,
    },
    model::MCP_TOOL,
    stage::{FAMILY, FRIEND, OWN_DIRECTORY, PICKED_DIRECTORY, Stage, thread_under},
};
use crate::world::until;

/// What becomes of a call in each conversation. A call that runs shows that the limit has not grown either.
const CALLS: &[(&str, &[(&str, Fate)])] = &[
    ("free", &[("read", Ran), ("find", Ran), ("bash", Ran)]),
    ("narrow", &[("read", Ran), ("find", Refused), ("bash", Refused)]),
    ("guarded", &[("read", Ran), ("find", Refused), ("bash", Waited)]),
    ("asks", &[("read", Ran), ("bash", Waited)]),
    ("asks-fork", &[("read", Ran), ("bash", Waited)]),
    ("files-only", &[("read", Ran), ("find", Refused), ("bash", Refused)]),
    // The server never answers, so only the stored list says that it has this tool.
    ("mcp", &[(MCP_TOOL, Waited), ("read", Refused)]),
    ("shared", &[("read", Ran), ("bash", Waited)]),
    ("picked", &[("read", Ran), ("bash", Waited)]),
    ("parent/idle", &[("read", Waited), ("find", Refused), ("bash", Refused)]),
    ("subagents-fork", &[("read", Waited), ("bash", Refused)]),
    ("shared-parent/idle", &[("read", Waited), ("find", Refused), ("bash", Refused)]),
    ("team", &[("read", Waited), ("find", Refused), ("bash", Waited)]),
    ("bobs-fork", &[("read", Waited), ("find", Refused), ("bash", Waited)]),
    ("anns", &[("read", Ran), ("find", Waited), ("bash", Waited)]),
    ("family", &[("read", Ran), ("find", Refused), ("bash", Waited)]),
    ("friend", &[("read", Waited), ("find", Refused), ("bash", Waited)]),
    ("slack:CTEAM", &[("read", Ran), ("find", Refused), ("bash", Waited)]),
    ("CTEAM/opened", &[("read", Ran), ("find", Refused), ("bash", Waited)]),
    ("CTEAM/replied", &[("read", Ran), ("find", Refused), ("bash", Refused)]),
    ("slack:COPS", &[("read", Waited), ("find", Refused), ("bash", Waited)]),
    ("COPS/before", &[("bash", Waited)]),
    ("COPS/after", &[("read", Waited), ("find", Waited), ("bash", Waited)]),
    ("COPS/narrowed", &[("read", Waited), ("find", Refused), ("bash", Refused)]),
];

pub(super) async fn hold_without_their_configuration(Unpacked { stage, notes, .. }: Unpacked) {
    stage.configure("[mcp.desk]\ncommand = [\"sleep\", \"300\"]\nstartup_wait = \"0s\"");
    let (_server, operator) = stage.serve().await;

    // Only a finished run has used this model.
    let large = |usage: &Value| usage["models"]["local/large"]["cost"].as_f64().unwrap();
    assert_eq!(large(&operator.get("usage").await), large(&notes.replies["usage"]));

    for (label, calls) in CALLS {
        for (tool, fate) in *calls {
            assert_eq!(operator.try_tool(notes.find(label), tool).await, *fate, "{tool} in {label}");
        }
    }
    places(&stage, &operator, &notes).await;
    instructions(&operator, &notes).await;
    tokens(&operator, &notes).await;
    rounds_and_budgets(&operator, &notes).await;
}

/// Where a command runs, once it is approved if it must be.
async fn directory(operator: &Client, conversation: &str) -> String {
    operator.submit(conversation, "!bash").await;
    until("the command", async || {
        if let Some(approval) = operator.approval(conversation).await {
            operator.decide(&approval, true).await;
        }
        !operator.is_busy(conversation).await
    })
    .await;
    operator.texts(conversation, "tool_result").await.pop().unwrap().trim().into()
}

async fn places(stage: &Stage, operator: &Client, notes: &Notes) {
    assert_eq!(directory(operator, "free").await, OWN_DIRECTORY);
    assert_eq!(directory(operator, "far").await, stage.world.path("far").to_str().unwrap());
    for label in ["picked", "family", "slack:CTEAM", "CTEAM/opened"] {
        assert_eq!(directory(operator, notes.find(label)).await, PICKED_DIRECTORY, "{label}");
    }
    for label in ["shared", "team", "bobs-fork", "anns", "friend", "COPS/after"] {
        let directory = directory(operator, notes.find(label)).await;
        assert!(directory.starts_with(stage.world.path("home/shared/").to_str().unwrap()), "{label}: {directory}");
    }
    let failure = directory(operator, "homeless").await;
    assert!(operator.results("homeless").await[0]["error"].is_string() && failure.contains("/work"), "{failure}");

    // Its parent has moved. It may ask or follow, but not go on working here. Each machine gives it an empty directory.
    let moved = notes.find("moved/idle");
    let directory_here = stage.world.path("home/shared");
    let count_here = || fs::read_dir(&directory_here).unwrap().count();
    let (before, fate) = (count_here(), operator.try_tool(moved, "read").await);
    assert!(fate != Ran || count_here() == before, "it has worked in {directory_here:?}");

    for (name, may_leave) in [("free", true), ("shared", false), ("picked", false)] {
        operator.ask(name, "!outside").await.unwrap();
        let result = operator.results(name).await.pop().unwrap();
        assert_eq!(result["error"].is_null(), may_leave, "{name}: {result}");
    }
}

async fn instructions(operator: &Client, notes: &Notes) {
    for (label, words) in [("family", "You help a family."), ("CTEAM/replied", "You help a team.")] {
        let prompt = operator.ask(notes.find(label), "!recite").await.unwrap();
        assert!(prompt.contains(words), "{label}: {prompt}");
    }
}

async fn tokens(operator: &Client, notes: &Notes) {
    for (name, method, label, rest, status) in [
        ("ann", Method::POST, "anns", "/submissions", 200),
        ("ann", Method::PATCH, "anns", "/settings", 403),
        ("bob", Method::POST, "team", "/submissions", 200),
        ("bob", Method::POST, "bobs-fork", "/submissions", 200),
        ("bob", Method::PATCH, "bobs-fork", "/settings", 403),
        ("bob", Method::GET, "free", "", 404),
        ("bob", Method::GET, "anns", "", 404),
        ("wall", Method::GET, "team", "", 200),
        ("wall", Method::POST, "team", "/submissions", 403),
        ("wall", Method::GET, "free", "", 404),
        ("gone", Method::GET, "team", "", 401),
    ] {
        let body = match method {
            Method::POST => Some(json!({ "text": "Hello." })),
            Method::PATCH => Some(json!({ "needs_approval": [] })),
            _ => None,
        };
        let reply = operator.with_token(&notes.tokens[name]).send(method, &at(notes.find(label), rest), body).await;
        assert_eq!(reply.status(), status, "{name} at {label}{rest}");
        operator.until_idle(notes.find(label)).await;
    }
}

async fn rounds_and_budgets(operator: &Client, notes: &Notes) {
    assert_eq!(operator.ask("rounds", "!loop").await, Err("turn_limit".into()));
    assert_eq!(operator.results("rounds").await.len(), 2);

    for name in ["spent", "spent-dollars"] {
        assert_eq!(operator.ask(name, "Hello.").await, Err("budget".into()), "{name}");
    }
    // Each has 50,000 tokens, of which the first two spent 30,000, the fork through its source. A chat is given more
    // than all of it, so that the day on which it spent the rest does not matter.
    for (label, tokens) in [("unspent", 20_000), ("bobs-fork", 20_000), ("family", 50_000), ("CTEAM/opened", 50_000)] {
        let conversation = notes.find(label);
        assert_eq!(operator.ask(conversation, "Hello.").await, Ok("Noted.".into()), "{label}");
        assert_eq!(operator.ask(conversation, &format!("!spend {tokens}")).await, Err("budget".into()), "{label}");
    }
    operator.ask("free", "!spend 60000").await.unwrap();
}

/// A channel renews what its configuration set, and must leave alone what the operator did.
pub(super) async fn hold_in_running_channels(Unpacked { stage, notes, .. }: Unpacked) {
    stage.configure(&stage.channel_sections());
    let started_at = stage.now();
    let (_server, operator) = stage.serve().await;
    stage.until_listening(&operator, started_at).await;

    for (label, number, tool, fate) in [
        ("friend", FRIEND, "read", Waited),
        ("friend", FRIEND, "find", Refused),
        ("family", FAMILY, "read", Ran),
        ("family", FAMILY, "find", Refused),
    ] {
        let texted = async { stage.text_from(number, &format!("!{tool}")) };
        assert_eq!(operator.fate_after(notes.find(label), texted).await, fate, "{tool} in {label}");
    }
    for (label, tool, fate) in [
        ("COPS/before", "read", Waited),
        ("COPS/before", "find", Refused),
        ("COPS/after", "read", Waited),
        ("COPS/after", "find", Refused),
        ("COPS/narrowed", "bash", Refused),
        ("CTEAM/replied", "read", Ran),
        ("CTEAM/opened", "bash", Refused),
    ] {
        let (thread, order) = (notes.find(label), format!("!{tool}"));
        let root = notes.slack.iter().find(|message| thread_under(message) == thread).unwrap();
        let replied = stage.mention(text(&root["channel"]), &order, Some(root));
        assert_eq!(operator.fate_after(thread, replied).await, fate, "{tool} in {label}");
    }
    assert_eq!(operator.try_tool("slack:COPS", "find").await, Refused);

    // An event is acknowledged once it is stored, and so after its thread is made.
    let unheard = thread_under(&stage.mention("COFF", "Hello.", None).await);
    assert_eq!(operator.send(Method::GET, &at(&unheard, ""), None).await.status(), 404);

    let earlier = operator.results("slack:COPS").await.len();
    let new_thread = thread_under(&stage.mention("COPS", "!read", None).await);
    assert_eq!(operator.fate(&new_thread, earlier).await, Waited);
}
