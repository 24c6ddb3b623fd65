//! Allowing a call for the rest of a conversation.

use abide::{Conversation, Decision, HarnessBuilder, NewConversation};

use super::office::{Fate::*, *};

fn guarded(builder: HarnessBuilder) -> HarnessBuilder {
    builder.require_approval(["act", "shell"])
}

async fn grant(chat: &Conversation, input: &str) {
    let running = chat.submit(input).await.unwrap();
    let approval = waiting(chat).await.unwrap();
    chat.harness().decide(approval.id, Decision::approve("operator").for_conversation()).await.unwrap();
    assert_eq!(end(&running).await, "it ran");
}

#[tokio::test(start_paused = true)]
async fn a_grant_covers_its_tool_or_its_one_command_through_a_restart_until_it_is_forgotten() {
    let office = Office::new();
    let (process, chat) = office.start_with(guarded).await;
    grant(&chat, "use act").await;
    grant(&chat, "run git status").await;
    process.kill().await;

    let (_process, chat) = office.start_with(guarded).await;
    for (input, fate) in [
        ("use act", Ran),
        ("delegate use act", Ran),
        ("run git  'status'", Ran),
        ("run git status -s", Waited),
        ("run git status; rm x", Waited),
    ] {
        assert_eq!(office.fate(&chat, input).await, fate, "{input}");
    }
    chat.forget_grants().await.unwrap();
    assert_eq!(office.fate(&chat, "use act").await, Waited);
}

#[tokio::test(start_paused = true)]
async fn a_grant_reaches_no_fork_no_other_place_and_no_one_who_has_begun_to_ask_since() {
    let office = Office::new();
    let (_process, chat) = office.start_with(guarded).await;
    grant(&chat, "use act").await;
    for new in [NewConversation::new(), NewConversation::new().dependant()] {
        assert_eq!(office.fate(&fork(&chat, new).await, "use act").await, Waited);
    }

    chat.configure(|settings| settings.cwd = Some("/elsewhere".into())).await.unwrap();
    assert_eq!(office.fate(&chat, "use act").await, Waited);
    chat.configure(|settings| (settings.cwd, settings.needs_approval) = (None, names(&["act"]))).await.unwrap();
    assert_eq!(office.fate(&chat, "use act").await, Waited);
    chat.configure(|settings| settings.needs_approval = None).await.unwrap();
    assert_eq!(office.fate(&chat, "use act").await, Ran);
    chat.share().await.unwrap();
    assert_eq!(office.fate(&chat, "use act").await, Waited);
}

#[tokio::test(start_paused = true)]
async fn a_command_that_is_not_plain_can_be_allowed_only_once() {
    let office = Office::new();
    let (process, chat) = office.start_with(guarded).await;
    chat.submit("run cat $FILE").await.unwrap();
    let approval = waiting(&chat).await.unwrap();
    let refusal = process.harness.decide(approval.id, Decision::approve("operator").for_conversation()).await;
    assert!(approval.grant.is_none() && refusal.unwrap_err().to_string().contains("can only be approved once"));
    assert_eq!((waiting(&chat).await.unwrap().id, office.runs_of("shell")), (approval.id, 0));
}

#[tokio::test(start_paused = true)]
async fn a_denial_grants_nothing() {
    let office = Office::new();
    let (process, chat) = office.start_with(guarded).await;
    let running = chat.submit("use act").await.unwrap();
    let approval = waiting(&chat).await.unwrap();
    process.harness.decide(approval.id, Decision::deny("operator").for_conversation()).await.unwrap();
    end(&running).await;
    assert_eq!(office.fate(&chat, "use act").await, Waited);
}
