//! Writes and resets: when they land, and when they are too late.

use abide::{Error, Write, message::Message};

use super::support::*;

#[tokio::test(start_paused = true)]
async fn a_write_to_an_idle_conversation_lands_at_once_and_starts_no_run() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    process.harness.resume();
    let write = chat.write(Write::note("a")).await.unwrap();
    assert_eq!(state(&write).await, "done");
    assert!(matches!(write.answer().await, Err(Error::Invalid(_))));
    process.harness.quiet().await.unwrap();
    assert!(stage.model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_write_that_would_break_later_requests_is_refused() {
    let (_process, chat) = Stage::new().start().await;
    for write in [Write::note(" "), Write::reset().message(Message::User(Vec::new())), Write::new("system")] {
        assert!(matches!(chat.write(write).await, Err(Error::Invalid(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_after_a_round_ends_the_run_and_earlier_inputs_run_in_the_new_context() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let (running, queued) = (stage.call(&chat).await, chat.submit("next").await.unwrap());
    chat.write(Write::reset()).await.unwrap();
    stage.tools.open();
    assert_eq!(end(&queued).await, "re next");
    assert_eq!(state(&running).await, "reset");
    assert_eq!(stage.last_sent(), ["next"]);
}

#[tokio::test(start_paused = true)]
async fn a_reset_after_an_answer_lets_the_answer_stand() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let running = stage.hold(&chat).await;
    chat.write(Write::reset()).await.unwrap();
    stage.replies.open();
    assert_eq!(end(&running).await, "re hold");
    assert!(seen(&chat).await.is_empty() && !chat.is_busy().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_head_before_the_start_of_context_is_stale_even_within_one_boundary() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let notes = fill(&chat, 3).await;
    stage.hold(&chat).await;
    let mut writes = Vec::new();
    let summary = |index: usize| Write::summary("gist", notes[index]);
    for write in [summary(2), summary(1), summary(2), Write::reset(), Write::reset()] {
        writes.push(chat.write(write).await.unwrap());
    }
    stage.replies.open();
    chat.idle().await.unwrap();
    writes.push(chat.write(summary(2)).await.unwrap());
    for (write, expected) in writes.iter().zip(["done", "stale", "done", "done", "done", "stale"]) {
        assert_eq!(state(write).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_no_model_sees_lands_mid_run_unless_a_reset_is_queued() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    stage.call(&chat).await;
    let note = chat.write(Write::note("a")).await.unwrap();
    assert_eq!(state(&chat.write(Write::new("pin")).await.unwrap()).await, "done");
    assert_eq!(state(&note).await, "queued");

    chat.write(Write::reset()).await.unwrap();
    assert_eq!(state(&chat.write(Write::new("pin")).await.unwrap()).await, "queued");
    stage.tools.open();
    chat.idle().await.unwrap();
    assert_eq!(kinds(&chat).await[3..], ["pin", "tool_result", "user", "reset", "pin"]);
}
