//! `AGENTS.md`, skills and searches, as `abide run` offers them.

use std::fs;

use abide::models::testing::Script;
use serde_json::json;

use crate::world::{World, echo};

#[tokio::test]
async fn the_model_is_told_of_the_project_and_can_read_a_skill_that_it_is_told_of() {
    let world = World::new(|request| {
        let prompt = request.texts("system").concat();
        match prompt.split_once("- release (").and_then(|(_, rest)| rest.split_once(')')) {
            Some((path, _)) if request.last_role() == "user" => Script::new().call("read", json!({ "path": path })),
            _ => echo(request),
        }
    })
    .await;
    for folder in ["home/skills/release", "work/.agents/skills/broken"] {
        fs::create_dir_all(world.path(folder)).unwrap();
    }
    world.write("home/skills/release/SKILL.md", "---\nname: release\ndescription: Cuts a release.\n---\nTag it first.");
    world.write("work/.agents/skills/broken/SKILL.md", "Oops.");
    world.write("work/AGENTS.md", "Use tabs.");

    for _ in 0..2 {
        let ended = world.run(&["run", "go", "-c", "a"]).await.with(0, &[]);
        assert!(ended.out.contains("Tag it first."), "{ended:?}");
        assert_eq!(ended.err.matches("broken/SKILL.md").count(), 1, "{ended:?}");
    }
    let prompt = world.server.requests()[0].texts("system").concat();
    assert!(prompt.contains("Use tabs.") && prompt.contains("Cuts a release.") && !prompt.contains("Tag it"));
    assert_eq!(world.entries("system").await.len(), 1);
}

#[tokio::test]
async fn a_skill_whose_file_is_named_in_the_wrong_case_is_read_or_reported() {
    let world = World::echo().await;
    fs::create_dir_all(world.path("home/skills/release")).unwrap();
    world.write("home/skills/release/skill.md", "---\nname: release\ndescription: Cuts a release.\n---");
    let is_reported = world.run(&["run", "go"]).await.with(0, &[]).err.contains("it is saved as skill.md");
    let is_read = world.server.requests()[0].texts("system").concat().contains("Cuts a release.");
    let disk_ignores_case = world.path("home/skills/release/SKILL.md").exists();
    assert_eq!((is_read, is_reported), (disk_ignores_case, !disk_ignores_case));
}

#[tokio::test]
async fn a_change_that_the_agent_makes_is_in_its_next_request() {
    let write = || Script::new().call("write", json!({ "path": "AGENTS.md", "content": "Rhyme." }));
    let world =
        World::new(move |request| if request.tool_results().is_empty() { write() } else { echo(request) }).await;
    world.run(&["run", "go"]).await.ok();
    let has_rule = |index: usize| world.server.requests()[index].json.to_string().contains("<instructions file");
    assert_eq!((has_rule(0), has_rule(1)), (false, true));
}
