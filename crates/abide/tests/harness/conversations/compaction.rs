//! When compactions start, and how they meet runs.

use std::time::Duration;

use abide::{
    Compacted, Conversation, Extension, HarnessBuilder, Input, Limits, Write,
    hooks::{BeforeCompaction, Trigger},
    models::{ModelErrorKind, ModelRequest},
    testing::{Script, ScriptedModel},
};

use super::support::*;

async fn tokens(chat: &Conversation) -> u64 {
    chat.context(newest(chat).await).await.unwrap().tokens()
}

async fn running(chat: &Conversation) -> Vec<Trigger> {
    chat.view().await.unwrap().status.compactions.iter().map(|compaction| compaction.trigger).collect()
}

fn overflow() -> Script {
    Script::error(ModelErrorKind::Overflow, "too long")
}

#[tokio::test(start_paused = true)]
async fn size_is_the_last_reported_count_plus_estimates_until_a_summary_lands() {
    let (_process, chat) = Stage::replying([Script::text("1234567").usage(usage(5000, 10))]).start().await;
    let image = super::strict::png(1, 1, 0);
    let input = chat.submit(Input::text("").image(image)).await.unwrap();
    let first = input.settled().await.unwrap().state.entry().unwrap();
    assert_eq!(chat.context(first).await.unwrap().tokens(), 1400);
    put(&chat, Write::note("字".repeat(700))).await;
    assert_eq!(tokens(&chat).await, 5010 + 600);
    put(&chat, Write::new("trim").head(first)).await;
    assert_eq!(tokens(&chat).await, 1400 + 2 + 600);
}

