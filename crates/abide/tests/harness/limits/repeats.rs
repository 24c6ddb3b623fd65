//! A run that makes no progress.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use abide::{
    Extension, Tool,
    testing::{Script, ScriptedModel},
};
use serde_json::{Value, json};

use super::office::*;

/// A model that calls `tool` with each of so many arguments in turn, and answers after `rounds`.
fn cycling(tool: &'static str, length: usize, rounds: usize) -> Office {
    let count = AtomicUsize::new(0);
    Office::with(ScriptedModel::new(move |_| match count.fetch_add(1, Ordering::Relaxed) {
        round if round < rounds => {
            Script::text(format!("Attempt {round}.")).and_call(tool, json!({ "n": round % length }))
        }
        _ => "done".into(),
    }))
}

/// The numbers of the requests that are the first to carry a warning.
fn warned_in(office: &Office) -> Vec<usize> {
    let is_warned = |(index, request): (usize, &abide::models::ModelRequest)| {
        request.last_text().contains("repeated the same calls").then_some(index + 1)
    };
    office.model.requests().iter().enumerate().filter_map(is_warned).collect()
}

#[tokio::test(start_paused = true)]
async fn a_failing_call_made_for_ever_is_warned_of_once_and_stopped_within_a_dozen() {
    let office = cycling("missing", 1, usize::MAX);
    let (_process, chat) = office.start().await;
    assert_starts(ask(&chat, "go").await, "no_progress");
    assert_eq!((office.model.requests().len(), warned_in(&office)), (11, vec![5]));
}

#[tokio::test(start_paused = true)]
async fn cycles_of_up_to_four_rounds_are_repeats() {
    for length in 2..=4 {
        let office = cycling("look", length, usize::MAX);
        let (_process, chat) = office.start().await;
        assert_starts(ask(&chat, "go").await, "no_progress");
        assert_eq!((office.runs_of("look"), warned_in(&office)), (11 * length, vec![4 * length + 1]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_result_changes_or_that_takes_five_seconds_is_no_repeat() {
    for (changes, seconds, expected) in [(true, 0, "done"), (false, 5, "done"), (false, 4, "no_progress")] {
        let office = cycling("poll", 1, 30);
        let (clock, count) = (office.world.clock.clone(), std::sync::Arc::new(AtomicUsize::new(0)));
        let poll = Tool::new("poll", "", move |_: Value, _| async move {
            clock.advance(Duration::from_secs(seconds));
            Ok(count.fetch_add(changes.into(), Ordering::Relaxed).to_string())
        });
        let (_process, chat) = office.start_with(|builder| builder.install(Extension::new("polling").tool(poll))).await;
        assert_starts(ask(&chat, "go").await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_count_outlasts_a_restart_and_a_new_input_starts_it_afresh() {
    let count = AtomicUsize::new(0);
    let office = Office::with(ScriptedModel::new(move |_| match count.fetch_add(1, Ordering::Relaxed) {
        8 => Script::default().and_hang(),
        _ => Script::call("look", json!({})),
    }));
    let (process, chat) = office.start().await;
    let running = chat.submit("go").await.unwrap().id();
    office.model.wait_for_requests(9).await;
    process.kill().await;

    let (process, chat) = office.start().await;
    assert_starts(end(&process.harness.submission(running)).await, "no_progress");
    assert_eq!(office.runs_of("look"), 11);
    assert_starts(ask(&chat, "try again").await, "no_progress");
    assert_eq!(office.runs_of("look"), 22);
}
