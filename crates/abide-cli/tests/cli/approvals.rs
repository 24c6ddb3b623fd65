//! Calls that wait for a person.

use abide::models::testing::Script;
use reqwest::Method;
use serde_json::json;

use crate::{
    listening::Listening,
    screen::Screen,
    world::{Process, World, bash, echo},
};

const GUARD: &str = "[approval]\ntools = [\"bash\"]";

async fn guarded() -> World {
    let world = World::running("echo ran | tee -a effects # \u{1b}[2K\u{9b}\u{202e}\u{200b}").await;
    world.configure("", GUARD);
    world
}

async fn approval_id(process: &Process) -> String {
    process
        .says("abide approve ")
        .await
        .split("abide approve ")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .into()
}

#[tokio::test]
async fn without_a_terminal_another_process_decides() {
    for (flags, answer, effects) in [(&[][..], "ran", "ran\n"), (&["--deny"], "denied", "")] {
        let world = guarded().await;
        let run = world.start(&["run", "go"]);
        let id = approval_id(&run).await;
        assert_eq!(world.listing().await[0]["state"], "waiting");
        assert_eq!(world.run(&[&["approve", &id], flags].concat()).await.with(0, &[]).err, "");
        assert!(run.end().await.ok().contains(answer));
        assert_eq!(world.read("work/effects"), effects);
        world.run(&["approve", &id]).await.with(2, &["no pending approval"]);
    }
}

#[tokio::test]
async fn an_approval_outlives_a_kill() {
    for finish in [&["run", "go", "-c", "a"][..], &["resume"]] {
        let world = guarded().await;
        let run = world.start(&["run", "go", "-c", "a"]);
        let id = approval_id(&run).await;
        run.kill().await;
        world.run(&["resume"]).await.with(0, &[&id]);
        assert!(world.run(&["show", "a"]).await.ok().contains(&id));
        world.run(&["approve", &id]).await.with(0, &["abide resume"]);
        assert_eq!(world.run(finish).await.ok().trim(), "re: ran");
        assert_eq!(world.read("work/effects"), "ran\n");
    }
}

