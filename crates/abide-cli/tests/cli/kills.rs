//! A killed run is finished by repeating its command, or by `resume`.

use std::{collections::BTreeSet, fs::File, time::Duration};

use abide::{
    models::testing::{Gate, Script},
    view::CallState,
};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use crate::world::{BINARY, Process, WITH_AND_WITHOUT_ID, World, bash, echo, until};

/// A world whose first reply never ends.
pub(crate) async fn stalling() -> World {
    World::new(|request| if request.ordinal == 1 { Script::new().text("Half an").hang() } else { echo(request) }).await
}

async fn kill_in_first_request(world: &World, args: &[&str]) {
    let run = world.start(args);
    world.server.wait_for_requests(1).await;
    run.kill().await;
}

#[tokio::test]
async fn a_kill_in_mid_stream_keeps_the_partial_answer_and_sends_the_same_bytes() {
    for args in WITH_AND_WITHOUT_ID {
        let world = stalling().await;
        let run = world.start(args);
        world.until_stored(|view| view.answer == "Half an").await;
        assert_eq!(run.kill().await.out, "");
        assert_eq!(world.listing().await[0]["state"], "interrupted");

        assert_eq!(world.run(args).await.with(0, &["Resuming"]).out, "re: go");
        let (requests, replies) = (world.server.requests(), world.entries("assistant").await);
        assert_eq!((requests.len(), &requests[0].raw), (2, &requests[1].raw));
        assert_eq!(replies[0]["text"], "Half an");
        assert_eq!(replies[0]["messages"][0]["assistant"]["stop"], "aborted");
        assert_eq!(world.entries("user").await.len(), 1);
    }
}

#[tokio::test]
async fn a_kill_inside_bash_ends_its_children_and_does_not_repeat_it() {
    for args in WITH_AND_WITHOUT_ID.into_iter().chain([&["resume"][..]]) {
        let world = World::running("echo once >> effects; sleep 600 & echo $! > child; echo so far; wait").await;
        let run = world.start(if args == ["resume"] { &["run", "go"] } else { args });
        world.until_stored(|view| view.outputs.values().any(|output| output.contains("so far"))).await;
        run.kill().await;

        let ended = world.run(args).await.with(0, &["Resuming", "may or may not have taken effect", "echo once"]);
        assert!(ended.out.contains("so far") && ended.out.contains("interrupted"), "{ended:?}");
        let id = ended.err.split("abide dismiss ").nth(1).unwrap().trim();
        let conversation = world.listing().await[0]["id"].take();
        let doctor = ["doctor", conversation.as_str().unwrap()];
        assert!(world.run(&doctor).await.with(1, &[]).out.contains(&format!("abide dismiss {id}")));
        world.run(&["dismiss", id]).await.ok();
        world.run(&["dismiss", id]).await.with(2, &["there is no unknown effect"]);
        world.run(&doctor).await.ok();
        assert_eq!(world.read("work/effects"), "once\n");
        let child = Pid::from_raw(world.read("work/child").trim().parse().unwrap()).unwrap();
        until("the child to be gone", async || test_kill_process(child).is_err()).await;
    }
}

#[tokio::test]
async fn a_kill_inside_read_runs_it_again() {
    for args in WITH_AND_WITHOUT_ID {
        let world = World::new(|request| match request.last_role() {
            "tool" => echo(request),
            _ => Script::new().call("read", json!({ "path": "notes", "offset": 100_002 })),
        })
        .await;
        // The line that is asked for lies beyond a hole that takes minutes to read.
        let start = "line\n".repeat(100_000);
        world.write("work/notes", &start);
        File::options().write(true).open(world.path("work/notes")).unwrap().set_len(1 << 39).unwrap();
        let run = world.start(args);
        world.until_stored(|view| view.status.calls.iter().any(|call| call.state == CallState::Running)).await;
        run.kill().await;

        world.write("work/notes", &format!("{start}line\nthe note\n"));
        let answer = world.run(args).await.with(0, &["Resuming"]).out;
        assert!(answer.starts_with("re: the note"), "{answer}");
        assert_eq!(world.server.requests().len(), 2);
    }
}

