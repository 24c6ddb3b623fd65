//! Erasing what a chat has said, or is about to be told.

use abide_agent::{Conversation, EntryRange, Scope, Timestamp, kind};
use abide_channels::{Chat, ChatKind, File, Incoming, OutboxTx, Outgoing, SendError, Sender, State};

use crate::stage::*;

async fn say(service: &Service, text: &str) {
    let message = Incoming::new(text, Sender::new("ada"), Timestamp(0), text);
    service.deliver(&Chat::new("ada", ChatKind::Direct), vec![message], None).await;
}

/// A chat whose first answer was sent, and whose second waits for its next attempt.
async fn with_a_waiting_answer(stage: &Stage) -> (Service, Process, Conversation) {
    let mut service = Service::new();
    service.rules.allow = vec!["ada".into()];
    let process = stage.start().await.run(service.clone()).await;
    say(&service, &"sent swordfish ".repeat(30)).await;
    service.will(Act::Fail(SendError::retry("it is down")));
    say(&service, "waiting swordfish").await;
    assert_eq!(process.states().await, [State::Sent, State::Pending]);
    let chat = process.harness.find("fake:ada").await.unwrap();
    (service, process, chat)
}

#[tokio::test(start_paused = true)]
async fn an_erased_answer_is_taken_back_and_stays_in_no_revision_of_the_outbox() {
    let stage = Stage::new();
    let (service, process, chat) = with_a_waiting_answer(&stage).await;
    let entries = chat.entries(EntryRange::ALL).await.unwrap();
    chat.erase_entry(entries.iter().rfind(|entry| entry.kind == kind::ASSISTANT).unwrap().id, "operator")
        .await
        .unwrap();
    stage.pass(60).await;
    assert_eq!((process.states().await, service.texts().len()), (vec![State::Sent, State::Dismissed], 1));

    let engine = process.harness.engine();
    for address in engine.storage().addresses(chat.id()).await.unwrap() {
        assert_eq!(address.scope, Scope::Conversation(chat.id()));
        let revisions = engine.revisions(&address, usize::MAX).await.unwrap();
        assert!(!format!("{revisions:?}").contains("swordfish"), "{address}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_chat_whose_conversation_is_erased_gets_nothing_more_of_it_and_starts_a_new_one() {
    let stage = Stage::new();
    let (service, process, chat) = with_a_waiting_answer(&stage).await;
    chat.erase("operator").await.unwrap();
    stage.pass(60).await;
    say(&service, "hello").await;
    assert_eq!(service.texts()[1..], ["re: hello"]);
    assert_eq!(process.states().await, [State::Sent]);
}

#[tokio::test(start_paused = true)]
async fn a_file_leaves_the_store_when_it_is_sent_or_taken_back_and_takes_no_other_copy_along() {
    let (stage, mut service) = (Stage::new(), Service::new());
    service.rules.allow = vec!["ada".into()];
    let process = stage.start().await.run(service.clone()).await;
    say(&service, "hello").await;
    let chat = process.harness.find("fake:ada").await.unwrap();
    let entry = chat.entries(EntryRange::ALL.last(1)).await.unwrap()[0].id;
    let file = File { name: "plan.txt".into(), media_type: "text/plain".into(), bytes: b"swordfish"[..].into() };
    chat.commit(|tx| tx.put_blob(file.bytes.clone())).await.unwrap();

    service.will(Act::Fail(SendError::Rejected("it is too large".into())));
    let message = Outgoing::file("fake", "ada", file.clone()).copy_of(entry);
    chat.commit(|tx| tx.enqueue(message.clone()).and_then(|()| tx.enqueue(message.clone()))).await.unwrap();
    settle().await;
    assert_eq!(process.states().await, [State::Sent, State::Dead, State::Sent]);
    assert_eq!(service.taken.lock()[1].file.as_deref(), Some(&*file.bytes));
    assert_eq!(stage.blobs().await.len(), 2, "the dead message can still be sent again");

    chat.erase_entry(entry, "operator").await.unwrap();
    assert_eq!(stage.blobs().await, [file.bytes]);
}
