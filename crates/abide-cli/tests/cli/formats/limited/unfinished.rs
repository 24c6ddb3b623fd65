//! Reading a store, and finishing its work. Approvals expire and reminders fall due, so this takes the library, whose
//! clock can stand at the moment of the kill.

use std::time::Duration;

use abide::{
    Harness, Timestamp,
    models::{Api, Models},
    server::Server,
    testing::ManualClock,
    tools::{Local, extensions, schedules::Schedules},
};
use serde_json::Value;
use tokio::net::TcpListener;

use super::{
    archive::{Notes, Unpacked},
    client::{Client, Fate, at},
    stage::{OWN_DIRECTORY, PICKED_DIRECTORY},
};
use crate::world::until;

const TOKEN: &str = "the-operators-token";

pub(super) async fn opens_whole_and_finishes(store: Unpacked) {
    let (notes, clock) = (&store.notes, ManualClock::at(Timestamp(store.notes.killed_at)));

    // The first opening may upgrade the store, and the second must not do so again.
    let (harness, server, operator) = open(&store, &clock).await;
    assert_replies_as_then(&operator, notes).await;
    server.stop();
    harness.close().await.unwrap();
    let (harness, _server, operator) = open(&store, &clock).await;
    assert_replies_as_then(&operator, notes).await;

    harness.resume();
    approved_calls_run_where_they_were_to(&operator, notes).await;
    queued_inputs_run_with_their_settings(&operator).await;
    subagents_report(&operator, notes).await;
    assert_eq!(operator.ask("slack:DADA", "Hello.").await, Err("budget".into()));

    operator.until_idle("anns-busy").await;
    clock.advance(Duration::from_mins(31));
    until("the reminder", async || operator.texts("anns-busy", "assistant").await.len() == 3).await;
    let inputs = operator.texts("anns-busy", "user").await;
    assert!(inputs[1] == "Queued." && inputs[2].contains("Tea."), "{inputs:?}");

    for conversation in operator.list("conversations?limit=1000").await {
        operator.until_idle(conversation["id"].as_str().unwrap()).await;
    }
    harness.close().await.unwrap();
}

/// The harness has no limit of its own.
async fn open(store: &Unpacked, clock: &ManualClock) -> (Harness, Server, Client) {
    let world = &store.stage.world;
    let builder = abide::channels::install(store.harness().await)
        .clock(clock.clone())
        .models(Models::new().with("local", world.server.provider(Api::OpenAiChat)))
        .model("local/small")
        .environments(Local::new().shared_directories(world.path("home/shared")));
    let builder = extensions::all().into_iter().fold(builder, |builder, extension| builder.install(extension));
    let harness = Schedules::in_zone("UTC").unwrap().install(builder).open().await.unwrap();

    let server = Server::builder(harness.clone()).operator_token(TOKEN).build();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let operator = Client::new(&listener.local_addr().unwrap().to_string(), TOKEN);
    let serving = server.clone();
    tokio::spawn(async move { serving.serve(listener).await });
    (harness, server, operator)
}

/// That covers every entry, submission, approval, schedule, token, chat and message, and all that was spent.
async fn assert_replies_as_then(operator: &Client, notes: &Notes) {
    for (path, then) in &notes.replies {
        let mut then = then.clone();
        if path == "tokens" {
            // Ann saw everything by default, and keeps what she began.
            let mut own = Vec::new();
            for name in ["anns", "anns-busy"] {
                own.push(operator.get(&at(name, "")).await["id"].take());
            }
            own.sort_by_key(Value::to_string);
            then["items"][0]["conversations"] = own.into();
        }
        assert_kept(path, &then, &operator.get(path).await);
    }
}

/// An object may have gained fields. All else must be the same.
fn assert_kept(path: &str, then: &Value, now: &Value) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            then.iter().for_each(|(key, then)| assert_kept(&format!("{path}.{key}"), then, &now[key]));
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            (0..then.len()).for_each(|index| assert_kept(&format!("{path}[{index}]"), &then[index], &now[index]));
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

async fn approved_calls_run_where_they_were_to(operator: &Client, notes: &Notes) {
    for (label, directory) in
        [("waiting", OWN_DIRECTORY), ("delegating/waiting", OWN_DIRECTORY), ("CTEAM/waiting", PICKED_DIRECTORY)]
    {
        let conversation = notes.find(label);
        operator.decide(&operator.approval(conversation).await.expect(label), true).await;
        operator.until_idle(conversation).await;
        assert_eq!(operator.texts(conversation, "tool_result").await[0].trim(), directory, "{label}");
    }
    operator.until_idle("delegating").await;
    assert!(operator.texts("delegating", "assistant").await.pop().unwrap().contains(OWN_DIRECTORY));

    let is_answer = |message: &Value| message["text"].as_str().unwrap().starts_with(&format!("re: {PICKED_DIRECTORY}"));
    until("the thread's answer", async || operator.list("outbox").await.iter().any(is_answer)).await;
}

/// The first came with `--tools find,bash`, in place of `read,bash`, and asks for `read`. The second asks for `find`.
async fn queued_inputs_run_with_their_settings(operator: &Client) {
    let fates = Vec::from_iter(operator.results("waiting").await.iter().map(Fate::of));
    assert_eq!(fates, [Fate::Ran, Fate::Refused, Fate::Ran]);
    assert_eq!(operator.try_tool("waiting", "bash").await, Fate::Waited);
    let submissions = operator.list(&at("waiting", "/submissions")).await;
    assert!(submissions.iter().all(|submission| submission["status"] == "done"), "{submissions:?}");
}

/// Each goes on to call `find`, which its parent has lost.
async fn subagents_report(operator: &Client, notes: &Notes) {
    for parent in ["parent", "shared-parent"] {
        let subagent = &notes.labels[&format!("{parent}/working")];
        assert_eq!(operator.fate(subagent, 0).await, Fate::Refused, "in {parent}");
        let has_reported = async || operator.entries(parent).await.iter().any(|entry| entry["author"] == **subagent);
        until("the report", has_reported).await;
    }
}
