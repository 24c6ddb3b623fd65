//! Removing what is old.

use std::time::Duration;

use abide::{
    Error, NewConversation, Page, Timestamp,
    operations::{Pruned, Retention},
    storage::Order,
    testing::Script,
    tools::extensions,
};

use super::support::*;

const DAY: Duration = Duration::from_hours(24);
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);

#[tokio::test(start_paused = true)]
async fn silent_conversations_go_unless_they_have_live_work_a_live_fork_or_no_entries() {
    let stage = Stage::new();
    let (process, silent) = stage.start().await;
    let harness = &process.harness;
    let [parent, working, empty] = ["parent", "working", "empty"].map(|name| harness.conversation(name));
    let (parent, working, empty) = (parent.await.unwrap(), working.await.unwrap(), empty.await.unwrap());
    ask(&silent, "old").await;
    ask(&parent, "old").await;
    stage.world.clock.advance(Duration::from_secs(1));
    let fork = parent.fork(newest(&parent).await, NewConversation::new()).await.unwrap();
    let running = stage.call(&working).await;
    stage.world.clock.advance(2 * WEEK);
    ask(&fork, "new").await;

    assert_eq!(harness.prune(WEEK).await.unwrap().conversations, 1);
    assert!(matches!(silent.record().await, Err(Error::NotFound(_))));
    assert_eq!(history(&fork).await, ["old", "re old", "new", "re new"]);
    stage.tools.open();
    assert_eq!(end(&running).await, "re worked");

    stage.world.clock.advance(2 * WEEK);
    assert_eq!(harness.prune(WEEK).await.unwrap().conversations, 3);
    assert_eq!(harness.conversations(Page::ALL).await.unwrap().len(), 1);
    empty.record().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_active_conversation_loses_old_records_that_no_context_holds() {
    let stage = Stage::new();
    stage.summaries.open();
    let (process, chat) = stage.start().await;
    ask(&chat, "old").await;
    let notes = fill(&chat, 4).await;
    chat.compact(None).await.unwrap();
    let fork = chat.fork(notes[0], NewConversation::new()).await.unwrap();
    stage.world.clock.advance(2 * WEEK);
    ask(&chat, "new").await;
    ask(&fork, "new").await;

    process.harness.prune(WEEK).await.unwrap();
    assert_eq!(history(&fork).await, ["old", "re old", "n0", "new", "re new"]);
    assert_eq!(process.harness.tasks(chat.id().tree, Order::OldestFirst, Page::ALL).await.unwrap().len(), 1);

    fork.erase("operator").await.unwrap();
    process.harness.prune(WEEK).await.unwrap();
    assert_eq!(history(&chat).await, ["n2", "n3", "gist", "new", "re new"]);
    assert_eq!(process.harness.prune(WEEK).await.unwrap(), Pruned::default());
    ask(&stage.start().await.1, "next").await;
    assert_eq!(stage.last_sent(), ["gist", "n2", "n3", "new", "re new", "next"]);
}

#[tokio::test(start_paused = true)]
async fn a_subagent_keeps_its_context_while_its_parent_knows_of_it() {
    let delegate = Script::call("subagent", serde_json::json!({ "task": "count" }));
    let stage = Stage::replying([delegate, "three".into(), "done".into()]);
    let (process, chat) = stage.start_with(|builder| builder.install(extensions::subagent())).await;
    ask(&chat, "go").await;
    let harness = &process.harness;
    let subagent = harness.conversation_by_id(harness.conversations(Page::ALL).await.unwrap()[1].id);
    stage.world.clock.advance(2 * WEEK);
    fill(&chat, 1).await;
    harness.prune(WEEK).await.unwrap();
    assert_eq!(history(&subagent).await, ["count", "three"]);

    put(&chat, abide::Write::reset()).await;
    harness.prune(WEEK).await.unwrap();
    assert_eq!(history(&subagent).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn context_still_starts_with_an_input_when_a_summary_of_pruned_entries_is_erased() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    ask(&chat, "old").await;
    let summary = put(&chat, abide::Write::summary("gist", newest(&chat).await)).await;
    stage.world.clock.advance(2 * WEEK);
    ask(&chat, "new").await;
    process.harness.prune(WEEK).await.unwrap();
    chat.erase_entry(summary, "operator").await.unwrap();
    assert_eq!(seen(&chat).await, ["[erased]", "re old", "new", "re new"]);
}

/// Lets time pass as it does for a server. Counts the conversations that went.
async fn serve(stage: &Stage, retention: &mut Retention, span: Duration) -> usize {
    let (step, mut gone) = (Duration::from_mins(30), retention.enforce().await.unwrap().conversations);
    for _ in 0..span.as_secs() / step.as_secs() {
        stage.world.clock.advance(step);
        gone += retention.enforce().await.unwrap().conversations;
    }
    gone
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_ahead_for_hours_erases_nothing_whenever_the_server_starts() {
    for has_served in [false, true] {
        let stage = Stage::new();
        let (process, chat) = stage.start().await;
        ask(&chat, "keep this").await;
        let mut retention = Retention::new(&process.harness, WEEK);
        if has_served {
            retention.enforce().await.unwrap();
        }
        let right = process.harness.now();
        stage.world.clock.advance(52 * WEEK);
        assert_eq!(serve(&stage, &mut retention, DAY / 4).await, 0);
        ask(&process.harness.conversation("misdated").await.unwrap(), "hi").await;
        process.kill().await;

        let (process, chat) = stage.start().await;
        let mut retention = Retention::new(&process.harness, WEEK);
        assert_eq!(serve(&stage, &mut retention, DAY / 4).await, 0);
        stage.world.clock.set(right + DAY / 2);
        assert_eq!(serve(&stage, &mut retention, 6 * DAY).await, 0);
        assert_eq!(history(&chat).await, ["keep this", "re keep this"]);
        assert_eq!(serve(&stage, &mut retention, 2 * DAY).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_served_rarely_is_pruned_a_day_or_a_start_later() {
    for keeps_running in [false, true] {
        let stage = Stage::new();
        let (process, chat) = stage.start().await;
        ask(&chat, "old").await;
        stage.world.clock.advance(2 * WEEK);
        let mut retention = Retention::new(&process.harness, WEEK);
        assert_eq!(retention.enforce().await.unwrap(), Pruned::default());
        if !keeps_running {
            stage.world.clock.advance(2 * DAY);
            retention = Retention::new(&process.harness, WEEK);
        }
        assert_eq!(serve(&stage, &mut retention, DAY * u32::from(keeps_running)).await, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_said_while_the_clock_was_behind_is_kept_for_the_whole_period() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    let (mut retention, right) = (Retention::new(&process.harness, WEEK), process.harness.now());
    retention.enforce().await.unwrap();
    stage.world.clock.set(Timestamp(0));
    serve(&stage, &mut retention, DAY / 8).await;
    let misdated = process.harness.conversation("misdated").await.unwrap();
    ask(&misdated, "keep this").await;
    stage.world.clock.set(right + DAY / 8);
    ask(&chat, "and this").await;

    assert_eq!(serve(&stage, &mut retention, 6 * DAY).await, 0);
    assert_eq!(process.harness.prune(WEEK).await.unwrap(), Pruned::default());
    assert_eq!(serve(&stage, &mut retention, 3 * DAY).await, 2);
}

#[tokio::test(start_paused = true)]
async fn many_go_together_and_those_that_a_living_fork_inherits_from_stay() {
    let stage = Stage::new();
    let (process, _) = stage.start().await;
    let harness = &process.harness;
    let mut chains = Vec::new();
    for _ in 0..100 {
        let mut chat = harness.create(NewConversation::new()).await.unwrap();
        ask(&chat, "one").await;
        for text in ["two", "three"] {
            stage.world.clock.advance(Duration::from_secs(1));
            chat = chat.fork(newest(&chat).await, NewConversation::new()).await.unwrap();
            ask(&chat, text).await;
        }
        chains.push(chat);
    }
    for _ in 0..200 {
        ask(&harness.create(NewConversation::new()).await.unwrap(), "alone").await;
    }
    stage.world.clock.advance(2 * WEEK);
    ask(&chains[50], "new").await;

    let spent = harness.usage().await.unwrap().total().tokens();
    assert_eq!(harness.prune(WEEK).await.unwrap().conversations, 497);
    assert_eq!(history(&chains[50]).await, ["one", "re one", "two", "re two", "three", "re three", "new", "re new"]);
    assert_eq!(harness.usage().await.unwrap().total().tokens(), spent);
}

#[tokio::test(start_paused = true)]
async fn a_latest_version_stays_as_long_as_its_original_does() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    ask(&chat, "one").await;
    let mut forks = Vec::new();
    for new in [NewConversation::new(), NewConversation::new().latest_version_of(chat.id())] {
        stage.world.clock.advance(Duration::from_secs(1));
        forks.push(chat.fork(newest(&chat).await, new).await.unwrap());
    }
    stage.world.clock.advance(2 * WEEK);
    ask(&forks[0], "new").await;
    assert_eq!(process.harness.prune(WEEK).await.unwrap().conversations, 0);

    forks[0].erase("operator").await.unwrap();
    assert_eq!(process.harness.prune(WEEK).await.unwrap().conversations, 2);
}

#[tokio::test(start_paused = true)]
async fn an_original_stays_for_a_version_that_was_cut_at_an_entry_that_it_only_inherits() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    ask(&chat, "one").await;
    let cut = newest(&chat).await;
    let original = chat.fork(cut, NewConversation::named("fork")).await.unwrap();
    ask(&original, "two").await;
    let latest = original.fork(cut, NewConversation::new().latest_version_of(original.id())).await.unwrap();
    stage.world.clock.advance(2 * WEEK);
    ask(&latest, "new").await;
    assert_eq!(process.harness.prune(WEEK).await.unwrap().conversations, 0);
}
