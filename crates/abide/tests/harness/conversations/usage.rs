//! Counting tokens and cost.

use abide::{
    Call, Extension, Section, Tool, ToolOutput, Write,
    models::{ModelError, ModelErrorKind, Usage},
    testing::{Latch, Script},
};
use serde_json::json;

use super::support::*;

#[tokio::test(start_paused = true)]
async fn every_response_counts_under_its_model_and_nothing_is_ever_subtracted() {
    let failed = |kind, input| {
        Script::default().and_fail(ModelError { usage: usage(input, 0), ..ModelError::new(kind, "failed") })
    };
    let stage = Stage::replying([
        failed(ModelErrorKind::Transient, 1),
        failed(ModelErrorKind::Refused, 2),
        Script::text("gist").usage(usage(4, 0)),
        Script::text("ok").usage(Usage { cost: 0.5, cache_read: 9, ..usage(8, 1) }),
    ]);
    let (_process, chat) = stage.start().await;
    fill(&chat, 3).await;
    chat.submit("a").await.unwrap();
    stage.world.clock.advance(stage.backoff(&chat).await.unwrap().1);
    chat.idle().await.unwrap();
    chat.compact(None).await.unwrap();
    chat.configure(|settings| settings.model = Some("scripted/other".parse().unwrap())).await.unwrap();
    ask(&chat, "b").await;
    put(&chat, Write::reset()).await;

    let models = chat.usage().await.unwrap().models;
    assert_eq!(models[&"scripted/model".parse().unwrap()], usage(7, 0));
    assert_eq!(models[&"scripted/other".parse().unwrap()], Usage { cost: 0.5, cache_read: 9, ..usage(8, 1) });
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_aborted_before_it_has_begun_costs_nothing() {
    let (stage, preparing) = (Stage::new(), Latch::new());
    let latch = preparing.clone();
    let slow = Section::new("slow", |_| async move {
        latch.pass().await;
        Ok(Some("Be brief.".to_owned()))
    });
    let (process, chat) = stage.start_with(|builder| builder.install(Extension::new("slow").section(slow))).await;
    chat.submit("a").await.unwrap();
    preparing.reached(1).await;
    // A process that is closing stores the plan, and leaves the request to the next.
    let (closed, ()) = tokio::join!(biased; process.harness.close(), async { preparing.open() });
    closed.unwrap();

    let (_process, chat) = stage.start().await;
    chat.abort().await.unwrap();
    assert_eq!((stage.model.requests().len(), chat.usage().await.unwrap().total().tokens()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn totals_count_each_conversation_once() {
    let paid = |script: Script, input| script.usage(usage(input, 0));
    let stage = Stage::replying([
        paid(Script::call("delegate", json!({})), 1),
        paid("found".into(), 2),
        paid("done".into(), 4),
        paid("forked".into(), 8),
    ]);
    let delegate = Tool::new("delegate", "Delegates", |_: NoArguments, call: Call| async move {
        let answer = call.subagent("helper", |_| {}).await?.ask("look").await?;
        Ok(ToolOutput::text(answer.text).usage(usage(16, 0)))
    });
    let (process, chat) = stage.start_with(|builder| builder.install(Extension::new("staff").tool(delegate))).await;
    let answer = chat.ask("a").await.unwrap();
    ask(&chat.fork(answer.id, abide::NewConversation::new()).await.unwrap(), "b").await;

    let own = chat.usage().await.unwrap();
    assert_eq!((own.total().input, own.tools["delegate"].input), (21, 16));
    assert_eq!(chat.tree_usage().await.unwrap().total().input, 23);
    assert_eq!(process.harness.usage().await.unwrap().total().input, 31);
}

#[tokio::test(start_paused = true)]
async fn absurd_figures_from_a_provider_do_not_end_the_conversation() {
    let absurd = |cost| Script::text("ok").usage(Usage { cost, ..usage(u64::MAX, u64::MAX) });
    let (_process, chat) = Stage::replying([f64::NAN, f64::INFINITY, 1.0].map(absurd)).start().await;
    for _ in 0..3 {
        assert_eq!(ask(&chat, "a").await, "ok");
    }
    assert_eq!(chat.usage().await.unwrap().total(), Usage { cost: 1.0, ..usage(u64::MAX, u64::MAX) });
}

#[tokio::test(start_paused = true)]
async fn an_absurd_count_of_input_tokens_does_not_end_the_conversation() {
    let (_process, chat) = Stage::replying([Script::text("ok").usage(usage(u64::MAX, 0)), "ok".into()]).start().await;
    ask(&chat, "a").await;
    chat.configure(|settings| settings.instructions = Some("New.".into())).await.unwrap();
    assert_eq!(ask(&chat, "b").await, "ok");
}
