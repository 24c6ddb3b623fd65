//! Watching conversations, documents and tasks.

use std::time::Duration;

use abide::{
    Call, Conversation, Document, EntryRange, Error, NewConversation, Tool, Watch, Write,
    models::{ModelError, ModelErrorKind},
    testing::{Latch, Script, ScriptedModel},
    tools::{Keep, OutputLimit},
    view::{CallState, Change, ConversationWatch, RunPhase, Stream, Update, View, WatchEnd, patch},
};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::support::*;
use crate::world::World;

const TICK: Duration = Duration::from_millis(30);

/// A client's copy of a view, kept only from updates that went through JSON.
struct Client {
    watch: ConversationWatch,
    copy: View,
    changes: Vec<Change>,
}

impl Client {
    async fn join(mut watch: ConversationWatch) -> Self {
        let Update::Snapshot(copy) = wire(watch.next().await.unwrap()) else { panic!("no snapshot came first") };
        Self { watch, copy, changes: Vec::new() }
    }

    fn apply(&mut self, update: Update<View, Change>) {
        let Update::Delta(changes) = wire(update) else { panic!("a second snapshot came") };
        changes.iter().for_each(|change| self.copy.apply(change).unwrap());
        self.changes.extend(changes);
        assert_eq!(Some(&self.copy), self.watch.view());
    }

    /// Takes updates until no more come.
    async fn catch_up(&mut self) {
        while let Ok(update) = timeout(Duration::from_secs(5), self.watch.next()).await {
            self.apply(update.unwrap());
        }
    }
}

fn wire(update: Update<View, Change>) -> Update<View, Change> {
    serde_json::from_str(&serde_json::to_string(&update).unwrap()).unwrap()
}

/// Streams 200 numbered lines through a small window, and waits at the latch.
fn chatty(latch: &Latch) -> Tool {
    let latch = latch.clone();
    let tool = Tool::new("chatty", "", |_: Nothing, call: Call| async move {
        for line in 0..200 {
            call.write(&format!("第{line}行 🙂\n"));
            sleep(TICK / 3).await;
        }
        latch.pass().await;
        Ok(())
    });
    tool.output_limit(OutputLimit { bytes: 500, lines: 100, keep: Keep::End })
}

fn trickle(script: Script, pieces: usize) -> Script {
    (0..pieces).fold(script, |script, piece| script.and_text(format!("é{piece} ")).and_pause(TICK))
}

