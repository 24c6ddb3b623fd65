//! Long outages, and fallback models.

use std::time::Duration;

use abide::{
    Conversation, Write,
    core::Clock,
    message::Message,
    models::{ModelError, ModelErrorKind, ModelRequest},
    testing::{Script, ScriptedModel},
};

use super::support::*;

fn down() -> Script {
    Script::error(ModelErrorKind::Transient, "overloaded")
}

/// The model `model` is down, `keyless` is of no use, and any other works.
fn mostly_down(request: &ModelRequest) -> Script {
    match &*request.model.id {
        "model" => down(),
        "keyless" => Script::error(ModelErrorKind::Authentication, "no key"),
        _ if request.last_text() == "call" => call(),
        id => Script::text(id),
    }
}

async fn sit_out(stage: &Stage, chat: &Conversation, seconds: u64) {
    for _ in 0..seconds / 10 {
        chat.harness().quiet().await.unwrap();
        stage.world.clock.advance(Duration::from_secs(10));
    }
}

fn asked(stage: &Stage) -> Vec<String> {
    stage.model.requests().into_iter().map(|request| request.model.id).collect()
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_fifty_minutes_with_a_restart_in_it_ends_in_an_answer() {
    for fallbacks in [&[][..], &["scripted/keyless"]] {
        let mut stage = Stage::new();
        let clock = stage.world.clock.clone();
        let over = clock.now() + Duration::from_secs(3000);
        stage.model = ScriptedModel::new(move |request| match &*request.model.id {
            "model" if clock.now() >= over => "back".into(),
            _ => mostly_down(request),
        });
        let start = || stage.start_with(|builder| builder.fallback_models(fallbacks.iter().copied()));
        let (process, chat) = start().await;
        let id = chat.submit("hello").await.unwrap().id();
        sit_out(&stage, &chat, 1500).await;
        process.kill().await;

        let (process, chat) = start().await;
        process.harness.resume();
        sit_out(&stage, &chat, 1700).await;
        assert_eq!(end(&process.harness.submission(id)).await, "back");
        assert_eq!(history(&chat).await, ["hello", "back"]);
        assert!(asked(&stage).len() < 80);
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_takes_over_after_three_failures_and_until_the_run_ends() {
    let stage = Stage::with(ScriptedModel::new(mostly_down));
    let fallbacks = ["nowhere/model", "scripted/keyless", "scripted/spare"];
    let (_process, chat) = stage.start_with(|builder| builder.fallback_models(fallbacks)).await;
    let input = chat.submit("call").await.unwrap();
    sit_out(&stage, &chat, 20).await;
    assert_eq!(end(&input).await, "spare");
    assert_eq!(asked(&stage), ["model", "model", "model", "keyless", "spare", "spare"]);
    assert!(stage.world.reports()[0].contains("nowhere"));

    chat.configure(|settings| settings.fallback_models = Some(vec!["scripted/own".parse().unwrap()])).await.unwrap();
    let input = chat.submit("next").await.unwrap();
    sit_out(&stage, &chat, 20).await;
    assert_eq!(end(&input).await, "own");
    assert_eq!(asked(&stage)[6..], ["model", "model", "model", "own"]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_takes_over_at_once_from_a_long_pause_but_not_from_a_final_error() {
    let retry_after = Some(Duration::from_secs(86_400));
    let pause = ModelError { retry_after, ..ModelError::new(ModelErrorKind::Transient, "tomorrow") };
    let replies = [Script::default().and_fail(pause), "ok".into(), Script::error(ModelErrorKind::Quota, "no credit")];
    let stage = Stage::replying(replies);
    let (_process, chat) = stage.start_with(|builder| builder.fallback_models(["scripted/spare"])).await;
    assert_eq!([ask(&chat, "a").await, ask(&chat, "b").await], ["ok", "model_error: no credit"]);
    assert_eq!(asked(&stage), ["model", "spare", "model"]);
}

#[tokio::test(start_paused = true)]
async fn a_summary_moves_to_a_fallback_only_if_a_turn_waits_for_it() {
    let stage = Stage::with(ScriptedModel::new(mostly_down));
    let (_process, chat) = stage.start_with(|builder| builder.fallback_models(["scripted/spare"])).await;
    fill(&chat, 12).await;
    tokio::select! {
        biased;
        ended = chat.compact(None) => panic!("{ended:?}"),
        () = sit_out(&stage, &chat, 100) => assert!(asked(&stage).len() > 4 && !asked(&stage).contains(&"spare".into())),
    }
    let input = chat.submit("a").await.unwrap();
    sit_out(&stage, &chat, 40).await;
    assert_eq!(end(&input).await, "spare");
    assert_eq!(stage.last_sent()[0], "spare");
}

#[tokio::test(start_paused = true)]
async fn what_only_a_fallback_refuses_is_kept_for_the_conversation_s_own_model() {
    let mut stage = Stage::new();
    let clock = stage.world.clock.clone();
    let over = clock.now() + Duration::from_secs(100);
    stage.model = ScriptedModel::new(move |request| match &*request.model.id {
        "model" if clock.now() < over => down(),
        "picky" if request.messages.contains(&Message::user("note")) => Script::error(ModelErrorKind::Invalid, "no"),
        id => Script::text(id),
    });
    let (_process, chat) = stage.start_with(|builder| builder.fallback_models(["scripted/picky"])).await;
    put(&chat, Write::note("note")).await;
    let input = chat.submit("hello").await.unwrap();
    sit_out(&stage, &chat, 200).await;
    assert_eq!(end(&input).await, "model");
    assert_eq!(seen(&chat).await, ["note", "hello", "model"]);
}