#[tokio::test]
async fn a_kill_between_storing_and_printing_the_answer_only_prints_it() {
    for args in WITH_AND_WITHOUT_ID {
        let answer = "more than a pipe holds. ".repeat(10_000);
        let script = Script::new().text(&answer);
        let world = World::new(move |_| script.clone()).await;
        let (_unread, pipe) = std::io::pipe().unwrap();
        let run = Process::start(world.command(args).stdout(pipe));
        world.until_stored(|view| view.entries.iter().any(|entry| entry.reply().is_some())).await;
        run.kill().await;

        assert!(world.run(args).await.ok() == answer);
        assert_eq!(world.server.requests().len(), 1);
    }
}

/// Makes all that is stored a day older.
fn let_a_day_pass(world: &World) {
    let store = rusqlite::Connection::open(world.path("home/store.db")).unwrap();
    assert!(store.execute("UPDATE entries SET at = at - 86400000", []).unwrap() > 0);
}

#[tokio::test]
async fn a_daily_job_that_was_killed_is_told_how_old_its_figures_are() {
    let world = World::new(|request| match request.ordinal {
        1 => bash("echo figures"),
        2 => Script::new().hang(),
        _ => echo(request),
    })
    .await;
    let run = world.start(&["run", "report"]);
    world.server.wait_for_requests(2).await;
    run.kill().await;
    let_a_day_pass(&world);

    let answer = world.run(&["run", "report"]).await.with(0, &["Resuming"]).out;
    assert!(answer.contains("at least 24 hours old"), "{answer}");
}

#[tokio::test]
async fn an_answer_that_was_not_printed_yesterday_is_not_passed_off_as_new() {
    let (plain, with_id) = WITH_AND_WITHOUT_ID.into();
    for (first, second) in [(plain, plain), (with_id, with_id), (plain, &["resume"])] {
        let world = World::new(|request| match request.ordinal {
            1 => Script::new().text("yesterday's, and more than a pipe holds. ".repeat(10_000)),
            _ => Script::new().text("today's"),
        })
        .await;
        let (_unread, pipe) = std::io::pipe().unwrap();
        let run = Process::start(world.command(first).stdout(pipe));
        world.until_stored(|view| view.entries.iter().any(|entry| entry.reply().is_some())).await;
        run.kill().await;
        let_a_day_pass(&world);

        let answer = world.run(second).await.with(0, &["24 hours old"]).out;
        assert!(answer.starts_with(if second == plain { "today's" } else { "yesterday's" }));
        assert_eq!(world.run(&["resume"]).await.with(0, &["Nothing"]).out, "");
    }
}

#[tokio::test]
async fn kills_at_random_moments_lose_nothing_and_repeat_no_effect() {
    const ROUNDS: usize = 6;
    for (seed, args) in (1..=6).zip(WITH_AND_WITHOUT_ID.into_iter().cycle()) {
        let world = World::new(|request| match request.tool_results().len() {
            ROUNDS => Script::new().text("all done"),
            round => bash(&format!("echo {round} >> effects")),
        })
        .await;
        let mut random = fastrand::Rng::with_seed(seed);
        // The delay is the input here: it picks the moment. Its range grows, so that the run ends on any machine.
        for attempt in 1.. {
            let run = world.start(args);
            tokio::time::sleep(Duration::from_micros(random.u64(..15_000 * attempt))).await;
            let ended = run.kill().await;
            assert!(matches!(ended.code, None | Some(0)), "seed {seed}: {ended:?}");
            if ended.out == "all done" {
                break;
            }
        }

        let (effects, results) = (world.read("work/effects"), world.entries("tool_result").await);
        assert_eq!(effects.lines().count(), BTreeSet::from_iter(effects.lines()).len(), "seed {seed}: {effects}");
        assert_eq!((results.len(), world.entries("user").await.len()), (ROUNDS, 1), "seed {seed}");
        for (round, result) in results.iter().enumerate() {
            let is_interrupted = result["messages"][0]["tool_result"]["error"] == "interrupted";
            assert!(is_interrupted || effects.contains(&round.to_string()), "seed {seed}: {result}");
        }
    }
}

