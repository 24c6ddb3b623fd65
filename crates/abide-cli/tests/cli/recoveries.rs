//! What `run` and `show` say when the harness finds a way to go on.

use abide::models::{Api, testing::Script};

use crate::world::{World, echo};

#[tokio::test]
async fn a_fallback_in_another_format_takes_over_and_is_named() {
    let world = World::new(|request| match request.api {
        Api::OpenAiChat => Script::error(503, "overloaded", "down").header("retry-after-ms", "1"),
        _ => echo(request),
    })
    .await;
    world.configure(r#"fallback_models = ["gemini/keyless", "via-anthropic/spare"]"#, &world.provider(Api::Anthropic));
    let ended = world.run(&["run", "go", "-c", "a"]).await;
    assert_eq!(ended.with(0, &["GEMINI_API_KEY", "Switching to via-anthropic/spare"]).out, "re: go");
    assert!(world.run(&["show", "a"]).await.ok().contains("assistant via-anthropic/spare"));
}

#[tokio::test]
async fn a_paste_beyond_the_window_is_clipped_and_that_is_said() {
    let world = World::new(|_| Script::new().text("seen")).await;
    world.configure("", "context_window = 8000");
    let ended = world.run(&["run", &"word ".repeat(20_000), "-c", "a"]).await;
    let paste = world.entries("user").await[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(ended.with(0, &[&format!("start and end of {paste}")]).out, "seen");
    assert!(world.run(&["show", "a"]).await.ok().contains("repair [clipped]"));
}

#[tokio::test]
async fn a_refused_input_is_set_aside_and_the_next_is_answered() {
    let mut world = World::echo().await;
    world.expects_refusals = true;
    world.server.refuse_text("poison");
    world.run(&["run", "one", "-c", "a"]).await.ok();
    world.run(&["run", "poison", "-c", "a"]).await.with(1, &["set aside"]);
    assert_eq!(world.run(&["run", "hello", "-c", "a"]).await.ok(), "re: hello");
    assert_eq!(world.server.requests().pop().unwrap().texts("user")[0], "one");
    assert!(world.run(&["show", "a"]).await.ok().contains("repair [refused]"));
}
