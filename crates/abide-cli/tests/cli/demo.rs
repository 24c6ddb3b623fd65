//! The holiday planner's story, told through the API.

use serde_json::{Value, json};

use crate::{listening::Listening, world::World};

const WAITING: [&str; 3] = ["demo", "--pace", "wait-for-kill"];
const INSTANT: [&str; 3] = ["demo", "--pace", "instant"];
const PLAN: &str = "Your weekend in Vienna";

async fn world_without_keys() -> World {
    let world = World::echo().await;
    world.write("home/config.toml", "");
    world
}

async fn trip(demo: &Listening) -> Value {
    demo.get("conversations/holiday/documents/demo.trip").await["value"].take()
}

fn runs(trip: &Value) -> Value {
    json!(["weather", "museums", "trains"].map(|search| &trip["searches"][search]["runs"]))
}

async fn say(demo: &Listening, conversation: &str, text: &str) {
    demo.post(&format!("conversations/{conversation}/submissions"), json!({ "text": text })).await;
}

#[tokio::test]
async fn after_a_kill_only_the_third_search_runs_again_and_the_report_becomes_a_plan() {
    let world = world_without_keys().await;
    let demo = Listening::start(&world, &WAITING).await;
    let said = demo.process.says("Two searches are done").await;
    let kill = format!("kill -9 {}", demo.process.id());
    let session = demo.get("session").await;
    let notice = session["notice"].as_str().unwrap();
    assert!(said.contains(&kill) && [&*kill, "scripted", "made up"].iter().all(|words| notice.contains(words)));
    assert_eq!(session["start"], demo.get("conversations/holiday").await["id"]);

    say(&demo, "holiday", "What should I pack?").await;
    assert!(demo.said("holiday", "raincoat").await.contains("still searching"));
    say(&demo, "holiday", "Prove the Riemann hypothesis").await;
    assert!(demo.said("holiday", "no line for that").await.contains("scripted model"));
    let before = trip(&demo).await;
    assert_eq!((runs(&before), &before["plan"]), (json!([1, 1, 1]), &json!([])));

    let (token, address) = (world.read("home/token"), demo.kill().await);
    let demo = Listening::start_at(&world, &WAITING, &address).await;
    let plan = demo.said("holiday", PLAN).await;
    assert!(plan.contains("| **Saturday** |") && plan.contains("only the third ran again"), "{plan}");
    let after = trip(&demo).await;
    assert_eq!((runs(&after), after["plan"].as_array().unwrap().len()), (json!([1, 1, 2]), 3));
    assert_eq!(world.read("home/token"), token);

    let entries = demo.entries("holiday").await;
    let count = |words| entries.iter().filter(|entry| entry.to_string().contains(words)).count();
    assert_eq!(["Plan me a", "Now is the time", "Report from subagent"].map(count), [1; 3]);
    assert_eq!(count("kill -9"), 0, "the old process id may be another program's by now");
    assert!(!world.path("home/store.db").exists());
}

#[tokio::test]
async fn the_story_is_kept_until_it_is_reset_and_never_under_a_running_demo() {
    let world = world_without_keys().await;
    let demo = Listening::start(&world, &INSTANT).await;
    assert!(demo.said("holiday", PLAN).await.contains("No search was interrupted"));
    let first = demo.get("conversations/holiday").await["id"].take();
    world.run(&["demo", "--reset", "--listen", "127.0.0.1:0"]).await.with(1, &["running already"]);
    world.run(&["demo", "--reset", "--store", "mine.db"]).await.with(2, &["only the demo's own store"]);
    demo.kill().await;

    for (flags, is_kept) in [(&[][..], true), (&["--reset"], false)] {
        let demo = Listening::start(&world, &[&INSTANT, flags].concat()).await;
        assert_eq!(demo.get("conversations/holiday").await["id"] == first, is_kept);
        demo.said("holiday", PLAN).await;
        demo.kill().await;
    }
}

#[tokio::test]
async fn a_real_model_gets_the_planners_tools_and_no_others() {
    let world = World::echo().await;
    world.run(&["demo", "--model", "nowhere/x"]).await.with(2, &["unknown provider"]);
    let demo = Listening::start(&world, &["demo", "--model", "local/small"]).await;
    demo.said("holiday", "re: Plan me").await;
    let tools = ["subagent", "save_plan", "search_weather", "search_museums", "search_trains"];
    assert_eq!(world.server.requests()[0].tools(), tools);
    assert!(demo.get("session").await["notice"].as_str().unwrap().contains("the model is real"));
}

#[tokio::test]
async fn a_plain_server_offers_the_planner_and_keeps_it_from_other_conversations() {
    let world = World::echo().await;
    world.run(&["run", "my real plans", "-c", "holiday"]).await.ok();
    let server = Listening::start(&world, &["serve"]).await;
    let id = server.post("demo", json!({})).await["id"].as_str().unwrap().to_owned();
    assert_eq!(server.post("demo", json!({})).await["id"], id);
    server.said(&id, "made up.*").await;
    let prompt = server.entries(&id).await.into_iter().find(|entry| entry["kind"] == "system").unwrap().to_string();
    assert!(prompt.contains("search_trains") && !prompt.contains("\"bash\"") && !prompt.contains("\"read\""));
    assert_eq!(server.get("usage").await["models"]["scripted/planner"]["cost"], Value::Null);

    server.post("conversations", json!({ "name": "work" })).await;
    say(&server, "work", "hello").await;
    server.said("work", "re: hello").await;
    let (requests, session) = (world.server.requests(), server.get("session").await);
    assert_eq!((requests.len(), requests[1].tools()), (2, requests[0].tools()));
    for shown in [format!("{:?} {:?}", requests[1].tools(), requests[1].messages()), session.to_string()] {
        assert!(!shown.contains("search_trains") && !shown.contains("planner"), "{shown}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_terminal_opens_the_browser_without_showing_it_the_token() {
    use std::{fs, os::unix::fs::PermissionsExt};

    use crate::world::{Process, until};

    let world = world_without_keys().await;
    world.write("browser", "#!/bin/sh\necho \"$@\" >> \"$HOME/opened\"\n");
    fs::set_permissions(world.path("browser"), fs::Permissions::from_mode(0o755)).unwrap();
    let start = |flags: &[&str]| {
        let mut command = world.command(&[&INSTANT[..], &["--listen", "127.0.0.1:0", "--reset"], flags].concat());
        command.env("BROWSER", world.path("browser"));
        Process::on_terminal(command)
    };
    let quiet = start(&["--no-open"]);
    quiet.says("trains is done").await;
    quiet.kill().await;
    assert!(!world.path("home/demo.html").exists());

    let _demo = start(&[]);
    until("the browser", async || world.read("opened").ends_with("home/demo.html\n")).await;
    let token = world.read("home/token");
    assert!(world.read("home/demo.html").contains(token.trim()) && !world.read("opened").contains(token.trim()));
}
