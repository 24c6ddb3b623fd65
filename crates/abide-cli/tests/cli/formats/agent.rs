//! The agent that writes a history, and that carries it on in a later version.

use std::{
    convert::Infallible,
    fs,
    future::pending,
    sync::{Arc, Mutex},
};

use abide::{
    Call, Document, Extension, ForkPolicy, Harness, Limits, Tool,
    channels::{
        Channel, Channels, Chat, ChatKind, Check, Destination, Incoming, Parcel, Problem, Reception, Rules, Running,
        SendError, Sender,
    },
    models::{ModelErrorKind, ModelRequest},
    storage::Storage,
    testing::{ManualClock, Script, ScriptedModel},
    tools::{extensions, schedules::Schedules, scripts::Scripts},
};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

const SCRIPT: &str = r#"export default {
  tools: [{ name: "nap", description: "Naps", execute: (_, call) => call.run("nap") }],
  tasks: { nap: {
    async start(_, task) {
      await task.document("naps").set(1);
      return task.sleep({ ms: 60000 }, "wake", { number: 7 });
    },
    wake: async ({ number }, task) => task.done(`woke with ${number} and ${await task.document("naps").get()}`),
  } },
};"#;

/// In the first, whatever is asked to hang or to fail does so. In the second, everything works.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Life {
    First,
    Second,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Notes {
    pub(super) lines: Vec<String>,
}

impl Document for Notes {
    const KIND: &str = "app.notes";
    const FORK: ForkPolicy = ForkPolicy::AsOf;
}

pub(super) struct Agent {
    pub(super) harness: Harness,
    desk: Desk,
    _scripts: TempDir,
}

impl Agent {
    pub(super) async fn open(storage: impl Storage, clock: &ManualClock, life: Life) -> Self {
        let act = Tool::new("act", "Acts", |_: Value, _| async { Ok("acted") });
        let drag = Tool::new("drag", "Drags on", |_: Value, call: Call| async move {
            call.write("so far");
            Ok(pending::<String>().await)
        });
        let builder = abide::channels::install(Harness::builder(storage))
            .scripted(ScriptedModel::new(move |request| respond(request, life)))
            .clock(clock.clone())
            .limits(Limits { keep_recent: 10, ..Limits::default() })
            .install(Extension::new("app").tool(act).tool(drag))
            .install(extensions::subagent());
        let harness = Schedules::in_zone("UTC").unwrap().install(builder).open().await.unwrap();

        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("naps.js"), SCRIPT).unwrap();
        Scripts::builder(folder.path()).build().load(&harness).await.unwrap();

        let mut rules = Rules::default();
        (rules.allow, rules.options.tools) = (vec!["ada".into()], Some(Vec::new()));
        rules.time_zone = Some(jiff::tz::TimeZone::UTC);
        Self { harness, desk: Desk { life, rules, sent: Arc::default() }, _scripts: folder }
    }

    pub(super) async fn resume(&self) -> Running {
        self.harness.resume();
        Channels::new(&self.harness).start(self.desk.clone()).await.unwrap()
    }

    /// What the channel has sent in this life, sorted.
    pub(super) fn sent(&self) -> Vec<String> {
        let mut sent = self.desk.sent.lock().unwrap().clone();
        sent.sort();
        sent
    }
}

/// An input of `TOOL ARGUMENTS` is answered with that call, and most else with one of its lines.
fn respond(request: &ModelRequest, life: Life) -> Script {
    let text = request.last_text();
    let is_summary = request.prompt.sections.iter().any(|section| section.name == "summarizer");
    let line = if request.follows_tools() { text.lines().next() } else { text.lines().last() };
    match text.split_once(" {").filter(|_| !request.follows_tools()) {
        _ if life == Life::First && text.contains("hang") && !text.contains('{') => Script::text("half").and_hang(),
        _ if is_summary => Script::text("A summary."),
        _ if life == Life::First && text == "fail" => Script::error(ModelErrorKind::Transient, "overloaded"),
        _ if request.messages.iter().any(|message| message.text() == "poison") => {
            Script::error(ModelErrorKind::Invalid, "not allowed")
        }
        Some((tool, rest)) => {
            Script::call(tool, serde_json::from_str(&format!("{{{rest}")).unwrap()).and_thinking("Hm.")
        }
        None => Script::text(format!("re: {}", line.unwrap())),
    }
}

/// A chat service. In the first life, a message's text says what becomes of it.
#[derive(Clone)]
struct Desk {
    life: Life,
    rules: Rules,
    sent: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Destination for Desk {
    async fn send(&self, parcel: &Parcel) -> Result<(), SendError> {
        match (self.life, &*parcel.text) {
            (Life::First, "rejected") => Err(SendError::Rejected("no such chat".into())),
            (Life::First, "busy") => Err(SendError::retry("try later")),
            (Life::First, "unconfirmed") => pending().await,
            _ => {
                self.sent.lock().unwrap().push(parcel.text.clone());
                Ok(())
            }
        }
    }

    async fn check(&self, _: &Parcel) -> Check {
        Check::Sent
    }
}

#[async_trait]
impl Channel for Desk {
    fn name(&self) -> &str {
        "desk"
    }

    fn rules(&self) -> &Rules {
        &self.rules
    }

    fn guidance(&self) -> &str {
        "You are at a desk."
    }

    fn address_of(&self, operator: &str) -> String {
        operator.into()
    }

    /// Each life brings the message after the cursor.
    async fn read(&self, reception: &Reception) -> Result<Infallible, Problem> {
        let place = reception.cursor::<usize>().await?.unwrap_or(0);
        let text = ["first", "second"][place];
        let message = Incoming::new(text, Sender::new("ada"), reception.now(), text);
        reception.healthy().await?;
        reception.receive(&Chat::new("ada", ChatKind::Direct), vec![message], Some(json!(place + 1))).await?;
        pending().await
    }
}