#[tokio::test]
async fn a_request_id_gives_the_stored_answer_and_refuses_another_prompt() {
    for place in [&[][..], &["--conversation", "a"]] {
        let world = World::echo().await;
        let run = async |args: &[&str]| world.run(&[&["run", "--request-id", "r1"], args, place].concat()).await;
        assert_eq!(run(&["go"]).await.ok(), "re: go");
        assert_eq!(run(&["go", "--model", "local/other"]).await.ok(), "re: go");
        run(&["stop"]).await.with(2, &["r1", "another prompt"]);
        assert_eq!(world.server.requests().len(), 1);
        assert_eq!(world.listing().await[0]["model"], "local/small");
    }
}

#[tokio::test]
async fn a_command_whose_outcome_was_printed_starts_a_new_run() {
    let world = stalling().await;
    kill_in_first_request(&world, &["run", "go"]).await;
    world.run(&["run", "something else"]).await.ok();
    world.run(&["run", "go"]).await.with(0, &["Resuming"]);
    assert_eq!(world.run(&["run", "go"]).await.with(0, &[]).err, "");
    assert_eq!(world.listing().await.len(), 3);
    assert!(world.path("home/running").read_dir().unwrap().count() <= 2, "lock files pile up");
}

#[tokio::test]
async fn new_gives_up_the_interrupted_run() {
    for place in [&[][..], &["--conversation", "a"]] {
        let world = stalling().await;
        kill_in_first_request(&world, &[&["run", "go"], place].concat()).await;
        assert_eq!(world.run(&[&["run", "go", "--new"], place].concat()).await.ok(), "re: go");
        assert_eq!(world.run(&["resume"]).await.with(0, &["Nothing"]).out, "");
        assert_eq!(world.server.requests().len(), 2);
    }
}

#[tokio::test]
async fn sigterm_and_sighup_leave_the_run_to_be_resumed() {
    for signal in [Signal::TERM, Signal::HUP] {
        let world = stalling().await;
        let run = world.start(&["run", "go", "-c", "a"]);
        world.server.wait_for_requests(1).await;
        run.signal(signal);
        run.end().await.with(1, &["repeat the command"]);
        assert_eq!(world.run(&["run", "go", "-c", "a"]).await.with(0, &["Resuming"]).out, "re: go");
        assert_eq!(world.entries("user").await.len(), 1);
    }
}

#[tokio::test]
async fn a_hangup_that_nohup_ignores_stays_ignored() {
    let world = stalling().await;
    let run = Process::start(world.program("sh").args(["-c", "trap '' HUP; exec \"$0\" run go", BINARY]));
    world.server.wait_for_requests(1).await;
    run.signal(Signal::HUP);
    assert_eq!(world.listing().await[0]["state"], "busy");
    run.signal(Signal::INT);
    run.end().await.with(1, &["Aborted"]);
}

#[tokio::test]
async fn a_jsonl_store_resumes_too() {
    let world = stalling().await;
    let run = world.start(&["run", "go", "--store", "jsonl:~/log"]);
    world.server.wait_for_requests(1).await;
    assert_eq!(world.run(&["ls", "--json", "--store", "jsonl:~/log"]).await.lines()[0]["state"], "busy");
    run.kill().await;
    assert_eq!(world.run(&["run", "go", "--store", "jsonl:~/log"]).await.with(0, &["Resuming"]).out, "re: go");
    assert!(world.read("log/log.jsonl").contains("re: go") && !world.path("home/store.db").exists());
}

#[tokio::test]
async fn resume_finishes_every_run_waits_out_retries_and_tells_of_failures() {
    let world = World::new(|request| match (request.ordinal, request.last_text().as_str()) {
        (1, _) => Script::error(503, "overloaded", "busy").header("retry-after", "2"),
        (2 | 3, _) => Script::new().hang(),
        (_, "doomed") => Script::error(400, "bad", "never"),
        _ => echo(request),
    })
    .await;
    let mut runs = vec![world.start(&["run", "retried"])];
    runs[0].says("Retrying").await;
    runs.remove(0).kill().await;
    runs.extend([world.start(&["run", "stalled"]), world.start(&["run", "doomed"])]);
    world.server.wait_for_requests(3).await;
    drop(runs);

    let answers = world.run(&["resume"]).await.with(1, &["never", "abide continue"]).out;
    assert_eq!(BTreeSet::from_iter(answers.split("\n\n")), ["re: retried", "re: stalled"].into());
    assert_eq!(world.run(&["resume"]).await.with(0, &["Nothing"]).out, "");
}

