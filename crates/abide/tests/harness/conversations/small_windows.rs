//! Windows that are smaller than believed, summaries in pieces, and compactions that cannot help.

use std::time::Duration;

use abide::{
    Compacted, Conversation, Input, Write, kind,
    models::ModelErrorKind,
    storage::Fate,
    testing::{Script, ScriptedModel},
};

use super::{strict::*, support::*};

/// Writes notes of 1,000 bytes with a fact in every tenth, and gives the answer that shows them all.
async fn tell(chat: &Conversation, notes: u8) -> String {
    let mut answer = String::from("known:");
    for note in 0..notes {
        let fact = if note % 10 == 0 { format!(" fact-{}", char::from(b'a' + note / 10)) } else { String::new() };
        put(chat, Write::note(format!("{}{fact}", prose(1000)))).await;
        answer.push_str(&fact);
    }
    answer
}

#[tokio::test(start_paused = true)]
async fn a_stated_window_is_used_at_once_and_remembered_for_its_model() {
    for window in [2048, 4096] {
        let strict = Strict::new(128_000, window);
        let (process, chat) = strict.start().await;
        let all = tell(&chat, 60).await;
        assert_eq!(ask(&chat, "hello").await, all);
        assert!(strict.stage.summary_requests().len() > 3);
        process.kill().await;

        let (_process, chat) = strict.start().await;
        tell(&chat, 60).await;
        assert_eq!((ask(&chat, "hello").await, strict.overflows()), (all.clone(), 1));
        chat.configure(|settings| settings.model = Some("scripted/other".parse().unwrap())).await.unwrap();
        tell(&chat, 60).await;
        assert_eq!((ask(&chat, "hello").await, strict.overflows()), (all, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_that_is_never_stated_is_found_by_halving() {
    let strict = Strict::new(128_000, 2048);
    strict.rules.lock().states_window = false;
    let (_process, chat) = strict.start().await;
    let all = tell(&chat, 100).await;
    assert_eq!(ask(&chat, "hello").await, all);
    assert_eq!(ask(&chat, &prose(1_000_000)).await, all);
    assert_eq!(ask(&chat, "hello").await, all);
}

#[tokio::test(start_paused = true)]
async fn text_with_three_times_the_estimated_tokens_is_made_to_fit() {
    let strict = Strict::new(128_000, 4096);
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    for digits in [5000, 100_000, 3000, 3000, 3000] {
        assert_eq!(ask(&chat, &"7".repeat(digits)).await, "known: fact-early");
    }
    assert_eq!(ask(&chat, "hello").await, "known: fact-early");
}

#[tokio::test(start_paused = true)]
async fn a_model_that_never_finishes_a_summary_goes_on_with_excerpts() {
    let strict = Strict::new(128_000, 2048);
    strict.rules.lock().rambles = true;
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    for _ in 0..20 {
        put(&chat, Write::note(prose(1000))).await;
    }
    assert_eq!(ask(&chat, "hello").await, "known: fact-early");
    let summary = &seen(&chat).await[0];
    assert!(summary.contains("excerpts") && !summary.contains("and so on"), "{summary}");
    let asked_again: Vec<_> =
        strict.stage.summary_requests().iter().map(|request| request.last_text().contains("Be brief")).collect();
    assert_eq!(asked_again, [false, true].repeat(asked_again.len() / 2));
}

#[tokio::test(start_paused = true)]
async fn text_that_the_provider_refuses_is_left_out_of_a_summary() {
    let strict = Strict::new(SMALL_WINDOW, SMALL_WINDOW);
    let (_process, chat) = strict.start().await;
    tell(&chat, 15).await;
    put(&chat, Write::note(format!("{} {POISON} {}", prose(600), prose(600)))).await;
    let all = tell(&chat, 30).await;
    assert_eq!(ask(&chat, "hello").await, all);
    assert!(strict.requests() < 20);

    strict.rules.lock().objects = |_| true;
    let (before, kept) = (strict.requests(), tell(&chat, 50).await);
    assert!(ask(&chat, "hello").await.ends_with("compaction failed: not allowed"));
    assert!(strict.requests() - before < 30);
    strict.rules.lock().objects = |_| false;
    assert_eq!(ask(&chat, "hello").await, kept);
}

#[tokio::test(start_paused = true)]
async fn a_long_stretch_of_refused_text_does_not_block_every_summary() {
    for notes_before in [0, 15] {
        let strict = Strict::new(SMALL_WINDOW, SMALL_WINDOW);
        let (_process, chat) = strict.start().await;
        tell(&chat, notes_before).await;
        put(&chat, Write::note(format!("{POISON} ").repeat(1000))).await;
        put(&chat, Write::note(prose(7000))).await;
        let all = tell(&chat, 40).await;
        assert_eq!(ask(&chat, "hello").await, all);
        assert!(strict.requests() < 50, "{}", strict.requests());
    }
}

#[tokio::test(start_paused = true)]
async fn a_spell_in_which_everything_is_refused_costs_a_summary_no_text() {
    for length in 1..25 {
        let strict = Strict::new(SMALL_WINDOW, SMALL_WINDOW);
        let (_process, chat) = strict.start().await;
        put(&chat, Write::note("fact-0")).await;
        let all = tell(&chat, 45).await.replace("known:", "known: fact-0");
        strict.rules.lock().spell = 0..length;
        while strict.requests() < length {
            ask(&chat, "hello").await;
        }
        assert_eq!(ask(&chat, "hello").await, all, "after {length} refusals");
    }
}

#[tokio::test(start_paused = true)]
async fn text_whose_summary_is_always_filtered_is_left_out_of_it() {
    let model = ScriptedModel::new(|request| match request.last_text().contains("lurid") {
        true => Script::error(ModelErrorKind::Refused, "the reply was filtered"),
        false => "ok".into(),
    });
    let (_process, chat) = Stage::with(model).start().await;
    put(&chat, Write::note("lurid")).await;
    fill(&chat, 12).await;
    assert_eq!(ask(&chat, "hello").await, "ok");
}

#[tokio::test(start_paused = true)]
async fn a_stated_window_is_forgotten_after_an_hour_since_servers_get_reconfigured() {
    let strict = Strict::new(128_000, 2048);
    let (_process, chat) = strict.start().await;
    let paste = format!("{} fact-middle {}", prose(20_000), prose(20_000));
    assert_eq!(ask(&chat, &paste).await, "known:");
    strict.rules.lock().window = 128_000;
    strict.stage.world.clock.advance(Duration::from_secs(3600));
    assert_eq!(ask(&chat, &paste).await, "known: fact-middle");
}

#[tokio::test(start_paused = true)]
async fn a_prompt_larger_than_the_window_is_named_as_the_cause_and_costs_no_context() {
    let strict = Strict::new(128_000, 4096);
    let (_process, chat) = strict.start().await;
    let all = tell(&chat, 5).await;
    chat.configure(|settings| settings.instructions = Some(prose(30_000))).await.unwrap();
    for requests in [1, 2] {
        let failure = ask(&chat, "hello").await;
        assert!(failure.starts_with("model_error: too long; the system prompt and tools alone"), "{failure}");
        assert_eq!(strict.requests(), requests);
    }
    chat.configure(|settings| settings.instructions = None).await.unwrap();
    assert_eq!(ask(&chat, "hello").await, all);
    assert!(repairs(&chat).await.iter().all(|repair| repair.data["reason"] == "prompt"));
    assert!(strict.stage.summary_requests().is_empty());
    // Some formats are sent each version of the prompt.
    assert!(strict.stage.last_request().messages.iter().all(|message| message.text().len() < 2000));
}

#[tokio::test(start_paused = true)]
async fn a_prompt_near_a_threshold_does_not_cause_a_compaction_after_every_step() {
    // Above the background line by itself, and then above the blocking line too.
    for prompt in [33_000, 45_000 - 1200] {
        let strict = Strict::new(SMALL_WINDOW, SMALL_WINDOW);
        let (process, chat) = strict.start().await;
        chat.configure(|settings| settings.instructions = Some(prose(prompt))).await.unwrap();
        ask(&chat, "fact-early").await;
        for _ in 0..40 {
            assert_eq!(ask(&chat, &prose(300)).await, "known: fact-early");
            process.harness.quiet().await.unwrap();
        }
        assert!((1..=4).contains(&strict.stage.summary_requests().len()), "with a prompt of {prompt} bytes");
    }
}

#[tokio::test(start_paused = true)]
async fn compacting_again_and_again_among_rounds_strands_no_result() {
    let strict = Strict::new(4096, 4096);
    let (_process, chat) = strict.start().await;
    ask(&chat, "fact-early").await;
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..40 {
        let input = format!("dump {} {}", random.u8(1..5), random.choice([10, 700, 3000, 40_000]).unwrap());
        assert_eq!(ask(&chat, &input).await, "known: fact-early");
        for _ in 0..random.u8(..3) {
            assert_ne!(chat.compact(None).await.unwrap(), Compacted::Declined);
        }
    }
    assert_eq!((strict.overflows(), strict.stage.world.reports()), (0, Vec::new()));
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_write_of_a_summary_in_pieces_repeats_one_request_at_most() {
    let mut undisturbed = None;
    for (write, fate) in [(u32::MAX, Fate::Pass)].into_iter().chain(crash_points(20)) {
        let strict = Strict::new(128_000, 2048);
        let (process, chat) = strict.start().await;
        let all = tell(&chat, 25).await;
        let hello = || Input::text(prose(9000)).request_id("id");
        let crashed = crashes_during(process, write, fate, chat.ask(hello())).await;
        assert!(write != 19 || !crashed, "there are later writes to crash at");

        let (_process, chat) = strict.start().await;
        assert_eq!(chat.ask(hello()).await.unwrap().text, all);
        let end = (kinds(&chat).await, chat.usage().await.unwrap());
        let (expected, requests) = undisturbed.get_or_insert((end.clone(), strict.requests()));
        assert!(end.0.contains(&kind::COMPACTION.into()) && strict.stage.summary_requests().len() > 3);
        assert_eq!(end, *expected, "{fate:?} at {write}");
        assert!(strict.requests() <= *requests + 1, "{fate:?} at {write}");
    }
}
