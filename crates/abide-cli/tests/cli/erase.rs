//! `abide erase`, `abide prune` and retention.

use abide::models::{Api, testing::Script};
use serde_json::json;

use crate::{
    listening::Listening,
    world::{World, echo, until},
};

async fn holds(world: &World, text: &str) -> bool {
    let mut search = world.program("grep");
    crate::world::Process::start(search.args(["-rla", text]).arg(world.path("home"))).end().await.code == Some(0)
}

#[tokio::test]
async fn an_entry_is_erased_only_when_confirmed_and_the_conversation_goes_on() {
    let world = World::echo().await;
    world.run(&["run", "-c", "chat", "my key is swordfish"]).await.ok();
    let entries = world.run(&["show", "chat", "--json"]).await.lines();
    let id = entries[0]["id"].as_str().unwrap();

    world.run(&["erase", "chat", "--entry", id]).await.with(2, &["user entry", "--yes"]);
    assert!(holds(&world, "swordfish").await);
    world.run(&["erase", "chat", "--entry", "e_1-1", "--yes"]).await.with(2, &["abide show chat"]);
    assert!(world.run(&["erase", "chat", "--entry", id, "--yes"]).await.ok().contains("Entries changed: 2"));
    assert!(!holds(&world, "swordfish").await);
    assert!(world.run(&["show", "chat"]).await.ok().contains("[erased]"));
    world.run(&["run", "-c", "chat", "hello"]).await.ok();
}

#[tokio::test]
async fn an_erased_conversation_leaves_neither_its_name_nor_its_text() {
    let world = World::echo().await;
    world.run(&["run", "-c", "kingfisher", "swordfish"]).await.ok();
    world.run(&["erase", "kingfisher", "--yes"]).await.ok();
    assert!(world.listing().await.is_empty());
    assert!(!holds(&world, "swordfish").await && !holds(&world, "kingfisher").await);
    world.run(&["erase", "kingfisher", "--yes"]).await.with(2, &["no conversation"]);
}

#[tokio::test]
async fn the_operator_chooses_whether_a_fork_keeps_what_it_inherits() {
    for (choice, keeps) in [("keep", true), ("erase", false)] {
        let world = World::echo().await;
        world.run(&["run", "-c", "parent", "swordfish"]).await.ok();
        let answer = world.entries("assistant").await.remove(0);
        world.run(&["fork", "parent", "--at", answer["id"].as_str().unwrap(), "--as", "child"]).await.ok();
        world.run(&["run", "-c", "parent", "kingfisher"]).await.ok();
        world.run(&["erase", "parent", "--yes"]).await.with(2, &["child", "--forks keep", "--forks erase"]);
        assert!(world.run(&["show", "parent"]).await.ok().contains("swordfish"));

        let said = world.run(&["erase", "parent", "--forks", choice, "--yes"]).await.ok();
        assert_eq!(said.contains("except the history that its forks inherit (child)"), keeps, "{said}");
        assert_eq!(world.run(&["show", "child"]).await.ok().contains("swordfish"), keeps);
        assert_eq!(world.run(&["search", "swordfish"]).await.ok().contains("child"), keeps);
        assert_eq!((holds(&world, "swordfish").await, holds(&world, "kingfisher").await), (keeps, false));
        world.run(&["run", "-c", "child", "hello"]).await.ok();
        world.run(&["erase", "child", "--yes"]).await.ok();
        assert!(!holds(&world, "swordfish").await);
    }
}

