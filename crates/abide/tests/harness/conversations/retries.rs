//! Failed requests.

use std::time::Duration;

use abide::{
    Input, Write,
    message::Stop,
    models::{ModelError, ModelErrorKind},
    testing::{Script, ScriptedModel},
};

use super::support::*;

fn overloaded() -> Script {
    Script::error(ModelErrorKind::Transient, "overloaded")
}

fn come_back_in(seconds: u64) -> Script {
    let retry_after = Some(Duration::from_secs(seconds));
    Script::default().and_fail(ModelError { retry_after, ..ModelError::new(ModelErrorKind::Transient, "slow down") })
}

#[tokio::test(start_paused = true)]
async fn transient_errors_back_off_from_a_second_to_a_minute_for_an_hour() {
    let stage = Stage::with(ScriptedModel::new(|_| overloaded()));
    let (_process, chat) = stage.start().await;
    let input = chat.submit("a").await.unwrap();
    let mut delays = Vec::new();
    while let Some((retry, delay)) = stage.backoff(&chat).await {
        delays.push(delay.as_secs_f64());
        assert_eq!((retry.failures as usize, &*retry.error), (delays.len(), "overloaded"));
        stage.world.clock.advance(delay);
    }
    assert_eq!(end(&input).await, "model_error: overloaded");
    for (delay, least) in delays.iter().zip([1.0, 2.0, 4.0, 8.0, 16.0, 32.0]) {
        assert!((least..=least * 1.25).contains(delay), "{delays:?}");
    }
    assert!(delays[6..].iter().all(|delay| (45.0..=60.0).contains(delay)) && delays[7] != delays[8]);
    assert!((3540.0..=3600.0).contains(&delays.iter().sum::<f64>()));
    let [only] = &replies(&chat).await[..] else { panic!("empty attempts were stored") };
    assert_eq!(only.stop, Stop::Error("overloaded".into()));
}

#[tokio::test(start_paused = true)]
async fn a_named_delay_is_kept_to_the_millisecond_across_a_restart() {
    let stage = Stage::replying([come_back_in(300), "ok".into()]);
    let (process, chat) = stage.start().await;
    let id = chat.submit("a").await.unwrap().id();
    let before = stage.backoff(&chat).await.unwrap();
    assert_eq!(before.1, Duration::from_secs(300));
    process.kill().await;

    let (process, chat) = stage.start().await;
    process.harness.resume();
    stage.world.clock.advance(Duration::from_millis(299_999));
    assert_eq!(stage.backoff(&chat).await.unwrap(), (before.0, Duration::from_millis(1)));
    assert_eq!(stage.model.requests().len(), 1);
    stage.world.clock.advance(Duration::from_millis(1));
    assert_eq!(end(&process.harness.submission(id)).await, "ok");
}

#[tokio::test(start_paused = true)]
async fn time_in_which_nothing_ran_does_not_use_up_the_retries() {
    let stage = Stage::replying([overloaded(), overloaded(), "ok".into()]);
    let (process, chat) = stage.start().await;
    chat.submit("a").await.unwrap();
    stage.backoff(&chat).await.unwrap();
    process.kill().await;
    stage.world.clock.advance(Duration::from_secs(86_400));

    let (process, chat) = stage.start().await;
    process.harness.resume();
    let (retry, delay) = stage.backoff(&chat).await.unwrap();
    assert_eq!(retry.failures, 2);
    stage.world.clock.advance(delay);
    chat.idle().await.unwrap();
    assert_eq!(history(&chat).await, ["a", "ok"]);
}

#[tokio::test(start_paused = true)]
async fn final_errors_and_delays_beyond_the_limit_fail_at_once() {
    let kinds = [ModelErrorKind::Quota, ModelErrorKind::Authentication, ModelErrorKind::Refused];
    for script in kinds.map(|kind| Script::error(kind, "slow down")).into_iter().chain([come_back_in(u64::MAX)]) {
        let stage = Stage::replying([script]);
        let (_process, chat) = stage.start().await;
        assert_eq!(ask(&chat, "a").await, "model_error: slow down");
        assert_eq!((stage.model.requests().len(), replies(&chat).await.len()), (1, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_stores_the_broken_attempt_prepares_afresh_and_takes_nothing_from_the_inbox() {
    let broken = Script::text("half").and_fail(ModelError::new(ModelErrorKind::Transient, "reset by peer"));
    let stage = Stage::replying([broken, "ok".into(), "next".into()]);
    let (_process, chat) = stage.start().await;
    chat.submit("a").await.unwrap();
    let (_, delay) = stage.backoff(&chat).await.unwrap();
    assert_eq!(chat.view().await.unwrap().answer, "");
    chat.submit(Input::text("steer").steer()).await.unwrap();
    chat.write(Write::note("note")).await.unwrap();
    chat.configure(|settings| settings.instructions = Some("New.".into())).await.unwrap();
    stage.world.clock.advance(delay);
    chat.idle().await.unwrap();

    let retried = &stage.model.requests()[1];
    assert_eq!((spoken(&retried.messages), &*retried.prompt.text()), (vec!["a".into()], "New."));
    assert_eq!(history(&chat).await, ["a", "half", "ok", "note", "steer", "next"]);
}

#[tokio::test(start_paused = true)]
async fn a_backoff_can_be_aborted_even_by_a_later_process() {
    let stage = Stage::replying([come_back_in(600)]);
    let (process, chat) = stage.start().await;
    let id = chat.submit("a").await.unwrap().id();
    stage.backoff(&chat).await.unwrap();
    process.kill().await;

    let (process, chat) = stage.start().await;
    chat.abort().await.unwrap();
    assert_eq!(state(&process.harness.submission(id)).await, "aborted");
    assert_eq!(stage.model.requests().len(), 1);
}
