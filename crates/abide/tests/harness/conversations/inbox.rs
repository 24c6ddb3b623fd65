//! Inputs: receipts, queueing, steering, withdrawing, aborting and continuing.

use std::time::Duration;

use abide::{
    Abort, AgentTx, Error, Input, Sleep, Step, Take, Task, TaskContext, WhenBusy, Withdrawal, Write,
    models::ModelErrorKind, record::SubmissionState, testing::Script,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::support::*;

#[tokio::test(start_paused = true)]
async fn an_input_is_stored_with_its_entry_and_its_run_before_the_receipt_is_given() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    let id = chat.submit(Input::text("hold").author("ann")).await.unwrap().id();
    process.kill().await;

    let (process, chat) = stage.start().await;
    let input = process.harness.submission(id);
    let SubmissionState::Placed { entry } = input.record().await.unwrap().state else { panic!("not placed") };
    assert_eq!(chat.entry(entry).await.unwrap().author.as_deref(), Some("ann"));
    assert!(chat.is_busy().await.unwrap());
    assert!(tokio::time::timeout(Duration::from_secs(5), input.answer()).await.is_err());
    stage.replies.open();
    let answer = Some(input.answer().await.unwrap().id);
    assert_eq!(input.record().await.unwrap().state, SubmissionState::Done { entry, answer });
}

#[tokio::test(start_paused = true)]
async fn a_repeated_request_id_gives_the_first_receipt_and_writes_nothing() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    let input = Input::text("call").request_id("id").when_busy(WhenBusy::Reject);
    let first = chat.submit(input.clone()).await.unwrap();
    stage.tools.reached(1).await;
    let writes = process.faults.counts().writes;
    assert_eq!(chat.submit(input.clone()).await.unwrap().id(), first.id());
    assert_eq!(process.faults.counts().writes, writes);
    stage.tools.open();
    end(&first).await;
    process.kill().await;

    let (process, chat) = stage.start().await;
    assert_eq!(chat.submit(input.clone().steer()).await.unwrap().id(), first.id());
    assert_eq!(process.faults.counts().writes, 0);
    let other = process.harness.conversation("other").await.unwrap();
    assert_ne!(other.submit(input).await.unwrap().id(), first.id());
}

#[tokio::test(start_paused = true)]
async fn a_request_id_reused_for_other_content_is_a_conflict() {
    let (_process, chat) = Stage::new().start().await;
    let original = chat.write(Write::note("a").request_id("id")).await.unwrap().id();
    let conflict = Error::RequestConflict { request_id: "id".into(), original };
    assert_eq!(chat.write(Write::note("b").request_id("id")).await.unwrap_err(), conflict);
    assert_eq!(chat.submit(Input::text("a").request_id("id")).await.unwrap_err(), conflict);
}

#[tokio::test(start_paused = true)]
async fn a_refused_input_leaves_its_request_id_free() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let input = |text| Input::text(text).request_id("id");
    assert_eq!(chat.submit(input("a").only_when_busy()).await.unwrap_err(), Error::Idle);
    assert!(matches!(chat.submit(input(" \n")).await, Err(Error::Invalid(_))));
    assert!(matches!(chat.submit(input("b").kind("assistant")).await, Err(Error::Invalid(_))));
    stage.hold(&chat).await;
    assert_eq!(chat.submit(input("c").when_busy(WhenBusy::Reject)).await.unwrap_err(), Error::Busy);
    assert_eq!(state(&chat.submit(input("d").only_when_busy()).await.unwrap()).await, "queued");
}

#[tokio::test(start_paused = true)]
async fn a_round_takes_all_writes_and_then_one_steer_which_shares_the_answer() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let first = stage.call(&chat).await;
    chat.submit("f1").await.unwrap();
    let steer = chat.submit(Input::text("s1").steer()).await.unwrap();
    chat.submit(Input::text("s2").steer()).await.unwrap();
    chat.submit("f2").await.unwrap();
    chat.write(Write::note("w")).await.unwrap();
    assert_eq!(history(&chat).await, ["call", "(calls)"]);

    stage.tools.open();
    chat.idle().await.unwrap();
    assert_eq!(first.answer().await.unwrap(), steer.answer().await.unwrap());
    assert_eq!(history(&chat).await[2..], ["worked", "w", "s1", "re s1", "f1", "s2", "re s2", "f2", "re f2"]);
}

#[tokio::test(start_paused = true)]
async fn a_boundary_can_take_all_steers_and_all_follow_ups() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    stage.call(&chat).await;
    chat.configure(|settings| (settings.steers, settings.follow_ups) = (Take::All, Take::All)).await.unwrap();
    for input in [Input::text("f1"), Input::text("s1").steer(), Input::text("f2"), Input::text("s2").steer()] {
        chat.submit(input).await.unwrap();
    }
    stage.tools.open();
    chat.idle().await.unwrap();
    assert_eq!(history(&chat).await[3..], ["s1", "s2", "re s2", "f1", "f2", "re f2"]);
}

#[tokio::test(start_paused = true)]
async fn a_steer_interrupts_no_answer_and_starts_the_next_run_in_the_same_commit() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let first = stage.hold(&chat).await;
    let steer = chat.submit(Input::text("call").steer()).await.unwrap();
    stage.replies.open();
    let answer = first.answer().await.unwrap();
    assert_eq!((&*answer.text, &*state(&steer).await), ("re hold", "placed"));

    let placed = steer.record().await.unwrap().state.entry().unwrap();
    let version = async |entry| chat.harness().engine().entry(chat.id(), entry).await.unwrap().version;
    assert_eq!(version(placed).await, version(answer.id).await);
}

