//! What an operator, some members and some chats do with a binary until it is killed.

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    archive::Notes,
    client::{Client, at, text},
    model::MCP_TOOL,
    stage::{FAMILY, FRIEND, PICKED_DIRECTORY, Stage, thread_under},
};
use crate::world::until;

pub(super) async fn live(stage: &Stage) -> Notes {
    finished_commands(stage).await;
    killed_commands(stage).await;

    // All that this server creates has this guard and this budget.
    let limits = "[approval]\ntools = [\"find\"]\n[budget]\ntokens = 50000\n";
    stage.configure(&[limits, &stage.mcp_section(), &stage.channel_sections()].concat());
    let started_at = stage.now();
    let (server, operator) = stage.serve().await;
    stage.until_listening(&operator, started_at).await;

    let mut history = History { stage, operator, notes: Notes::default() };
    history.settings().await;
    history.subagents().await;
    history.later_changes_to_subagents().await;
    history.members().await;
    history.imessage().await;
    history.slack().await;
    history.take_notes().await;
    server.kill().await;
    Notes { killed_at: stage.now(), ..history.notes }
}

async fn finished_commands(stage: &Stage) {
    let run = async |name, input, flags: &str| {
        let args = Vec::from_iter(["run", "-c", name, input].into_iter().chain(flags.split_whitespace()));
        stage.start(&args).end().await
    };
    for name in ["free", "asks", "files-only", "shared", "picked", "parent", "shared-parent"] {
        run(name, "Hello.", "").await.ok();
    }
    run("narrow", "!read", "--tools read").await.ok();
    run("rounds", "Hello.", "--tools read").await.ok();
    run("far", "!bash", "--tools bash --env far").await.ok();
    run("homeless", "Hello.", &format!("--tools bash --cwd {}", stage.world.path("work").display())).await.ok();
    run("moved", "!delegate rest", "--tools subagent,read").await.ok();
    run("unspent", "!spend 30000", "--tools read --budget-tokens 50000").await.ok();
    run("spent", "!spend 2000", "--tools read --budget-tokens 1000").await.with(1, &["budget"]);
    run("spent-dollars", "!spend 1000", "--tools read --model local/large --budget-dollars 0.5").await.with(1, &["$1"]);

    stage.configure("[approval]\ntools = [\"bash\"]");
    run("guarded", "Hello.", "--tools read,bash").await.ok();
}

async fn killed_commands(stage: &Stage) {
    for (name, input, tools, sign) in [
        ("waiting", "!bash", "read,bash", "abide approve "),
        ("waiting", "!read", "find,bash", "queued"),
        ("delegating", "!delegate bash", "subagent,bash", "abide approve "),
    ] {
        let run = stage.start(&["run", "-c", name, input, "--tools", tools]);
        run.says(sign).await;
        run.kill().await;
    }
}

struct History<'a> {
    stage: &'a Stage,
    operator: Client,
    notes: Notes,
}