/// A world whose model delegates, and whose subagent's replies wait at the gate.
pub(crate) async fn delegating(background: bool, gate: &Gate) -> World {
    let gate = gate.clone();
    World::new(move |request| match request.last_text().as_str() {
        "go" => Script::new().call("subagent", json!({ "task": "dig", "background": background })),
        "dig" => Script::new().pause(&gate).text("gold"),
        text if text.contains("gold") => Script::new().text("It found gold."),
        _ => Script::new().text("It has started."),
    })
    .await
}

#[tokio::test]
async fn a_subagent_carries_on_after_a_kill() {
    for (background, answers) in [(false, "It found gold."), (true, "It has started.\n\nIt found gold.")] {
        for args in WITH_AND_WITHOUT_ID {
            let gate = Gate::new();
            let world = delegating(background, &gate).await;
            let run = world.start(args);
            gate.reached().await;
            if background {
                run.says("Waiting for subagents").await;
            }
            run.kill().await;
            gate.release();
            assert_eq!(world.run(args).await.ok(), answers);
            assert_eq!(world.listing().await.len(), 2);
        }
    }
}

#[tokio::test]
async fn a_repeated_request_takes_new_tools_and_says_that_it_cannot_move() {
    let world = World::new(|request| match request.ordinal {
        1 => Script::new().hang(),
        2 => bash("echo ran > effects"),
        _ => echo(request),
    })
    .await;
    kill_in_first_request(&world, &["run", "go", "--request-id", "1"]).await;
    let repeat = world.run(&["run", "go", "--request-id", "1", "--tools", "read", "--cwd", ".."]).await;
    assert!(repeat.with(0, &["cannot move it"]).out.contains("not available"));
    assert!(!world.path("work/effects").exists());
}

#[tokio::test]
async fn a_repeated_flag_does_not_undo_a_later_change() {
    for args in WITH_AND_WITHOUT_ID {
        let world = World::new(|request| if request.ordinal < 3 { Script::new().hang() } else { echo(request) }).await;
        let args = [args, &["-c", "a", "--budget-tokens", "9000000"]].concat();
        kill_in_first_request(&world, &args).await;
        let clamping = world.start(&["continue", "a", "--budget-tokens", "70000"]);
        world.server.wait_for_requests(2).await;
        clamping.kill().await;
        assert_eq!(world.run(&args).await.with(0, &["changed after this run began"]).out, "re: go");
        assert_eq!(world.listing().await[0]["budget"], json!({ "tokens": 70000 }));
    }
}

#[tokio::test]
async fn another_command_that_finishes_a_killed_run_tells_of_its_unknown_effect_once() {
    let world = World::new(|request| if request.ordinal == 1 { bash("echo so far; sleep 600") } else { echo(request) });
    let world = world.await;
    let run = world.start(&["run", "go", "-c", "a"]);
    world.until_stored(|view| view.outputs.values().any(|output| output.contains("so far"))).await;
    run.kill().await;
    world.run(&["run", "other", "-c", "a"]).await.with(0, &["may or may not have taken effect"]);
    assert_eq!(world.run(&["run", "later", "-c", "a"]).await.with(0, &[]).err, "");
}

#[tokio::test]
async fn a_request_that_goes_back_to_fewer_tools_loses_the_others() {
    let world = World::new(|request| match request.ordinal {
        1 | 2 => Script::new().hang(),
        3 => bash("echo ran > effects"),
        _ => echo(request),
    })
    .await;
    let run = |tools| ["run", "go", "--request-id", "1", "--tools", tools];
    for (count, tools) in [(1, "bash,read"), (2, "bash,read,write")] {
        let killed = world.start(&run(tools));
        world.server.wait_for_requests(count).await;
        killed.kill().await;
    }
    world.run(&run("bash,read")).await.ok();
    assert_eq!(world.server.requests()[3].tools().len(), 2);
}
