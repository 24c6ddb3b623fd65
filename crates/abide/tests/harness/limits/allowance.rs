//! How much one input may set off.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use abide::{
    Conversation, EntryRange, HarnessBuilder, Input, Limits, Person,
    operations::Need,
    policy::Allowance,
    testing::{Latch, Script, ScriptedModel},
    tools::schedules::Schedules,
};
use serde_json::json;

use super::office::*;

fn from_guest(text: &str) -> Input {
    Input::text(text).on_behalf_of(Person::guest("ann"))
}

fn allowing(allowance: Allowance) -> impl FnOnce(HarnessBuilder) -> HarnessBuilder {
    move |builder| builder.limits(Limits { allowance, ..Limits::default() })
}

/// The codes with which the conversation's last run is listed as having failed.
async fn failures(chat: &Conversation) -> Vec<String> {
    let needs = chat.harness().attention(100).await.unwrap().into_iter();
    needs
        .filter_map(|item| if let Need::FailedRun { failure, .. } = item.need { Some(failure.code) } else { None })
        .collect()
}

/// One that answers every report with another subagent in the background.
fn restless() -> Office {
    Office::with(ScriptedModel::new(|request| match &*request.last_text() {
        "work" => "worked".into(),
        _ if request.follows_tools() => "started".into(),
        _ => in_background(Script::default(), "work"),
    }))
}

/// One that makes a new call in every round.
fn tireless() -> Office {
    let count = AtomicUsize::new(0);
    Office::with(ScriptedModel::new(move |_| {
        Script::call("look", json!({ "n": count.fetch_add(1, Ordering::Relaxed) }))
    }))
}

#[tokio::test(start_paused = true)]
async fn answering_each_report_with_a_subagent_pauses_and_can_be_continued() {
    for (input, runs) in [(Input::text("go"), 25), (from_guest("go"), 10)] {
        let office = restless();
        let (process, chat) = office.start().await;
        ask(&chat, input).await;
        settle(&process.harness).await;
        assert_eq!(
            (subagents(&process.harness).await.len(), failures(&chat).await),
            (runs + 1, vec!["allowance".into()])
        );

        chat.continue_run().await.unwrap();
        settle(&process.harness).await;
        assert_eq!(subagents(&process.harness).await.len(), runs + 1 + 26);
    }
}

#[tokio::test(start_paused = true)]
async fn agents_that_each_start_three_more_get_as_many_as_the_allowance() {
    for background in [false, true] {
        for (input, most) in [(Input::text("go"), 64), (from_guest("go"), 16)] {
            let office = Office::with(ScriptedModel::new(move |request| match &*request.last_text() {
                "go" => (0..3).fold(Script::default(), |script, _| {
                    script.and_call("subagent", json!({ "task": "go", "background": background }))
                }),
                _ => "done".into(),
            }));
            let (process, chat) = office.start().await;
            assert_eq!(ask(&chat, input).await, "done");
            settle(&process.harness).await;
            assert_eq!(subagents(&process.harness).await.len(), most);
            assert!(office.model.requests().iter().any(|request| request.last_text().contains("subagents in all")));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn two_hundred_reports_that_come_together_are_answered_in_a_few_runs() {
    let (latch, count) = (Latch::new(), 200);
    let held = latch.clone();
    let office = Office::with(ScriptedModel::new(move |request| match &*request.last_text() {
        "go" => (0..count).fold(Script::default(), |script, _| in_background(script, "work")),
        "work" => Script::text("worked").and_wait(&held),
        _ if request.follows_tools() => "started".into(),
        _ => Script::text("noted").and_pause(Duration::from_millis(100)),
    }));
    let (process, chat) =
        office.start_with(allowing(Allowance { subagents: 200, ..Limits::default().allowance })).await;
    assert_eq!(ask(&chat, "go").await, "started");
    latch.reached(count).await;
    latch.open();
    settle(&process.harness).await;

    let texts = Vec::from_iter(chat.entries(EntryRange::ALL).await.unwrap().iter().map(abide::Entry::text));
    assert_eq!(texts.iter().filter(|text| text.ends_with("worked")).count(), count);
    let runs = texts.iter().filter(|text| *text == "noted").count();
    assert!((1..=3).contains(&runs) && texts.last().unwrap() == "noted", "{runs} runs");
}

#[tokio::test(start_paused = true)]
async fn requests_are_counted_across_subagents_and_a_restart() {
    let count = AtomicUsize::new(0);
    let office = Office::with(ScriptedModel::new(move |request| match count.fetch_add(1, Ordering::Relaxed) {
        _ if request.last_text() == "go" => Script::call("subagent", json!({ "task": "work" })),
        12 => Script::default().and_hang(),
        number => Script::call("look", json!({ "n": number })),
    }));
    let allowance = Allowance { requests: 20, ..Limits::default().allowance };
    let (process, chat) = office.start_with(allowing(allowance)).await;
    let running = chat.submit("go").await.unwrap().id();
    office.model.wait_for_requests(13).await;
    process.kill().await;

    let (process, _) = office.start_with(allowing(allowance)).await;
    assert_starts(
        end(&process.harness.submission(running)).await,
        "allowance: one input has set off 20 model requests",
    );
    // The one that the kill cut short was made twice.
    assert_eq!(office.model.requests().len(), 21);
}

#[tokio::test(start_paused = true)]
async fn each_input_has_the_allowance_of_its_own_person() {
    let office = tireless();
    let limits = Limits {
        guest_allowance: Allowance { requests: 7, ..Limits::default().allowance },
        rounds: 30,
        ..Limits::default()
    };
    let (_process, chat) = office.start_with(|builder| builder.limits(limits)).await;
    for (input, expected, total) in
        [(from_guest("a"), "allowance", 7), (from_guest("b"), "allowance", 14), ("c".into(), "turn_limit", 44)]
    {
        assert_starts(ask(&chat, input).await, expected);
        assert_eq!(office.runs_of("look"), total);
    }
}

#[tokio::test(start_paused = true)]
async fn each_firing_of_a_schedule_is_a_new_cause_of_the_person_who_set_it() {
    let office = Office::with(ScriptedModel::new(|request| match &*request.last_text() {
        "remind me" => Script::call("schedule", json!({ "text": "tea", "cron": "0 * * * *" })),
        _ => "ok".into(),
    }));
    let (process, chat) = office.start_with(|builder| Schedules::local().install(builder)).await;
    assert_eq!(ask(&chat, from_guest("remind me")).await, "ok");
    for _ in 0..30 {
        office.world.clock.advance(Duration::from_hours(1));
        settle(&process.harness).await;
    }
    let people = Vec::from_iter(office.model.requests().into_iter().map(|request| request.person));
    assert_eq!(people, vec![Person::guest("ann"); 32]);
}
