//! Several processes on one store, and Ctrl-C among them.

use abide::models::{
    Api,
    testing::{Gate, Script},
};
use rustix::process::Signal;

use crate::{
    kills::{delegating, stalling},
    world::{Process, World, bash, echo},
};

/// A world whose first reply waits at the gate.
async fn gated(gate: &Gate) -> World {
    let gate = gate.clone();
    World::new(move |request| match (request.ordinal, request.last_role()) {
        (1, _) => Script::new().pause(&gate).call("bash", r#"{"command": "echo first | tee -a effects"}"#),
        (_, "user") => bash(&format!("echo {} | tee -a effects", request.last_text())),
        _ => echo(request),
    })
    .await
}

#[tokio::test]
async fn a_command_that_is_still_running_is_neither_resumed_nor_in_the_way() {
    let gate = Gate::new();
    let world = gated(&gate).await;
    let first = world.start(&["run", "same"]);
    gate.reached().await;
    let second = world.run(&["run", "same"]).await.with(0, &[]);
    assert_eq!((second.out.trim(), second.err.as_str()), ("re: same", ""));
    assert_eq!(world.run(&["resume"]).await.ok(), "");
    assert_eq!(world.listing().await[1]["state"], "busy");
    gate.release();
    assert_eq!(first.end().await.ok().trim(), "re: first");
}

#[tokio::test]
async fn a_second_process_in_one_conversation_is_queued_and_gets_its_own_answer() {
    for flags in [&[][..], &["--model", "local/other"]] {
        let gate = Gate::new();
        let world = gated(&gate).await;
        let first = world.start(&["run", "first", "-c", "a"]);
        gate.reached().await;
        let second = world.start(&[&["run", "second", "-c", "a"], flags].concat());
        second.says("queued").await;
        gate.release();
        assert_eq!(first.end().await.ok().trim(), "re: first");
        assert_eq!(second.end().await.ok().trim(), "re: second");
        assert_eq!(world.read("work/effects"), "first\nsecond\n");
        for request in world.server.requests() {
            let has_changed = !flags.is_empty() && request.texts("user").len() == 2;
            assert_eq!(request.json["model"], if has_changed { "other" } else { "small" });
        }
    }
}

#[tokio::test]
async fn of_two_resumers_only_one_adopts_the_run() {
    let gate = Gate::new();
    let script = Script::new().pause(&gate).text("done");
    let world = World::new(move |_| script.clone()).await;
    let killed = world.start(&["run", "go"]);
    gate.reached().await;
    killed.kill().await;
    let (one, other) = (world.start(&["run", "go"]), world.start(&["run", "go"]));
    world.server.wait_for_requests(3).await;
    gate.release();
    let said = one.end().await.with(0, &[]).err + &other.end().await.with(0, &[]).err;
    assert_eq!((said.matches("Resuming").count(), world.listing().await.len()), (1, 2));
}

#[tokio::test]
async fn ctrl_c_aborts_the_run_and_spares_the_input_behind_it() {
    let world = stalling().await;
    let first = world.start(&["run", "first", "-c", "a"]);
    world.server.wait_for_requests(1).await;
    let second = world.start(&["run", "second", "-c", "a"]);
    second.says("queued").await;
    first.signal(Signal::INT);
    first.end().await.with(1, &["Aborted"]);
    assert_eq!(second.end().await.ok(), "re: second");
    assert_eq!(world.run(&["run", "first", "-c", "a"]).await.with(0, &[]).err, "");
}

#[tokio::test]
async fn ctrl_c_while_queued_withdraws_the_input_and_spares_the_run() {
    let gate = Gate::new();
    let world = gated(&gate).await;
    let first = world.start(&["run", "first", "-c", "a"]);
    gate.reached().await;
    let second = world.start(&["run", "second", "-c", "a"]);
    second.says("queued").await;
    second.signal(Signal::INT);
    second.end().await.with(1, &["withdrawn"]);
    gate.release();
    assert_eq!(first.end().await.ok().trim(), "re: first");
    assert_eq!(world.entries("user").await.len(), 1);
}

#[tokio::test]
async fn ctrl_c_stops_subagents_too() {
    for background in [false, true] {
        let gate = Gate::new();
        let world = delegating(background, &gate).await;
        let run = world.start(&["run", "go"]);
        gate.reached().await;
        run.signal(Signal::INT);
        run.end().await.with(1, &["Aborted"]);
        world.run(&["resume"]).await.with(0, &["Nothing"]);
    }
}

#[tokio::test]
async fn a_second_ctrl_c_exits_when_the_first_cannot_be_carried_out() {
    let world = stalling().await;
    let first = world.start(&["run", "first", "-c", "a"]);
    world.server.wait_for_requests(1).await;
    let second = world.start(&["run", "second", "-c", "a"]);
    second.says("queued").await;
    first.signal(Signal::STOP);
    second.signal(Signal::INT);
    second.says("Ctrl-C to exit").await;
    second.signal(Signal::INT);
    assert!(!second.end().await.with(1, &[]).err.contains("withdrawn"));
}

#[tokio::test]
async fn many_processes_can_start_on_a_new_store_at_once() {
    let world = World::echo().await;
    let runs: Vec<_> = (0..12).map(|number| (number, world.start(&["run", &number.to_string()]))).collect();
    for (number, run) in runs {
        assert_eq!(run.end().await.ok(), format!("re: {number}"));
    }
}

#[tokio::test]
async fn a_queued_input_and_its_settings_outlive_their_command() {
    let gate = Gate::new();
    let world = gated(&gate).await;
    let first = world.start(&["run", "first", "-c", "a"]);
    gate.reached().await;
    let second = world.start(&["run", "second", "-c", "a", "--model", "local/other"]);
    second.says("queued").await;
    second.kill().await;
    gate.release();
    first.end().await.ok();
    assert_eq!(world.run(&["resume"]).await.ok(), "re: second");
    let requests = world.server.requests();
    assert_eq!([&requests[1].model, &requests.last().unwrap().model], ["small", "other"]);
}

#[tokio::test]
async fn a_command_that_is_done_lets_the_call_of_the_next_run_finish() {
    let (gate, answer) = (Gate::new(), "more than a pipe holds. ".repeat(10_000));
    let script = Script::new().pause(&gate).text(answer);
    let world = World::new(move |request| match request.last_text().as_str() {
        "first" => script.clone(),
        "second" => bash("echo started; cat fifo"),
        _ => echo(request),
    })
    .await;
    Process::start(world.program("mkfifo").arg("fifo")).end().await.ok();
    // Its unread answer keeps the first command alive until it has started the second's call.
    let (unread, pipe) = std::io::pipe().unwrap();
    let first = Process::start(world.command(&["run", "first", "-c", "a"]).stdout(pipe));
    gate.reached().await;
    let second = world.start(&["run", "second", "-c", "a"]);
    second.says("queued").await;
    gate.release();
    world.until_stored(|view| view.outputs.values().any(|output| output.contains("started"))).await;
    drop(unread);
    world.run(&["ls"]).await.ok();
    world.write("work/fifo", "finished");
    first.end().await.ok();
    assert_eq!(second.end().await.ok(), "re: started\nfinished");
}

#[tokio::test]
async fn a_queued_input_can_use_a_provider_that_the_process_ahead_lacks() {
    let gate = Gate::new();
    let world = gated(&gate).await;
    world.write("more.toml", &world.config("", &world.provider(Api::Anthropic)));
    let first = world.start(&["run", "first", "-c", "a"]);
    gate.reached().await;
    let second = world.start(&["run", "second", "-c", "a", "-m", "via-anthropic/any", "--config", "~/more.toml"]);
    second.says("queued").await;
    gate.release();
    first.end().await.ok();
    assert_eq!(second.end().await.ok(), "re: second");
}
