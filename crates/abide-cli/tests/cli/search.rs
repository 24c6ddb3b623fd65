//! `abide search`.

use crate::world::World;

#[tokio::test]
async fn search_finds_entries_in_all_conversations_or_in_one() {
    let world = World::echo().await;
    assert_eq!(world.run(&["search", "北京"]).await.ok(), "");
    world.run(&["run", "-c", "trip", "明天去北京\x1b[2J看看"]).await.ok();
    world.run(&["run", "-c", "work", "北京的会议"]).await.ok();

    let hits = world.run(&["search", "北京", "--json"]).await.lines();
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| hit["name"].as_str().unwrap())), ["work", "work", "trip", "trip"]);
    let shown = world.run(&["search", "北京", "-c", "trip"]).await.ok();
    assert!(shown.contains(hits[3]["id"].as_str().unwrap()) && !shown.contains("work") && !shown.contains('\x1b'));
    world.run(&["search", "北京", "-n", "1"]).await.with(0, &["--limit"]);
    world.run(&["search", "上海"]).await.with(0, &["No entry"]);
    world.run(&["search", "*"]).await.with(2, &["needs a word"]);
}
