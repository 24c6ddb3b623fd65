//! Where a compaction cuts, what the summarizer is told, and what counts as a summary.

use std::time::Duration;

use abide::{
    Compacted, Error, Extension, Write, hooks::BeforeCompaction, message::Stop, models::ModelErrorKind, testing::Script,
};
use serde_json::json;

use super::support::*;

/// What a model sees once these entries have been compacted.
async fn compacted(writes: impl IntoIterator<Item = Write>) -> Vec<String> {
    let (_process, chat) = Stage::replying(["gist"]).start().await;
    put(&chat, Write::note("old")).await;
    for write in writes {
        put(&chat, write).await;
    }
    assert_eq!(chat.compact(None).await, Ok(Compacted::Summarized));
    seen(&chat).await
}

fn result(call: &str, tokens: usize) -> Write {
    written_result(call, &long(call, tokens))
}

#[tokio::test(start_paused = true)]
async fn the_cut_never_falls_inside_a_round() {
    let round = || [written_calls(&["a", "b"], Stop::ToolUse), result("a", 1500), result("b", 1500)];
    assert_eq!(compacted(round().into_iter().chain([Write::note("next")])).await, ["gist", "next"]);
    assert_eq!(compacted(round()).await, ["gist", "(calls)", "a", "b"]);

    let [calls, a, b] = round();
    assert_eq!(compacted([calls, a, Write::note("amid"), b]).await, ["gist", "(calls)", "a", "b", "amid"]);
}

#[tokio::test(start_paused = true)]
async fn a_huge_final_result_stays_with_its_call() {
    assert_eq!(compacted([written_calls(&["a"], Stop::ToolUse), result("a", 9000)]).await, ["gist", "(calls)", "a"]);
}

#[tokio::test(start_paused = true)]
async fn no_summary_is_requested_if_too_little_or_only_a_summary_would_go() {
    let stage = Stage::replying(["gist"]);
    let (_process, chat) = stage.start().await;
    assert_eq!(chat.compact(None).await, Ok(Compacted::Nothing));
    fill(&chat, 1).await;
    assert_eq!(chat.compact(None).await, Ok(Compacted::Nothing));
    fill(&chat, 3).await;
    assert_eq!(chat.compact(None).await, Ok(Compacted::Summarized));
    assert_eq!(chat.compact(None).await, Ok(Compacted::Nothing));
    assert_eq!(stage.model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_summarizer_gets_plain_clipped_text_with_the_previous_summary_first() {
    let stage = Stage::replying([Script::default().and_thinking("private").and_text("public"), "gist".into()]);
    let (_process, chat) = stage.start().await;
    chat.configure(|settings| settings.instructions = Some("House rules".into())).await.unwrap();
    let kept = put(&chat, Write::note("kept")).await;
    put(&chat, Write::summary("earlier", kept)).await;
    ask(&chat, "question").await;
    put(&chat, written_calls(&["a"], Stop::ToolUse)).await;
    put(&chat, written_result("a", &"é".repeat(3000))).await;
    fill(&chat, 2).await;
    chat.compact(Some("Mind the dates.")).await.unwrap();

    let request = stage.last_request();
    let text = request.last_text();
    let order = ["earlier", "kept", "question", "public", "é", "Mind the dates."].map(|part| text.find(part).unwrap());
    assert!(order.is_sorted() && text.matches('é').count() == 2000);
    assert!(!["private", "House rules", "n0"].iter().any(|hidden| text.contains(hidden)));
    assert!(request.prompt.tools.is_empty() && !request.prompt.text().contains("House rules"));
    assert_eq!((spoken(&request.messages).len(), request.max_output), (1, Some(1638 * 4 / 5)));
}

#[tokio::test(start_paused = true)]
async fn a_cut_empty_or_calling_reply_is_no_summary() {
    for reply in [Script::text("gist").cut(), " \n".into(), Script::text("gist").and_call("work", json!({}))] {
        let (_process, chat) = Stage::replying([reply.clone(), reply]).start().await;
        fill(&chat, 3).await;
        assert!(matches!(chat.compact(None).await, Err(Error::Unanswered(why)) if why.code == "model_error"));
        assert_eq!(seen(&chat).await, ["n0", "n1", "n2"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_summary_keeps_its_range_and_model_through_a_retry_and_crashes() {
    let busy = Script::error(ModelErrorKind::Transient, "overloaded");
    let stage = Stage::replying([busy, Script::text("half").and_hang(), "gist".into()]);
    let (process, chat) = stage.start().await;
    fill(&chat, 3).await;
    assert!(tokio::time::timeout(Duration::from_secs(1), chat.compact(None)).await.is_err());
    assert_eq!(chat.view().await.unwrap().status.compactions[0].retry.as_ref().unwrap().failures, 1);
    put(&chat, Write::note(long("later", 4000))).await;
    chat.configure(|settings| settings.model = Some("scripted/other".parse().unwrap())).await.unwrap();
    process.kill().await;

    stage.world.clock.advance(Duration::from_secs(2));
    let (process, _) = stage.start().await;
    process.harness.resume();
    stage.model.wait_for_requests(2).await;
    process.kill().await;

    let (_process, chat) = stage.start().await;
    chat.idle().await.unwrap();
    assert_eq!(seen(&chat).await, ["gist", "n1", "n2", "later"]);
    let requests: Vec<_> = stage.model.requests().iter().map(|request| format!("{request:?}")).collect();
    assert_eq!(requests, [&*requests[0]; 3]);
}

#[tokio::test(start_paused = true)]
async fn the_first_hook_to_decline_or_supply_a_summary_decides() {
    use BeforeCompaction::{Decline, Proceed, Summary};
    for (verdicts, outcome, first) in [
        ([Proceed, Summary("mine".into()), Decline], Compacted::Summarized, "mine"),
        ([Proceed, Decline, Summary("mine".into())], Compacted::Declined, "n0"),
    ] {
        let hooks = verdicts
            .into_iter()
            .fold(Extension::new("hooks"), |all, verdict| all.before_compaction(|_, _| async { Ok(verdict) }));
        let stage = Stage::new();
        let (_process, chat) = stage.start_with(|builder| builder.install(hooks)).await;
        fill(&chat, 3).await;
        assert_eq!(chat.compact(None).await, Ok(outcome));
        assert_eq!(seen(&chat).await[0], first);
        assert!(stage.model.requests().is_empty());
    }
}