#[tokio::test(start_paused = true)]
async fn only_a_queued_item_can_be_withdrawn() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let running = stage.hold(&chat).await;
    for queued in [chat.submit("a").await.unwrap(), chat.write(Write::reset()).await.unwrap()] {
        assert_eq!(queued.withdraw().await.unwrap(), Withdrawal::Withdrawn);
        assert_eq!(state(&queued).await, "aborted");
        assert_eq!(queued.withdraw().await.unwrap(), Withdrawal::AlreadySettled);
    }
    assert_eq!(running.withdraw().await.unwrap(), Withdrawal::AlreadyPlaced);
    stage.replies.open();
    chat.idle().await.unwrap();
    assert_eq!(seen(&chat).await, ["hold", "re hold"]);
}

#[tokio::test(start_paused = true)]
async fn an_abort_withdraws_queued_inputs_and_keeps_queued_writes() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let (running, queued) = (stage.call(&chat).await, chat.submit("a").await.unwrap());
    let write = chat.write(Write::note("w")).await.unwrap();
    chat.abort().await.unwrap();
    assert_eq!([state(&running).await, state(&queued).await, state(&write).await], ["aborted", "aborted", "done"]);
    assert!(!chat.is_busy().await.unwrap());
    assert_eq!(seen(&chat).await, ["call", "(calls)", "(Aborted)", "w"]);
    chat.abort().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_authors_abort_spares_the_inputs_of_others_and_those_that_ask_to_survive() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let running = stage.hold(&chat).await;
    let anns = chat.submit(Input::text("a").author("ann")).await.unwrap();
    let bobs = chat.submit(Input::text("b").author("bob")).await.unwrap();
    let survivor = chat.submit(Input::text("c").author("ann").survive_abort()).await.unwrap();
    chat.abort_with(Abort { author: Some("ann".into()), ..Abort::default() }).await.unwrap();
    assert_eq!([state(&running).await, state(&anns).await], ["aborted", "aborted"]);
    assert_eq!([end(&bobs).await, end(&survivor).await], ["re b", "re c"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_settles_all_its_inputs_and_those_behind_it_still_run() {
    let mut stage = Stage::new();
    stage.model = Stage::replying([call(), Script::error(ModelErrorKind::Quota, "no credit"), "fine".into()]).model;
    let (_process, chat) = stage.start().await;
    let (first, steer) = (stage.call(&chat).await, chat.submit(Input::text("s").steer()).await.unwrap());
    let next = chat.submit("f").await.unwrap();
    stage.tools.open();
    assert_eq!([end(&first).await, end(&steer).await], ["model_error: no credit"; 2]);
    assert_eq!(end(&next).await, "fine");
    assert_eq!(stage.last_sent(), ["call", "(calls)", "worked", "s", "f"]);
}

#[tokio::test(start_paused = true)]
async fn continuing_starts_a_run_without_a_message_unless_one_is_running() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    stage.hold(&chat).await;
    assert_eq!(chat.continue_run().await.unwrap_err(), Error::Busy);
    chat.abort().await.unwrap();
    stage.replies.open();
    assert_eq!(end(&chat.continue_run().await.unwrap()).await, "re hold");
    assert_eq!(seen(&chat).await, ["hold", "re hold"]);
}

#[tokio::test(start_paused = true)]
async fn an_input_can_have_its_own_kind_and_share_the_callers_commit() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    let input = Input::text("ping").kind("alarm").data(json!(7));
    let declined = chat.commit(|tx| tx.submit(input.clone()).and(Err::<(), _>(Error::application("no")))).await;
    assert!(declined.is_err() && kinds(&chat).await.is_empty());

    let submission = process.harness.submission(chat.commit(|tx| tx.submit(input.clone())).await.unwrap());
    assert_eq!(end(&submission).await, "re ping");
    let entry = chat.entry(submission.record().await.unwrap().state.entry().unwrap()).await.unwrap();
    assert_eq!((&*entry.kind, entry.data), ("alarm", json!(7)));
}

#[derive(Clone, Serialize, Deserialize)]
enum Listener {
    Listen,
    Heard,
}

impl Task for Listener {
    const KIND: &str = "test.listener";
    type Output = Option<SubmissionState>;

    async fn step(self, task: &mut TaskContext) -> abide::Result<Step<Self>> {
        Ok(match self {
            Self::Listen => Step::sleep(Sleep::signal("settled"), Self::Heard),
            Self::Heard => Step::done(task.signal()?),
        })
    }
}

#[tokio::test(start_paused = true)]
async fn an_input_signals_a_task_in_any_tree_when_it_settles() {
    let (process, chat) = Stage::new().start_with(|builder| builder.task::<Listener>()).await;
    for home in [chat.clone(), process.harness.conversation("other").await.unwrap()] {
        let listener = home.spawn_background(Listener::Listen).await.unwrap();
        let input = chat.submit(Input::text("a").notify(listener, "settled")).await.unwrap();
        let settled = input.settled().await.unwrap().state.clone();
        assert_eq!(process.harness.wait_for(listener).await.unwrap().into_result(), Ok(Some(settled)));
    }
}
