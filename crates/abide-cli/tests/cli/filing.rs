//! `abide ls`, `rename`, `archive` and `show --markdown`.

use crate::world::World;

async fn names(world: &World, flags: &[&str]) -> Vec<String> {
    let listed = world.run(&[&["ls", "--json"], flags].concat()).await.lines();
    listed.iter().map(|row| row["name"].as_str().unwrap().into()).collect()
}

#[tokio::test]
async fn the_list_has_the_newest_first_and_leaves_out_what_is_archived() {
    let world = World::echo().await;
    for name in ["tea", "coffee", "teapot"] {
        world.run(&["run", "-c", name, "Hello"]).await.ok();
    }
    assert_eq!(names(&world, &[]).await, ["teapot", "coffee", "tea"]);
    assert_eq!(names(&world, &["TEA"]).await, ["teapot", "tea"]);
    assert!(world.run(&["ls"]).await.ok().contains("COST"));

    // The store knows only the minute in which each was active.
    world.run(&["run", "-c", "tea", "Again"]).await.ok();
    assert_eq!(names(&world, &["--limit", "1"]).await, ["tea"]);

    world.run(&["archive", "teapot"]).await.ok();
    assert_eq!(names(&world, &[]).await, ["tea", "coffee"]);
    assert_eq!(names(&world, &["--archived"]).await, ["teapot"]);
    world.run(&["ls", "pot"]).await.with(0, &["--archived"]);
    world.run(&["archive", "teapot", "--undo"]).await.ok();
    assert_eq!(names(&world, &["pot"]).await, ["teapot"]);
}

#[tokio::test]
async fn a_renamed_conversation_goes_on_under_its_new_name() {
    let world = World::echo().await;
    for name in ["draft", "other"] {
        world.run(&["run", "-c", name, "Hello"]).await.ok();
    }
    world.run(&["rename", "draft", "other"]).await.with(2, &["choose another name"]);
    world.run(&["rename", "draft", "slack:C1"]).await.with(2, &["a name for a chat"]);
    world.run(&["rename", "draft", "trip"]).await.ok();
    world.run(&["show", "draft"]).await.with(2, &["draft"]);
    world.run(&["run", "-c", "trip", "Again"]).await.ok();

    let page = world.run(&["show", "trip", "--markdown"]).await.ok();
    assert!(page.starts_with("# trip\n") && page.contains("> Hello\n") && page.contains("> Again\n"), "{page}");
}

#[tokio::test]
async fn a_running_conversation_is_renamed_from_another_process() {
    let world = World::running("touch started; until [ -e go ]; do sleep 0.02; done; echo finished").await;
    let running = world.start(&["run", "-c", "draft", "Work"]);
    crate::world::until("the command starts", async || world.path("work/started").exists()).await;
    world.run(&["rename", "draft", "trip"]).await.ok();
    world.write("work/go", "");
    running.end().await.ok();
    assert!(world.run(&["show", "trip"]).await.ok().contains("finished"));
}