#[tokio::test]
async fn prune_and_the_server_remove_only_what_is_older_than_the_period() {
    let world = World::echo().await;
    world.run(&["run", "hello"]).await.ok();
    world.run(&["prune", "--yes"]).await.with(2, &["--older-than"]);
    world.run(&["prune", "--older-than", "6m", "--yes"]).await.with(2, &["minutes or months"]);
    world.run(&["prune", "--older-than", "1ms"]).await.with(2, &["--yes"]);
    world.run(&["prune", "--older-than", "2w", "--yes"]).await.ok();
    assert_eq!(world.listing().await.len(), 1);

    world.configure(r#"retention = "1s""#, "");
    let _server = world.start(&["serve", "--listen", "127.0.0.1:0"]);
    until("the conversation is gone", async || world.listing().await.is_empty()).await;
}

#[tokio::test]
async fn erasing_runs_none_of_the_work_that_a_killed_process_left() {
    let world = World::running("echo the code is swordfish; sleep 600").await;
    let server = Listening::start(&world, &["serve"]).await;
    server.post("conversations", json!({ "name": "chat" })).await;
    for text in ["go", "queued"] {
        server.post("conversations/chat/submissions", json!({ "text": text })).await;
    }
    world.until_stored(|view| !view.outputs.is_empty()).await;
    server.kill().await;

    let reply = world.entries("assistant").await.remove(0);
    world.run(&["erase", "chat", "--entry", reply["id"].as_str().unwrap(), "--yes"]).await.ok();
    assert_eq!(world.listing().await[0]["state"], "interrupted");
    assert!(!world.run(&["show", "chat", "--json"]).await.ok().contains("sleep 600"));
    world.run(&["erase", "chat", "--yes"]).await.ok();
    assert_eq!(world.server.requests().len(), 1);
    assert!(!holds(&world, "swordfish").await);
}

#[tokio::test]
async fn a_killed_run_whose_conversation_is_erased_is_not_resumed() {
    let world = crate::kills::stalling().await;
    let args = ["run", "-c", "chat", "go"];
    let run = world.start(&args);
    world.server.wait_for_requests(1).await;
    run.kill().await;
    world.run(&["erase", "chat", "--yes"]).await.ok();
    world.run(&["resume"]).await.with(0, &["Nothing was interrupted"]);
    assert_eq!(world.run(&args).await.ok(), "re: go");
}

#[tokio::test]
async fn every_format_accepts_a_conversation_after_each_of_its_entries_is_erased() {
    for api in Api::ALL {
        let world = World::new(|request| match request.last_text().as_str() {
            text @ "the code is swordfish" => {
                Script::new().reasoning(text).text("Writing.").call("write", json!({ "path": "a", "content": text }))
            }
            _ => Script::new().reasoning("Hm.").text("Done."),
        })
        .await;
        world.configure("", &world.provider(api));
        world.run(&["run", "-c", "chat", "the code is swordfish", "--model", &crate::models::model(api)]).await.ok();
        for entry in world.run(&["show", "chat", "--json"]).await.lines() {
            world.run(&["erase", "chat", "--entry", entry["id"].as_str().unwrap(), "--yes"]).await.ok();
            world.run(&["run", "-c", "chat", "next"]).await.ok();
            assert!(!String::from_utf8_lossy(&world.server.requests().pop().unwrap().raw).contains("swordfish"));
        }
        assert!(world.server.requests().iter().all(|request| request.api == api));
    }
}

/// Erases from the command line what a server is in the middle of answering.
pub(crate) async fn erase_under_a_server(store: &str) -> World {
    let world = World::new(|request| match request.last_text().as_str() {
        "北京 swordfish" => Script::new().text("So, swordfish").hang(),
        _ => echo(request),
    })
    .await;
    let run = async |args: &[&str]| world.run(&[args, &["--store", store]].concat()).await;
    run(&["run", "-c", "other", "去北京看看"]).await.ok();
    let server = Listening::start(&world, &["serve", "--store", store]).await;
    server.post("conversations", json!({ "name": "chat" })).await;
    server.post("conversations/chat/submissions", json!({ "text": "北京 swordfish" })).await;
    world.server.wait_for_requests(2).await;

    let hits = run(&["search", "北京", "--json"]).await.lines();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit["name"].as_str().unwrap())), ["chat", "other", "other"]);
    run(&["erase", "chat", "--entry", hits[0]["id"].as_str().unwrap(), "--yes"]).await.ok();
    server.said("chat", "re: [erased]").await;
    run(&["search", "swordfish"]).await.with(0, &["No entry"]);
    run(&["erase", "other", "--yes"]).await.ok();
    run(&["search", "北京"]).await.with(0, &["No entry"]);
    run(&["prune", "--older-than", "1ms", "--yes"]).await.ok();
    assert_eq!(server.get("conversations").await["items"], json!([]));
    server.kill().await;
    world
}

#[tokio::test]
async fn an_entry_is_erased_under_a_server_that_is_answering_it() {
    assert!(!holds(&erase_under_a_server("../home/store.db").await, "swordfish").await);
}