#[tokio::test(start_paused = true)]
async fn the_thresholds_lie_at_the_reserve_and_a_margin_below_it() {
    for (window, reported, expected) in [
        (128_000, 78_800, None),
        (128_000, 78_900, Some(Trigger::Background)),
        (128_000, 111_615, Some(Trigger::Background)),
        (128_000, 111_616, Some(Trigger::Threshold)),
        (1_000_000, 950_800, None),
        (12_800, 7_800, None),
        (12_800, 7_900, Some(Trigger::Background)),
        (12_800, 11_200, Some(Trigger::Threshold)),
    ] {
        let hang = || Script::default().and_hang();
        let mut stage = Stage::replying([Script::text("ok").usage(usage(reported, 0)), hang(), hang()]);
        stage.model = stage.model.context_window(window);
        let (_process, chat) = stage.start().await;
        fill(&chat, window.min(128_000) as usize / 4000).await;
        ask(&chat, "a").await;
        chat.submit("b").await.unwrap();
        stage.model.wait_for_requests(2).await;
        assert_eq!(running(&chat).await, Vec::from_iter(expected), "{reported} of {window}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_host_can_cap_the_window_and_turn_background_compaction_off() {
    let mut stage = Stage::new();
    stage.model = stage.model.context_window(1_000_000);
    stage.summaries.open();
    let limits = Limits { max_window: SMALL_WINDOW, background_margin: 0, ..Limits::default() };
    let (process, chat) = stage.start_with(|builder| builder.limits(limits)).await;
    fill(&chat, 11).await;
    ask(&chat, "a").await;
    process.harness.quiet().await.unwrap();
    assert!(stage.summary_requests().is_empty());
    ask(&chat, &long("b", 1000)).await;
    assert_eq!(stage.last_sent(), ["gist", "n10", "a", "re a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_waits_for_one_compaction_at_most() {
    let stage = Stage::new();
    stage.summaries.open();
    let (_process, chat) = stage.start().await;
    for _ in 0..4 {
        put(&chat, Write::note(long("note", 500))).await;
    }
    chat.configure(|settings| settings.instructions = Some(long("rules", 11_500))).await.unwrap();
    assert_eq!(ask(&chat, "a").await, "re a");
    assert_eq!((&*stage.last_sent()[0], stage.summary_requests().len()), ("gist", 1));
}

#[tokio::test(start_paused = true)]
async fn a_background_summary_holds_up_no_run_outlasts_an_abort_and_keeps_what_came_meanwhile() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    fill(&chat, 9).await;
    assert_eq!([ask(&chat, "a").await, ask(&chat, "b").await], ["re a", "re b"]);
    chat.abort().await.unwrap();
    assert_eq!(running(&chat).await, [Trigger::Background]);
    stage.summaries.open();
    process.harness.quiet().await.unwrap();
    assert_eq!(seen(&chat).await, ["gist", "n7", "n8", "a", "re a", "b", "re b"]);
    assert_eq!(stage.summary_requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_summary_made_during_a_run_waits_for_its_boundary_even_if_that_is_an_abort() {
    let stage = Stage::new();
    stage.summaries.open();
    let (_process, chat) = stage.start().await;
    fill(&chat, 4).await;
    stage.call(&chat).await;
    assert_eq!(chat.compact(None).await, Ok(Compacted::Queued));
    assert_eq!(seen(&chat).await[0], "n0");
    chat.abort().await.unwrap();
    assert_eq!(seen(&chat).await, ["gist", "n2", "n3", "call", "(calls)", "(Aborted)"]);
}

#[tokio::test(start_paused = true)]
async fn a_reset_or_a_further_cut_makes_a_summary_stale_but_it_is_still_paid_for() {
    for resets in [true, false] {
        let stage = Stage::summarizing(|| Script::text("gist").usage(usage(7, 3)));
        let (_process, chat) = stage.start().await;
        let notes = fill(&chat, 4).await;
        let overtake = async {
            stage.summaries.reached(1).await;
            put(&chat, if resets { Write::reset() } else { Write::summary("further", notes[3]) }).await;
            stage.summaries.open();
        };
        assert_eq!(tokio::join!(chat.compact(None), overtake).0, Ok(Compacted::Stale));
        assert!(!seen(&chat).await.contains(&"gist".into()));
        assert_eq!(chat.usage().await.unwrap().total(), usage(7, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_manual_compaction_is_no_run_works_when_others_are_off_and_can_be_aborted() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    chat.configure(|settings| settings.manual_compaction = true).await.unwrap();
    fill(&chat, 12).await;
    let meanwhile = async {
        stage.summaries.reached(1).await;
        assert!(!chat.is_busy().await.unwrap());
        assert_eq!(ask(&chat, "a").await, "re a");
        chat.abort().await.unwrap();
    };
    let (aborted, ()) = tokio::join!(chat.compact(None), meanwhile);
    assert!(matches!(aborted, Err(abide::Error::Unanswered(why)) if why.code == "aborted"));
    stage.summaries.open();
    assert_eq!(chat.compact(None).await, Ok(Compacted::Summarized));
}

#[tokio::test(start_paused = true)]
async fn aborting_the_conversation_or_the_compaction_ends_the_turn_that_waits_for_it() {
    for (whole, reason) in [(true, "aborted"), (false, "model_error")] {
        let stage = Stage::new();
        let (process, chat) = stage.start().await;
        fill(&chat, 12).await;
        let input = chat.submit("a").await.unwrap();
        stage.summaries.reached(1).await;
        let task = chat.view().await.unwrap().status.compactions[0].task;
        if whole { chat.abort().await } else { process.harness.abort_task(task).await }.unwrap();
        assert!(end(&input).await.starts_with(reason));
        assert!(running(&chat).await.is_empty() && stage.model.requests().len() == 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_whose_compaction_fails_sends_nothing() {
    let stage = Stage::summarizing(|| Script::error(ModelErrorKind::Quota, "no credit"));
    let (_process, chat) = stage.start().await;
    fill(&chat, 12).await;
    let failure = ask(&chat, "a").await;
    assert!(failure.starts_with("model_error") && failure.contains("no credit"), "{failure}");
    assert_eq!(stage.model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_turn_whose_compaction_is_declined_or_empty_goes_ahead() {
    let decline = Extension::new("no").before_compaction(|_, _| async { Ok(BeforeCompaction::Decline) });
    let stage = Stage::new();
    let (process, chat) = stage.start_with(|builder: HarnessBuilder| builder.install(decline)).await;
    fill(&chat, 12).await;
    assert_eq!(ask(&chat, "a").await, "re a");
    let new = process.harness.conversation("new").await.unwrap();
    new.configure(|settings| settings.instructions = Some(long("rules", 12_000))).await.unwrap();
    assert_eq!(ask(&new, "b").await, "re b");
    assert!(stage.summary_requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_background_failure_is_reported_and_tried_again_only_after_a_pause() {
    let stage = Stage::summarizing(|| Script::error(ModelErrorKind::Refused, "filtered"));
    let (process, chat) = stage.start().await;
    fill(&chat, 9).await;
    for (seconds, attempts) in [(0, 1), (30, 1), (31, 2)] {
        stage.world.clock.advance(Duration::from_secs(seconds));
        assert_eq!(ask(&chat, "a").await, "re a");
        process.harness.quiet().await.unwrap();
        assert_eq!((stage.summary_requests().len(), stage.world.reports().len()), (attempts, attempts));
    }
}

#[tokio::test(start_paused = true)]
async fn an_overflow_compacts_and_asks_again_without_a_backoff() {
    let stage = Stage::replying([overflow(), "gist".into(), "ok".into()]);
    let (_process, chat) = stage.start().await;
    fill(&chat, 4).await;
    assert_eq!(ask(&chat, "a").await, "ok");
    assert_eq!(stage.last_sent(), ["gist", "n3", "a"]);
}

#[tokio::test(start_paused = true)]
async fn an_overflow_that_compaction_cannot_cure_fails_in_the_providers_words() {
    for (notes, most_requests) in [(4, 11), (0, 1)] {
        let always = |request: &ModelRequest| if asks_for_summary(request) { "gist".into() } else { overflow() };
        let stage = Stage::with(ScriptedModel::new(always));
        let (_process, chat) = stage.start().await;
        fill(&chat, notes).await;
        assert!(ask(&chat, "a").await.starts_with("model_error: too long"));
        assert!(stage.model.requests().len() <= most_requests);
    }
}