#[tokio::test]
async fn a_terminal_is_asked_with_the_exact_arguments() {
    for (keys, effects) in [("what?\ny\n", "ran\n"), ("n\n", "")] {
        let world = guarded().await;
        let mut run = Process::on_terminal(world.command(&["run", "go"]));
        let screen = run.says("Approve it?").await;
        assert!(screen.contains(r#""command": "echo ran | tee -a effects # \u001b[2K\u009b\u202e\u200b""#), "{screen}");
        run.type_in(keys);
        run.end().await.ok();
        assert_eq!(world.read("work/effects"), effects);
    }
}

#[tokio::test]
async fn the_guard_holds_in_a_subagent_resumed_without_that_configuration() {
    let world = World::new(|request| match (request.ordinal, request.last_text().as_str()) {
        (1, _) => Script::new().hang(),
        (_, "go") => Script::new().call("subagent", json!({ "task": "dig" })),
        (_, "dig") => bash("echo ran > effects"),
        _ => echo(request),
    })
    .await;
    world.write("strict.toml", &world.config("", GUARD));
    let run = world.start(&["run", "go", "-c", "job", "--config", "~/strict.toml"]);
    world.server.wait_for_requests(1).await;
    run.kill().await;
    world.run(&["resume"]).await.with(0, &["bash needs approval in subagent"]);
    assert!(!world.path("work/effects").exists());

    let waiting = world.run(&["approve"]).await.with(2, &["nothing was decided"]).out;
    assert!(waiting.starts_with("In job, bash needs approval in subagent"), "{waiting}");
    assert!(world.run(&["doctor", "job"]).await.out.contains("job (subagent c_"));
    let denied = world.run(&["approve", waiting.split_whitespace().last().unwrap(), "--deny"]).await.ok();
    assert!(denied.starts_with("Denied bash in job (subagent c_"), "{denied}");
    world.run(&["approve"]).await.with(2, &["no call waits"]);
}

#[tokio::test]
async fn each_run_takes_its_guard_from_the_configuration_that_starts_it() {
    let world = World::running("echo ran").await;
    world.write("strict.toml", &world.config("", GUARD));
    world.run(&["run", "one", "-c", "a"]).await.ok();
    let strict = world.start(&["run", "two", "-c", "a", "--config", "~/strict.toml"]);
    world.run(&["approve", &approval_id(&strict).await]).await.ok();
    strict.end().await.ok();
    assert_eq!(world.run(&["run", "three", "-c", "a"]).await.ok(), "re: ran");
}

#[tokio::test]
async fn a_guard_that_is_added_later_holds_for_a_resumed_run() {
    let world = World::new(|request| if request.ordinal == 1 { Script::new().hang() } else { bash("true") }).await;
    let run = world.start(&["run", "go"]);
    world.server.wait_for_requests(1).await;
    run.kill().await;
    world.configure("", GUARD);
    world.run(&["resume"]).await.with(0, &["bash needs approval"]);
}

#[tokio::test]
async fn no_command_takes_away_a_guard_that_a_person_has_set() {
    let world = World::new(|request| match (request.ordinal, request.last_text().as_str()) {
        (1, _) => Script::error(400, "bad", "not now"),
        (_, "act") => bash("echo ran > effects"),
        _ => echo(request),
    })
    .await;
    let served = Listening::start(&world, &["serve"]).await;
    served.post("conversations", json!({ "name": "a" })).await;
    let guard = served.prepare(Method::PATCH, "conversations/a/settings").json(&json!({ "needs_approval": ["bash"] }));
    guard.send().await.unwrap().error_for_status().unwrap();
    served.kill().await;

    world.run(&["run", "one", "-c", "a"]).await.with(1, &["not now"]);
    world.run(&["continue", "a"]).await.ok();
    Screen::chat(world.command(&["chat", "a"])).await.after("two", "re: two").await;
    world.write("other.toml", &world.config("", "[approval]\ntools = [\"write\"]"));
    let run = world.start(&["run", "act", "-c", "a", "--config", "~/other.toml"]);
    world.run(&["approve", &approval_id(&run).await, "--deny"]).await.ok();
    run.end().await.ok();
    assert!(!world.path("work/effects").exists());
}

#[tokio::test]
async fn no_choice_of_extensions_escapes_the_configurations_guard_or_instructions() {
    let world = World::running("echo ran").await;
    let served = Listening::start(&world, &["serve"]).await;
    served.post("conversations", json!({ "name": "a" })).await;
    let choice = served.prepare(Method::PATCH, "conversations/a/settings").json(&json!({ "extensions": ["shell"] }));
    choice.send().await.unwrap().error_for_status().unwrap();
    served.kill().await;

    world.configure("instructions = \"Rhyme.\"", GUARD);
    let served = Listening::start(&world, &["serve"]).await;
    served.post("conversations/a/submissions", json!({ "text": "go" })).await;
    world.until_stored(|view| !view.status.approvals.is_empty()).await;
    assert!(world.server.requests()[0].texts("system").concat().contains("Rhyme."));
}

/// A world whose model runs each input as a command.
async fn obedient(approval: &str) -> World {
    let world = World::new(|it| if it.last_role() == "tool" { echo(it) } else { bash(&it.last_text()) }).await;
    world.configure("", &format!("{GUARD}\n{approval}"));
    world
}

#[tokio::test]
async fn an_allowed_command_runs_unasked_and_nothing_rides_along_with_it() {
    let world = obedient("commands = [\"echo *\"]").await;
    assert_eq!(world.run(&["run", "echo 'one; two'"]).await.ok().trim(), "re: one; two");
    let run = world.start(&["run", "echo one; echo two > effects"]);
    let id = approval_id(&run).await;
    world.run(&["approve", &id, "--always"]).await.with(2, &["can only be approved once"]);
    world.run(&["approve", &id, "--deny"]).await.ok();
    run.end().await.ok();
    assert_eq!(world.read("work/effects"), "");

    world.configure("", "[approval]\ncommands = [\"ls | wc\"]");
    world.run(&["run", "go"]).await.with(2, &["config.toml", "not one plain command"]);
}

#[tokio::test]
async fn always_allows_one_command_in_one_conversation() {
    let world = obedient("").await;
    let run = world.start(&["run", "echo one", "-c", "a"]);
    let id = approval_id(&run).await;
    assert!(run.says("--always").await.contains(world.path("work").canonicalize().unwrap().to_str().unwrap()));
    world.run(&["approve", &id, "--always"]).await.ok();
    run.end().await.ok();
    assert_eq!(world.run(&["run", "echo  one", "-c", "a"]).await.ok().trim(), "re: one");

    for (command, conversation) in [("echo two", "a"), ("echo one", "b")] {
        let mut run = Process::on_terminal(world.command(&["run", command, "-c", conversation]));
        run.says("Approve it?").await;
        run.type_in("always\n");
        run.end().await.ok();
        world.run(&["run", command, "-c", conversation]).await.ok();
    }
}
