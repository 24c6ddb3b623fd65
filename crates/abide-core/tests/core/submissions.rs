//! Receipts and request ids.

use abide_core::*;
use futures_util::future::join_all;

use crate::{script::*, world::*};

pub(crate) fn queue(tx: &mut Tx<'_>, new: NewSubmission) -> Result<SubmissionId, Error> {
    match tx.repeated_submission(&new)? {
        Some(original) => Ok(original),
        None => tx.create_submission(new, SubmissionState::Queued { item: Json::new(&"item")? }),
    }
}

pub(crate) fn keyed(request_id: &str, digest: &str) -> NewSubmission {
    NewSubmission { request_id: Some(request_id.into()), digest: Some(digest.into()), ..Default::default() }
}

#[tokio::test(start_paused = true)]
async fn a_repeated_request_id_gives_the_original_in_any_state_and_writes_nothing() {
    let (world, process, chat) = World::with_conversation().await;
    let original = process.commit(chat, |tx| queue(tx, keyed("r", "a"))).await.unwrap();
    for _ in ["queued", "settled"] {
        let reopened = world.open().await;
        assert_eq!(reopened.commit(chat, |tx| queue(tx, keyed("r", "a"))).await, Ok(original));
        let conflict = Error::RequestConflict { request_id: "r".into(), original };
        assert_eq!(reopened.commit(chat, |tx| queue(tx, keyed("r", "b"))).await, Err(conflict));
        assert_eq!(reopened.faults.counts().writes, 0);
        process.commit(chat, |tx| tx.withdraw(original)).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn request_ids_belong_to_one_conversation_even_within_a_tree() {
    let (_world, process, chat) = World::with_conversation().await;
    process.run(chat, script("owner", [Op::Subagent(vec![])])).await;
    let inner = process.conversations(Some(chat.tree), storage::Page::ALL).await.unwrap()[1].id;
    let outer = process.commit(chat, |tx| queue(tx, keyed("r", "a"))).await.unwrap();
    assert_ne!(process.commit(inner, |tx| queue(tx, keyed("r", "b"))).await.unwrap(), outer);
}

#[tokio::test(start_paused = true)]
async fn a_request_id_that_two_processes_race_for_makes_one_submission() {
    let (world, first, chat) = World::with_conversation().await;
    let second = world.open().await;
    let ids =
        join_all([&first, &second].repeat(3).iter().map(|p| p.commit(chat, |tx| queue(tx, keyed("r", "a"))))).await;
    let stored = first.submissions(chat.tree, storage::Order::OldestFirst, storage::Page::ALL).await.unwrap();
    assert_eq!((stored.len(), ids), (1, vec![Ok(stored[0].id); 6]));
}

#[tokio::test(start_paused = true)]
async fn withdrawing_ends_only_a_queued_submission_and_tells_the_state_of_others() {
    let (world, process, chat) = World::with_conversation().await;
    let entry = process.say(chat, "input").await;
    let queued = process.commit(chat, |tx| queue(tx, NewSubmission::default())).await.unwrap();
    assert_eq!(process.commit(chat, |tx| tx.withdraw(queued)).await.unwrap().name(), "queued");
    let state = process.commit(chat, |tx| tx.withdraw(queued)).await.unwrap();
    assert!(matches!(state, SubmissionState::Unanswered { entry: None, reason } if reason.code == "aborted"));

    for state in [SubmissionState::Placed { entry }, SubmissionState::Done { entry, answer: None }] {
        let id = process.commit(chat, |tx| tx.create_submission(Default::default(), state.clone())).await.unwrap();
        let version = world.row(chat).await.version;
        assert_eq!(process.commit(chat, |tx| tx.withdraw(id)).await, Ok(state));
        assert!(process.commit(chat, |tx| tx.move_submission(id, SubmissionState::Placed { entry })).await.is_err());
        assert_eq!(world.row(chat).await.version, version);
    }
}

#[tokio::test(start_paused = true)]
async fn settling_signals_the_named_task_and_a_key_that_cannot_be_sent_is_refused_at_once() {
    let (_world, process, chat) = World::with_conversation().await;
    let task = process.start(chat, sleeper("listener")).await;
    let notify = |key: &str| NewSubmission {
        notify: Some(SignalTarget { task: task.id, key: key.into() }),
        ..Default::default()
    };
    assert!(matches!(process.commit(chat, |tx| queue(tx, notify(""))).await, Err(Error::Invalid(_))));
    process.commit(chat, |tx| queue(tx, notify("go")).and_then(|id| tx.withdraw(id))).await.unwrap();
    let wakes = process.output(task).await;
    assert!(matches!(&wakes[..], [Wake::Signal { value, .. }] if value.as_str().contains("unanswered")));
}

#[tokio::test(start_paused = true)]
async fn a_repeat_finds_an_original_whose_number_this_process_has_given_to_an_unstored_submission() {
    let (world, stale, chat) = World::with_conversation().await;
    let other = world.open().await;
    stale.faults.hold();
    let mut unstored = Box::pin(stale.commit(chat, |tx| queue(tx, keyed("mine", "a"))));
    assert!(stalls(&mut unstored).await);
    let original = other.commit(chat, |tx| queue(tx, keyed("theirs", "a"))).await.unwrap();
    other.commit(chat, |tx| tx.withdraw(original)).await.unwrap();

    let mut runs = 0;
    let mut repeat = Box::pin(stale.commit(chat, |tx| {
        runs += 1;
        if runs > 10 { Err(Error::application("the body runs without end")) } else { queue(tx, keyed("theirs", "a")) }
    }));
    assert!(stalls(&mut repeat).await);
    stale.faults.release();
    assert_eq!(repeat.await, Ok(original));
    assert_ne!(unstored.await.unwrap(), original);
}
