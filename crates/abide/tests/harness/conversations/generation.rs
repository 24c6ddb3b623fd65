//! Turns: what they ask, and the ways in which a run ends.

use std::time::Duration;

use abide::{
    AgentTx, Document, Extension, ForkPolicy, Harness, Limits, Watch, Write,
    hooks::AfterAnswer,
    message::{Block, Stop, ToolCall},
    models::Thinking,
    storage::Memory,
    testing::{Latch, Script, ScriptedModel},
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::support::*;

#[tokio::test(start_paused = true)]
async fn a_prepared_request_is_made_again_unchanged_and_new_settings_wait_for_the_next_turn() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    stage.hold(&chat).await;
    let change = chat.configure(|settings| {
        (settings.model, settings.thinking) = (Some("scripted/other".parse().unwrap()), Some(Thinking::Low));
        (settings.instructions, settings.tools) = (Some("New.".into()), Some(Vec::new()));
    });
    change.await.unwrap();
    process.kill().await;

    stage.replies.open();
    let (_process, chat) = stage.start().await;
    ask(&chat, "next").await;
    let [first, again, next] = &stage.model.requests()[..] else { panic!("not three requests") };
    assert_eq!(format!("{first:?}"), format!("{again:?}"));
    assert_eq!((&*next.model.id, next.thinking, &*next.prompt.text()), ("other", Some(Thinking::Low), "New."));
    assert!(next.prompt.tools.is_empty());
}