async fn notes(chat: &Conversation, count: usize) {
    let write =
        |tx: &mut abide::Tx<'_>| (0..count).try_for_each(|_| abide::AgentTx::write(tx, Write::note("n")).map(drop));
    chat.commit(write).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn copies_match_a_fresh_view_whenever_they_join_however_slow_and_from_any_process() {
    for seed in 0..12 {
        let (world, latch, mut random) = (World::new(), Latch::new(), fastrand::Rng::with_seed(seed));
        let model = calling(trickle(calls(["chatty", "chatty", "missing"]).and_thinking("hm"), 20));
        let (process, chat) = start(&world, &model, [kit([chatty(&latch)])]).await;
        let (_other, far) = start(&world, &model, []).await;
        process.faults.delay(Duration::from_millis(3));
        let mut clients = vec![Client::join(chat.watch()).await, Client::join(far.watch()).await];
        let mut slow = Client::join(chat.watch()).await;
        chat.submit("one").await.unwrap();
        chat.submit("two").await.unwrap();

        for round in 0..200 {
            if round % 40 == 0 {
                clients.push(Client::join(if random.bool() { chat.watch() } else { far.watch() }).await);
            }
            // Many of these waits are cancelled, some while they read from storage.
            let client = random.choice(&mut clients).unwrap();
            if let Ok(update) = timeout(Duration::from_millis(random.u64(..30)), client.watch.next()).await {
                client.apply(update.unwrap());
            }
        }
        for finished in [false, true] {
            for client in &mut clients {
                client.catch_up().await;
                assert_eq!(client.copy, chat.view().await.unwrap(), "seed {seed}");
                assert_eq!(client.copy.outputs.len(), if finished { 0 } else { 2 });
            }
            latch.open();
        }
        let update = slow.watch.next().await.unwrap();
        slow.apply(update);
        assert_eq!(slow.copy, chat.view().await.unwrap());
    }
}

#[tokio::test(start_paused = true)]
async fn a_watcher_in_another_process_follows_a_call_through_a_kill_and_its_rerun() {
    let (world, latch, model) = (World::new(), Latch::new(), calling(calls(["chatty"])));
    let tools = kit([chatty(&latch).replay_safe()]);
    let (process, chat) = start(&world, &model, [tools.clone()]).await;
    let (_other, far) = start(&world, &model, []).await;
    let mut client = Client::join(far.watch()).await;
    chat.submit("go").await.unwrap();
    client.catch_up().await;
    drop(chat);
    process.kill().await;

    let (process, chat) = start(&world, &model, [tools]).await;
    process.harness.resume();
    client.catch_up().await;
    soon(latch.reached(2)).await;
    assert_eq!(client.copy, chat.view().await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn streamed_text_travels_once_and_at_most_every_100_ms() {
    let model = calling(trickle(calls(["chatty"]), 100));
    let (_process, chat) = start(&World::new(), &model, [kit([chatty(&Latch::new())])]).await;
    let mut client = Client::join(chat.watch()).await;
    let started = Instant::now();
    chat.submit("go").await.unwrap();
    client.catch_up().await;

    let (mut answer, mut output, mut count) = (String::new(), String::new(), 0);
    for change in &client.changes {
        if let Change::Stream { stream, append, .. } = change {
            count += 1;
            if *stream == Stream::Answer { &mut answer } else { &mut output }.push_str(append);
        }
    }
    assert!(answer.len() > 400 && client.copy.entries.last().unwrap().text().starts_with(&answer));
    assert_eq!(output, (0..200).map(|line| format!("第{line}行 🙂\n")).collect::<String>());
    assert!(client.copy.outputs.values().all(|kept| kept.len() < 520));
    // A commit that stores progress also wakes a watcher.
    let streaming = started.elapsed() - Duration::from_secs(5);
    assert!(count <= streaming.as_millis() / 100 + 10, "{count} updates in {streaming:?}");
}

#[tokio::test(start_paused = true)]
async fn a_late_joiner_sees_the_run_its_retry_calls_inbox_settings_and_usage() {
    let (world, latch) = (World::new(), Latch::new());
    let broken = Script::text("par").and_fail(ModelError::new(ModelErrorKind::Transient, "overloaded"));
    let model = ScriptedModel::replies([broken, Script::text("so far").and_wait(&latch).and_call("slow", json!({}))]);
    let (_process, chat) = start(&world, &model, [kit([slow(&Log::default(), &Latch::new())])]).await;
    chat.configure(|settings| settings.instructions = Some("Be brief.".into())).await.unwrap();
    let first = chat.submit("go").await.unwrap();
    chat.submit("next").await.unwrap();
    until(&chat, |view| view.status.run.as_ref().unwrap().retry.is_some()).await;
    world.clock.advance(Duration::from_secs(5));
    soon(latch.reached(1)).await;

    let View { answer, status, .. } = chat.view().await.unwrap();
    let run = status.run.unwrap();
    assert_eq!((answer.as_str(), run.phase, run.inputs), ("so far", RunPhase::Requesting, vec![first.id()]));
    assert_eq!((status.inbox[0].text.as_str(), status.settings.instructions.unwrap().as_str()), ("next", "Be brief."));
    latch.open();
    let View { answer, outputs, status, .. } = until(&chat, |view| !view.outputs.is_empty()).await;
    assert_eq!((answer.as_str(), status.calls[0].state), ("", CallState::Running));
    assert_eq!(outputs[&status.calls[0].task], "working\n");
    assert!(status.usage.total().tokens() > 0);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_sees_no_commit_before_it_is_stored() {
    let (process, chat) = start(&World::new(), &calling(calls([])), []).await;
    let mut client = Client::join(chat.watch()).await;
    process.faults.hold();
    tokio::join!(notes(&chat, 3), async {
        assert!(timeout(Duration::from_secs(2), client.watch.next()).await.is_err());
        process.faults.release();
    });
    let update = client.watch.next().await.unwrap();
    client.apply(update);
    assert_eq!(client.copy.entries.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_view_starts_with_50_entries_and_shrinks_past_100_even_in_a_fork() {
    let (_process, parent) = start(&World::new(), &calling(calls([])), []).await;
    notes(&parent, 60).await;
    let at = parent.entries(EntryRange::ALL.last(1)).await.unwrap()[0].id;
    let chat = parent.fork(at, NewConversation::new()).await.unwrap();
    let mut client = Client::join(chat.watch()).await;
    chat.write(Write::reset()).await.unwrap();
    for (more, shown) in [(0, 51), (49, 100), (1, 50)] {
        notes(&chat, more).await;
        client.catch_up().await;
        let all = chat.entries(EntryRange::ALL).await.unwrap();
        let (before, expected) = all.split_at(all.len() - shown);
        assert_eq!((&client.copy.entries[..], client.copy.earlier), (expected, Some(before.last().unwrap().id)));
    }
}

#[tokio::test(start_paused = true)]
async fn reconnecting_supplies_what_was_missed_or_shows_the_gap() {
    let (_process, chat) = start(&World::new(), &calling(calls([])), []).await;
    notes(&chat, 150).await;
    let all = chat.entries(EntryRange::ALL).await.unwrap();
    for (missed, shown) in [(0, 0), (100, 100), (101, 50)] {
        let view = Client::join(chat.watch_after(all[149 - missed].id)).await.copy;
        assert_eq!((&view.entries[..], view.earlier), (&all[150 - shown..], Some(all[149 - shown].id)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_watcher_far_behind_gets_a_snapshot_and_events_still_skip_no_entry() {
    let (_process, chat) = start(&World::new(), &calling(calls([])), []).await;
    let (mut client, mut events) = (Client::join(chat.watch()).await, chat.events().await.unwrap());
    notes(&chat, 10_001).await;
    assert_eq!(client.watch.next().await.unwrap(), Update::Snapshot(chat.view().await.unwrap()));
    assert_eq!(events.drain().await.unwrap().len(), 10_001);
}

#[tokio::test(start_paused = true)]
async fn the_view_explains_an_unanswered_run_until_the_next_starts() {
    let model =
        ScriptedModel::replies([Script::error(ModelErrorKind::Quota, "no credit"), Script::default().and_hang()]);
    let (_process, chat) = start(&World::new(), &model, []).await;
    chat.ask("go").await.unwrap_err();
    chat.write(Write::note("aside")).await.unwrap();
    assert_has(chat.view().await.unwrap().status.failure.unwrap().message, "no credit");
    chat.submit("again").await.unwrap();
    assert_eq!(chat.view().await.unwrap().status.failure, None);
}

#[tokio::test(start_paused = true)]
async fn a_watch_ends_with_its_reason_and_harms_nobody() {
    let (process, chat) = start(&World::new(), &ScriptedModel::replies(["hi"]), []).await;
    let quiet = || chat.watch().listen(|_| async { Ok(()) });
    let (stopped, closed) = (quiet(), quiet());
    let _stuck = chat.watch().listen(|_| std::future::pending());
    let failing = chat.watch().listen(|_| async { anyhow::bail!("broken") });
    let panicking = chat.watch().listen(|_| async { panic!("oops") });
    let lost = process.harness.conversation_by_id(abide::ConversationId { number: 99, ..chat.id() });
    let lost = lost.watch().listen(|_| async { Ok(()) });

    chat.ask("go").await.unwrap();
    assert_eq!(failing.ended().await, WatchEnd::Listener("broken".into()));
    assert_eq!(panicking.ended().await, WatchEnd::Listener("panicked: oops".into()));
    assert!(matches!(lost.ended().await, WatchEnd::Failed(Error::NotFound(_))));
    assert_eq!(stopped.stop().await, WatchEnd::Stopped);
    process.harness.close().await.unwrap();
    assert_eq!(soon(closed.ended()).await, WatchEnd::Closed);
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Todo {
    items: Vec<String>,
}

impl Document for Todo {
    const KIND: &str = "test.todo";
}

#[tokio::test(start_paused = true)]
async fn a_document_watch_follows_retirement_and_recreation() {
    let (_process, chat) = start(&World::new(), &calling(calls([])), []).await;
    let (mut watch, mut copy) = (chat.watch_document(Todo::doc()), Value::Null);
    assert!(matches!(watch.next().await.unwrap(), Update::Snapshot(None)));
    for (item, items) in [("a", json!(["a"])), ("b", json!(["a", "b"])), ("", Value::Null), ("c", json!(["c"]))] {
        assert!(watch.next().now_or_never().is_none());
        let change = |tx: &mut abide::Tx<'_>| match item {
            "" => tx.retire(Todo::doc()).map(drop),
            _ => tx.edit(Todo::doc(), |todo| todo.items.push(item.into())),
        };
        chat.commit(change).await.unwrap();
        let Update::Delta(operations) = soon(watch.next()).await.unwrap() else { panic!("no delta") };
        patch::apply(&mut copy, operations).unwrap();
        assert_eq!(copy["items"], items);
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Uninstalled;

impl abide::Task for Uninstalled {
    const KIND: &str = "test.uninstalled";
    type Output = ();

    async fn step(self, _: &mut abide::TaskContext) -> abide::Result<abide::Step<Self>> {
        Ok(abide::Step::done(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_watch_lists_owners_states_and_blocked_reasons() {
    let latch = Latch::new();
    let (process, chat) = start(&World::new(), &calling(calls(["slow"])), [kit([slow(&Log::default(), &latch)])]).await;
    chat.submit("go").await.unwrap();
    latch.reached(1).await;
    chat.spawn_background(Uninstalled).await.unwrap();
    let mut watch = chat.watch_tasks();
    let Update::Snapshot(tasks) = watch.next().await.unwrap() else { panic!("no snapshot") };
    assert!(tasks.iter().map(|task| &task.state).eq(["waiting", "running", "pending"]));
    assert_eq!(tasks[1].owner, Some(tasks[0].id));
    assert_has(tasks[2].blocked.as_ref().unwrap(), "test.uninstalled");

    process.harness.install(abide::Extension::new("late").task::<Uninstalled>()).unwrap();
    latch.open();
    while !watch.view().unwrap().is_empty() {
        soon(watch.next()).await.unwrap();
    }
}
