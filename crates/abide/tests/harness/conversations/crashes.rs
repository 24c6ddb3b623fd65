//! Runs that a crash or a close interrupts.

use std::time::Duration;

use abide::{
    Conversation, Error, Input, Limits, Write,
    core::Clock,
    message::Stop,
    models::ModelErrorKind,
    policy::Allowance,
    storage::Fate,
    testing::{Script, ScriptedModel},
};

use super::support::*;

/// Long enough for streamed text to be stored.
const SAVED: Duration = Duration::from_millis(1100);

#[tokio::test(start_paused = true)]
async fn a_stored_partial_becomes_one_aborted_reply_and_the_model_is_asked_again() {
    for closes in [false, true] {
        let stage = Stage::replying([Script::text("half").and_hang(), Script::default().and_hang(), "whole".into()]);
        for requests in [1, 2] {
            let (process, chat) = stage.start().await;
            chat.submit(Input::text("a").request_id("id")).await.unwrap();
            stage.model.wait_for_requests(requests).await;
            if closes {
                process.harness.close().await.unwrap();
            } else {
                tokio::time::timeout(SAVED, chat.idle()).await.unwrap_err();
                process.kill().await;
            }
        }
        let (_process, chat) = stage.start().await;
        chat.idle().await.unwrap();
        assert_eq!(history(&chat).await, ["a", "half", "whole"]);
        assert_eq!(replies(&chat).await[0].stop, Stop::Aborted);
        assert_eq!(stage.last_sent(), ["a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn queued_inputs_outlast_a_crash_and_are_answered_in_order() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    stage.call(&chat).await;
    chat.submit("one").await.unwrap();
    chat.submit("two").await.unwrap();
    process.kill().await;

    let (_process, chat) = stage.start().await;
    stage.tools.open();
    chat.idle().await.unwrap();
    assert_eq!(history(&chat).await[2..], ["worked", "re worked", "one", "re one", "two", "re two"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_or_a_summary_that_keeps_killing_its_process_fails_the_run_and_frees_the_conversation() {
    for (notes, reason) in [(0, "restart_limit"), (12, "model_error")] {
        let stage = Stage::new();
        let (mut process, chat) = stage.start().await;
        fill(&chat, notes).await;
        let first = chat.submit("hold").await.unwrap().id();
        chat.write(Write::reset()).await.unwrap();
        let next = chat.submit("next").await.unwrap().id();
        for crash in 1..=5 {
            process.harness.resume();
            stage.model.wait_for_requests(crash).await;
            process.kill().await;
            process = stage.start().await.0;
        }
        let failure = end(&process.harness.submission(first)).await;
        assert!(failure.starts_with(reason) && failure.contains("5 times"), "{failure}");
        assert_eq!(end(&process.harness.submission(next)).await, "re next");
    }
}

/// Compacts, backs off, overflows, compacts again and calls a tool, each as the request alone decides.
fn eventful(request: &abide::models::ModelRequest, is_first_minute: bool) -> Script {
    let script = match request.last_text() {
        _ if is_first_minute => return Script::error(ModelErrorKind::Transient, "overloaded"),
        _ if asks_for_summary(request) => Script::text("gist"),
        _ if spoken(&request.messages).contains(&"n10".into()) => {
            return Script::error(ModelErrorKind::Overflow, "too long");
        }
        text if text == "call" => call(),
        text => Script::text(format!("re {text}")),
    };
    script.usage(usage(1, 0))
}

async fn run_eventful(stage: &Stage, chat: &Conversation) -> Result<(), Error> {
    chat.submit(Input::text("call").request_id("1")).await?;
    chat.submit(Input::text("next").request_id("2")).await?;
    chat.harness().quiet().await?;
    stage.world.clock.advance(Duration::from_secs(60));
    chat.idle().await
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_write_of_a_run_with_retries_and_compactions_changes_nothing() {
    for fate in [Fate::CrashBefore, Fate::CrashAfter] {
        for write in 0.. {
            let mut stage = Stage::replying(["unused"]);
            let (clock, start) = (stage.world.clock.clone(), stage.world.clock.now());
            let model = ScriptedModel::new(move |request| eventful(request, clock.now() == start));
            stage.model = model.context_window(SMALL_WINDOW);
            let (process, chat) = stage.start().await;
            fill(&chat, 12).await;
            crash_at(&process.faults, write, fate);
            let crashed = tokio::select! {
                biased;
                () = process.faults.crashed() => true,
                result = run_eventful(&stage, &chat) => result.map(|()| false).unwrap(),
            };
            process.kill().await;

            let (_process, chat) = stage.start().await;
            run_eventful(&stage, &chat).await.unwrap();
            let expected = ["call", "gist", "gist", "(calls)", "worked", "re worked", "next", "re next"];
            assert_eq!(history(&chat).await[12..], expected, "{fate:?} at {write}");
            assert_eq!(chat.usage().await.unwrap().total(), usage(5, 0), "{fate:?} at {write}");
            assert_eq!(stage.world.reports(), [""; 0]);
            if !crashed {
                assert!(write > 10);
                break;
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_counts_against_the_allowance_wherever_a_crash_falls() {
    let usual = Limits::default();
    let limits = Limits { allowance: Allowance { requests: 1, ..usual.allowance }, ..usual };
    for (write, fate) in crash_points(8) {
        let (stage, input) = (Stage::new(), Input::text("a").request_id("a"));
        stage.summaries.open();
        let (process, chat) = stage.start_with(|builder| builder.limits(limits.clone())).await;
        fill(&chat, 12).await;
        crashes_during(process, write, fate, chat.ask(input.clone())).await;
        drop(chat);

        let (_process, chat) = stage.start_with(|builder| builder.limits(limits.clone())).await;
        let submission = chat.submit(input).await.unwrap();
        submission.settled().await.unwrap();
        assert_eq!(state(&submission).await, "allowance", "{fate:?} at write {write}");
        assert!(!stage.summary_requests().is_empty(), "{fate:?} at write {write}");
    }
}