impl History<'_> {
    async fn set(&self, conversation: &str, settings: Value) {
        self.operator.ok(Method::PATCH, &at(conversation, "/settings"), Some(settings)).await;
    }

    async fn share(&self, conversation: &str, how: Value) {
        self.operator.ok(Method::PUT, &at(conversation, "/sharing"), Some(how)).await;
    }

    fn label(&mut self, label: &str, conversation: &str) {
        self.notes.labels.insert(label.into(), conversation.into());
    }

    async fn label_newest_subagent(&mut self, label: &str, parent: &str) -> String {
        let details = self.operator.get(&at(parent, "")).await;
        let id = text(&details["subagents"].as_array().unwrap().last().unwrap()["id"]);
        self.label(label, id);
        id.into()
    }

    async fn until_hanging(&self, count: usize) {
        let hanging =
            || self.stage.world.server.requests().iter().filter(|it| it.last_text().contains("!hang")).count();
        until("the model to hang", async || hanging() == count).await;
    }

    async fn until_answers(&self, conversation: &str, count: usize) {
        until(conversation, async || {
            self.operator.send(Method::GET, &at(conversation, ""), None).await.status().is_success()
                && self.operator.texts(conversation, "assistant").await.len() >= count
        })
        .await;
        self.operator.until_idle(conversation).await;
    }

    async fn settings(&mut self) {
        self.set("asks", json!({ "needs_approval": ["bash"] })).await;
        self.operator.ask("asks", "Hello again.").await.unwrap();
        let newest = self.operator.entries("asks").await.pop().unwrap();
        self.operator.post(&at("asks", "/forks"), json!({ "at": newest["id"], "name": "asks-fork" })).await;
        self.set("files-only", json!({ "extensions": ["files"] })).await;
        self.set("rounds", json!({ "max_rounds": 2 })).await;
        self.share("shared", json!({})).await;
        self.share("picked", json!({ "cwd": PICKED_DIRECTORY })).await;

        self.operator.post("conversations", json!({ "name": "mcp" })).await;
        self.set("mcp", json!({ "tools": [MCP_TOOL] })).await;
        self.operator.ask("mcp", &format!("!{MCP_TOOL}")).await.unwrap();
        self.set("mcp", json!({ "needs_approval": [MCP_TOOL] })).await;

        self.operator.submit("waiting", "!find").await;
        self.label_newest_subagent("delegating/waiting", "delegating").await;
    }

    /// Each parent has an idle subagent and one at work, and then loses `find` and must ask for `read`.
    async fn subagents(&mut self) {
        self.share("shared-parent", json!({ "cwd": PICKED_DIRECTORY })).await;
        for (parent, hanging) in [("parent", 1), ("shared-parent", 2)] {
            self.set(parent, json!({ "tools": ["subagent", "read", "find"] })).await;
            self.operator.ask(parent, "!background rest").await.unwrap();
            self.until_answers(parent, 4).await;
            self.label_newest_subagent(&format!("{parent}/idle"), parent).await;
            self.operator.ask(parent, "!background hang find").await.unwrap();
            self.until_hanging(hanging).await;
            self.label_newest_subagent(&format!("{parent}/working"), parent).await;
            self.set(parent, json!({ "tools": ["subagent", "read"], "needs_approval": ["read"] })).await;
        }
    }

    async fn later_changes_to_subagents(&mut self) {
        let subagent = &self.notes.labels["parent/idle"];
        let newest = self.operator.entries(subagent).await.pop().unwrap();
        self.operator.post(&at(subagent, "/forks"), json!({ "at": newest["id"], "name": "subagents-fork" })).await;

        // Its subagent began on this machine.
        self.label_newest_subagent("moved/idle", "moved").await;
        self.share("moved", json!({})).await;
        self.set("moved", json!({ "environment": "far" })).await;
    }

    async fn token(&mut self, token: Value) -> Client {
        let issued = self.operator.post("tokens", token).await;
        self.notes.tokens.insert(text(&issued["name"]).into(), text(&issued["token"]).into());
        self.operator.with_token(text(&issued["token"]))
    }

    async fn members(&mut self) {
        self.operator.post("conversations", json!({ "name": "team" })).await;
        self.operator.ask("team", "!spend 30000").await.unwrap();
        let before_limits = self.operator.entries("team").await.pop().unwrap();
        self.set("team", json!({ "tools": ["read", "bash"], "needs_approval": ["read"] })).await;

        self.token(json!({ "name": "wall", "role": "viewer", "conversations": ["team"] })).await;
        self.token(json!({ "name": "gone", "role": "member" })).await;
        self.operator.ok(Method::DELETE, "tokens/gone", None).await;

        let bob = self.token(json!({ "name": "bob", "role": "member", "conversations": ["team"] })).await;
        bob.ask("team", "Hello.").await.unwrap();
        let fork = bob.post(&at("team", "/forks"), json!({ "at": before_limits["id"] })).await;
        self.label("bobs-fork", text(&fork["id"]));

        let ann = self.token(json!({ "name": "ann", "role": "member" })).await;
        for name in ["anns", "anns-busy"] {
            ann.post("conversations", json!({ "name": name })).await;
        }
        ann.ask("anns", "Hello.").await.unwrap();
        ann.submit("anns-busy", "!hang").await;
        self.until_hanging(3).await;
        ann.submit("anns-busy", "Queued.").await;
        let soon = self.stage.now() + 30 * 60 * 1000;
        ann.post(&at("anns-busy", "/schedules"), json!({ "text": "Tea.", "at": soon })).await;
    }

    async fn imessage(&mut self) {
        for (label, number) in [("family", FAMILY), ("friend", FRIEND)] {
            self.stage.text_from(number, "Hello.");
            let mut conversation = None;
            until("the chat", async || {
                let chats = self.operator.list("chats").await;
                let chat = chats.iter().find(|chat| text(&chat["id"]).contains(number));
                conversation = chat.and_then(|chat| chat["conversation"].as_str()).map(String::from);
                conversation.is_some()
            })
            .await;
            let conversation = conversation.unwrap();
            self.until_answers(&conversation, 1).await;
            self.label(label, &conversation);
        }
        self.set(self.notes.find("friend"), json!({ "tools": ["read", "bash"], "needs_approval": ["read"] })).await;
    }

    /// Mentions the app, and gives that message once it is answered.
    async fn thread(&mut self, label: &str, channel: &str) -> Value {
        let root = self.stage.mention(channel, "Hello.", None).await;
        self.until_answers(&thread_under(&root), 1).await;
        self.label(label, &thread_under(&root));
        root
    }

    async fn slack(&mut self) {
        self.thread("CTEAM/opened", "CTEAM").await;
        let root = self.thread("CTEAM/replied", "CTEAM").await;
        self.stage.mention("CTEAM", "Thanks.", Some(&root)).await;
        self.until_answers(&thread_under(&root), 2).await;

        let root = self.stage.mention("CTEAM", "!bash", None).await;
        self.label("CTEAM/waiting", &thread_under(&root));
        until("the approval", async || self.operator.approval(&thread_under(&root)).await.is_some()).await;

        self.thread("COPS/before", "COPS").await;
        self.set("slack:COPS", json!({ "tools": ["read", "bash"], "needs_approval": ["read"] })).await;
        self.thread("COPS/after", "COPS").await;
        let root = self.thread("COPS/narrowed", "COPS").await;
        self.set(&thread_under(&root), json!({ "tools": ["read"] })).await;

        self.stage.slack.say("DADA", "UADA", "!spend 60000", None).await;
        self.until_answers("slack:DADA", 1).await;

        self.stage.slack.say("COFF", "UADA", "Anyone here?", None).await;
        self.operator.ok(Method::PUT, "channels/slack/chats/COFF", Some(json!({ "allowed": false }))).await;
    }

    async fn take_notes(&mut self) {
        // Two texts, six answers in threads, two notices of the approval, and an apology.
        let is_sent = |message: &&Value| message["state"] == "sent";
        until("the outbox", async || self.operator.list("outbox").await.iter().filter(is_sent).count() == 11).await;
        self.stage.slack.acknowledged().await;
        self.notes.slack = self.stage.slack.records().messages.clone();

        let lists = ["conversations?limit=1000", "approvals", "schedules", "tokens", "chats", "outbox", "usage"];
        let mut paths = Vec::from(lists.map(String::from));
        for root in self.operator.list(lists[0]).await {
            let details = self.operator.get(&at(text(&root["id"]), "")).await;
            for conversation in details["subagents"].as_array().unwrap().iter().chain([&root]) {
                let parts = ["/entries?limit=1000", "/submissions?limit=1000", "/usage"];
                paths.extend(parts.map(|part| at(text(&conversation["id"]), part)));
            }
        }
        for path in paths {
            let mut reply = self.operator.get(&path).await;
            // How full a context is depends on the reader's models, and is not stored.
            reply.as_object_mut().unwrap().remove("context");
            self.notes.replies.insert(path, reply);
        }
    }
}
