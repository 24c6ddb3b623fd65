//! `abide erase`, `abide prune` and retention.

use crate::world::{World, until};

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