#[tokio::test(start_paused = true)]
async fn without_a_model_or_its_provider_the_run_fails_and_asks_nobody() {
    let bare = Harness::builder(Memory::new()).open().await.unwrap();
    assert!(ask(&bare.conversation("root").await.unwrap(), "a").await.starts_with("no_model"));

    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    chat.configure(|settings| settings.model = Some("absent/model".parse().unwrap())).await.unwrap();
    let failure = ask(&chat, "a").await;
    assert!(failure.starts_with("no_model") && failure.contains("absent") && failure.contains("scripted"));
    assert!(stage.model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn partial_text_is_paced_and_gone_once_the_reply_is_stored() {
    let pieces = (0..100).fold(Script::default(), |all, _| all.and_text("x").and_pause(Duration::from_millis(10)));
    let (process, chat) = Stage::replying([pieces]).start().await;
    let (mut watch, mut shown) = (chat.watch(), Vec::new());
    chat.submit("a").await.unwrap();
    loop {
        watch.next().await.unwrap();
        let view = watch.view().unwrap();
        if view.entries.iter().any(|entry| entry.reply().is_some()) {
            assert_eq!(view.answer, "");
            break;
        }
        shown.extend((!view.answer.is_empty()).then(Instant::now));
    }
    // Any commit shows the text as it stands, and one falls in this second: the one that stores that text.
    let early = shown.windows(2).filter(|pair| pair[1] - pair[0] < Duration::from_millis(100)).count();
    assert!((9..=11).contains(&shown.len()) && early <= 1, "{shown:?}");
    process.harness.quiet().await.unwrap();
    assert!(tokio::time::timeout(Duration::from_secs(3), watch.next()).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn calls_with_missing_or_repeated_ids_get_new_ones() {
    let named = || Block::Call(ToolCall { id: "same".into(), name: "work".into(), arguments: "{}".into() });
    let stage = Stage::replying([call().and_block(named()).and_block(named()), call().and_block(named()), "ok".into()]);
    let (_process, chat) = stage.start().await;
    assert_eq!(ask(&chat, "a").await, "ok");
    let replies = replies(&chat).await;
    let ids: std::collections::BTreeSet<_> = replies.iter().flat_map(|reply| reply.calls()).map(|c| &*c.id).collect();
    assert!(ids.len() == 5 && ids.contains("same") && !ids.contains(""));
    assert_paired(&stage.last_request().messages);
}

#[tokio::test(start_paused = true)]
async fn a_cut_answer_is_done_marked_and_sent_again() {
    let stage = Stage::replying([Script::text("half").cut(), "whole".into()]);
    let (_process, chat) = stage.start().await;
    assert!(chat.ask("a").await.unwrap().cut);
    assert!(!chat.ask("b").await.unwrap().cut);
    assert_eq!(stage.last_sent(), ["a", "half", "b"]);
}

#[tokio::test(start_paused = true)]
async fn cut_calls_never_run_and_three_such_replies_in_a_row_fail_the_run() {
    let cut = || call().cut();
    let (_process, chat) = Stage::replying([cut(), cut(), call(), cut(), cut(), cut()]).start().await;
    assert!(ask(&chat, "a").await.starts_with("output_limit"));
    let results: Vec<_> = history(&chat).await.into_iter().skip(2).step_by(2).collect();
    let refused = "(InvalidArguments)";
    assert_eq!(results, [refused, refused, "worked", refused, refused, refused]);
    assert!(chat.entry(newest(&chat).await).await.unwrap().text().contains("output limit"));
}

#[tokio::test(start_paused = true)]
async fn an_abort_mid_stream_keeps_the_partial_but_never_sends_it() {
    let latch = Latch::new();
    let stage = Stage::replying([Script::default().and_thinking("hm").and_text("half").and_wait(&latch), "ok".into()]);
    let (_process, chat) = stage.start().await;
    let input = chat.submit("a").await.unwrap();
    latch.reached(1).await;
    chat.abort().await.unwrap();
    assert_eq!(state(&input).await, "aborted");
    let [partial] = &replies(&chat).await[..] else { panic!("not one reply") };
    assert_eq!((&partial.stop, &*partial.text(), partial.blocks.len()), (&Stop::Aborted, "half", 2));
    ask(&chat, "b").await;
    assert_eq!(stage.last_sent(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_before_any_text_stores_no_reply() {
    let stage = Stage::replying([Script::text("").and_hang()]);
    let (_process, chat) = stage.start().await;
    chat.submit("a").await.unwrap();
    stage.model.wait_for_requests(1).await;
    chat.abort().await.unwrap();
    assert!(replies(&chat).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn rounds_are_counted_across_restarts_and_a_run_at_its_limit_can_be_continued() {
    let stage = Stage::replying([call(), call(), Script::default().and_hang(), call(), "ok".into()]);
    let limited = |builder: abide::HarnessBuilder| builder.limits(Limits { rounds: 3, ..Limits::default() });
    let (process, chat) = stage.start_with(limited).await;
    let id = chat.submit("a").await.unwrap().id();
    stage.model.wait_for_requests(3).await;
    process.kill().await;

    let (process, chat) = stage.start_with(limited).await;
    assert!(end(&process.harness.submission(id)).await.starts_with("turn_limit"));
    assert_eq!(history(&chat).await[1..], ["(calls)", "worked"].repeat(3));
    assert_eq!(end(&chat.continue_run().await.unwrap()).await, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_always_continues_meets_the_round_limit() {
    let stage = Stage::new();
    let nag = Extension::new("nag").after_answer(|_, _| async { Ok(AfterAnswer::Continue("more".into())) });
    let (_process, chat) = stage.start_with(|builder| builder.install(nag)).await;
    chat.configure(|settings| settings.max_rounds = Some(4)).await.unwrap();
    assert!(ask(&chat, "a").await.starts_with("turn_limit"));
    assert_eq!(stage.model.requests().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_context_that_ends_in_an_answer_or_is_empty_has_nothing_to_answer() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    assert!(matches!(chat.continue_run().await, Err(abide::Error::Unanswered(why)) if why.code == "nothing_to_answer"));
    ask(&chat, "a").await;
    for write in [Write::new("pin"), Write::reset()] {
        put(&chat, write).await;
        assert!(end(&chat.continue_run().await.unwrap()).await.starts_with("nothing_to_answer"));
        assert_eq!((chat.view().await.unwrap().status.failure, chat.attention().await.unwrap()), (None, vec![]));
    }
    assert_eq!(stage.model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_adapter_that_panics_fails_only_its_run() {
    let model = ScriptedModel::new(|request| if request.last_text() == "a" { panic!("adapter bug") } else { "ok" });
    let (_process, chat) = Stage::with(model).start().await;
    let failure = ask(&chat, "a").await;
    assert!(failure.starts_with("model_error") && failure.contains("adapter bug"), "{failure}");
    assert_eq!(ask(&chat, "b").await, "ok");
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct FutureSettings {}

impl Document for FutureSettings {
    const KIND: &str = abide::Settings::KIND;
    const VERSION: u32 = abide::Settings::VERSION + 1;
    const FORK: ForkPolicy = ForkPolicy::AsOf;
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_faults_still_settles_its_inputs_and_those_behind_them() {
    let (process, chat) = Stage::new().start().await;
    let inputs = chat.commit(|tx| {
        tx.edit(FutureSettings::doc(), |_| {})?;
        Ok([tx.submit("a")?, tx.submit("b")?])
    });
    let inputs = inputs.await.unwrap();
    chat.idle().await.unwrap();
    for id in inputs {
        let input = process.harness.submission(id);
        assert_eq!(input.record().await.unwrap().state.name(), "unanswered");
        assert!(end(&input).await.contains("abide.settings"));
    }
}
