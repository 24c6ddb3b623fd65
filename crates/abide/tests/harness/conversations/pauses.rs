//! Runs that go on after a long pause.

use std::time::Duration;

use abide::{
    Conversation, Decision, Error, Extension, Input, Limits, Watch,
    hooks::BeforeTool,
    storage::Fate,
    testing::{Script, ScriptedModel},
};

use super::support::*;

const DAY: Duration = Duration::from_hours(24);

/// A stage whose model makes two rounds of calls for each input.
fn two_rounds() -> Stage {
    Stage::with(ScriptedModel::new(|request| {
        let sent = spoken(&request.messages);
        let rounds = sent.iter().rev().take_while(|text| *text != "go").filter(|text| *text == "(calls)").count();
        if rounds < 2 { call() } else { Script::text("done") }
    }))
}

async fn go(chat: &Conversation) -> Result<(), Error> {
    chat.ask(Input::text("go").request_id("go")).await.map(drop)
}

fn notes(stage: &Stage) -> Vec<String> {
    stage.last_sent().into_iter().filter(|text| text.contains("paused")).collect()
}

#[tokio::test(start_paused = true)]
async fn whichever_step_a_run_was_in_the_next_request_says_how_old_its_results_are() {
    let mut told = 0;
    for (pause, is_long) in [(DAY, true), (Duration::from_mins(59), false)] {
        for (write, fate) in crash_points(8).chain([(u32::MAX, Fate::Pass)]) {
            let stage = two_rounds();
            let (process, chat) = stage.start().await;
            crashes_during(process, write, fate, go(&chat)).await;
            let (_process, chat) = stage.start().await;
            let (before, asked) = (history(&chat).await, stage.model.requests().len());
            stage.world.clock.advance(pause);
            go(&chat).await.unwrap();

            let is_due = is_long && before.contains(&"worked".into()) && !before.contains(&"done".into());
            assert_eq!(notes(&stage).len(), usize::from(is_due), "{fate:?} at {write}: {:?}", stage.last_sent());
            if is_due {
                let first = &stage.model.requests()[asked];
                assert!(first.last_text().contains("at least 24 hours old"), "{fate:?} at {write}");
                assert_paired(&first.messages);
                told += 1;
            }
        }
    }
    assert!(told >= 4, "{told}");
}

#[tokio::test(start_paused = true)]
async fn so_does_the_request_after_a_long_wait_for_approval() {
    let stage = Stage::replying([call(), "done".into()]);
    let gate = Extension::new("gate").before_tool(|_, _| async { Ok(BeforeTool::Ask("it works".into())) });
    let limits = Limits { approval_expiry: 7 * DAY, ..Limits::default() };
    let (process, chat) = stage.start_with(|builder| builder.install(gate).limits(limits)).await;
    let input = chat.submit("go").await.unwrap();
    let view = chat.watch().until(|view| !view.status.approvals.is_empty()).await.unwrap();
    stage.world.clock.advance(3 * DAY);
    process.harness.decide(view.status.approvals[0].id, Decision::approve("ada")).await.unwrap();

    assert_eq!(end(&input).await, "done");
    assert!(stage.last_request().last_text().contains("at least 3 days old"), "{:?}", stage.last_sent());
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_continued_the_next_day_is_told_and_a_new_input_is_not() {
    for continues in [true, false] {
        let stage = two_rounds();
        let (_process, chat) = stage.start().await;
        chat.configure(|settings| settings.max_rounds = Some(1)).await.unwrap();
        assert!(ask(&chat, "go").await.starts_with("turn_limit"));
        chat.configure(|settings| settings.max_rounds = None).await.unwrap();
        stage.world.clock.advance(DAY);
        let next = if continues { chat.continue_run().await } else { chat.submit("go").await };
        assert_eq!(end(&next.unwrap()).await, "done");

        stage.world.clock.advance(DAY);
        assert_eq!(ask(&chat, "go").await, "done");
        assert_eq!(notes(&stage).len(), usize::from(continues));
    }
}
