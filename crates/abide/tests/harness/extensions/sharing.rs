//! Conversations that others can write to.

use std::{fs, os::unix::fs::symlink, path::Path};

use abide::{
    Conversation, Decision, EntryRange, Error, Input, NewConversation, Sharing,
    testing::{Latch, Script, ScriptedModel},
    tools::{Local, extensions},
};
use serde_json::json;

use super::{
    ready_made::{call, puppet},
    support::*,
};
use crate::world::{Process, World};

async fn with_files(local: Local) -> Process {
    World::new().start(&puppet(), |builder| builder.environments(local).install(extensions::files())).await
}

async fn read(chat: &Conversation, path: impl AsRef<Path>) -> String {
    call(chat, "read", json!({ "path": path.as_ref() })).await.text()
}

#[tokio::test(start_paused = true)]
async fn only_harmless_and_allowed_tools_run_without_approval() {
    let (log, model) = (Log::default(), calling(calls(["echo", "mild", "allowed"])));
    let tools = [echo(&log), returning("mild", "ok".into()).harmless(), returning("allowed", "ok".into())];
    let process =
        World::new().start(&model, |builder| builder.install(kit(tools)).allow_when_shared(["allowed"])).await;
    let chat = process.chat().await;
    chat.share().await.unwrap();

    let submission = chat.submit("go").await.unwrap();
    let view = until(&chat, |view| view.status.calls.len() == 1 && view.status.approvals.len() == 1).await;
    assert_eq!((view.status.approvals[0].tool.as_str(), log.all().len()), ("echo", 0));
    process.harness.decide(view.status.approvals[0].id, Decision::approve("operator")).await.unwrap();
    submission.answer().await.unwrap();
    assert_eq!(errors(&results(&chat).await), [None; 3]);
}

#[tokio::test]
async fn sharing_moves_tools_to_an_empty_directory_of_the_tree_s_own() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("diary"), "dear diary").unwrap();
    let process = with_files(Local::new().shared_directories(root.path().join("shared"))).await;
    let chat = process.chat().await;
    chat.configure(|settings| settings.cwd = Some(root.path().into())).await.unwrap();
    assert_has(read(&chat, "diary").await, "dear diary");
    let before_sharing = chat.entries(EntryRange::ALL).await.unwrap().pop().unwrap().id;

    chat.share().await.unwrap();
    call(&chat, "write", json!({ "path": "notes", "content": "ours" })).await;
    assert_has(read(&chat, "notes").await, "ours");
    assert_has(read(&chat, "diary").await, "does not exist");

    let fork = chat.fork(before_sharing, NewConversation::new()).await.unwrap();
    assert_has(read(&fork, "diary").await, "does not exist");
    assert_has(read(&fork, format!("../{}/notes", chat.id())).await, "reaches only its own files");
}

#[tokio::test]
async fn without_a_place_for_shared_directories_a_shared_conversation_reaches_no_file() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("diary"), "dear diary").unwrap();
    let process = with_files(Local::new()).await;
    let chat = process.chat().await;
    chat.configure(|settings| settings.cwd = Some(root.path().into())).await.unwrap();
    chat.share().await.unwrap();

    for path in ["diary".into(), root.path().join("diary"), "Cargo.toml".into()] {
        assert_has(read(&chat, path).await, "no working directory");
    }
    call(&chat, "write", json!({ "path": root.path().join("diary"), "content": "ours" })).await;
    assert_eq!(fs::read_to_string(root.path().join("diary")).unwrap(), "dear diary");
}

#[tokio::test]
async fn file_tools_leave_the_directory_by_no_path_or_link_and_avoid_private_files_inside_it() {
    let root = tempfile::tempdir().unwrap();
    let (cwd, outside) = (root.path().join("work"), root.path().join("work-secret"));
    fs::create_dir_all(cwd.join("home")).unwrap();
    fs::write(&outside, "secret").unwrap();
    fs::write(cwd.join("home/key"), "secret").unwrap();
    fs::write(cwd.join("open"), "public").unwrap();
    for (link, target) in [("out", "../work-secret"), ("up", ".."), ("in", "home"), ("dangling", "../new")] {
        symlink(target, cwd.join(link)).unwrap();
    }
    let process = with_files(Local::new().private(cwd.join("home"))).await;
    let chat = process.harness.create(NewConversation::new().shared(Sharing { cwd: Some(cwd.clone()) })).await.unwrap();

    assert_has(read(&chat, "up/work/open").await, "public");
    let paths =
        ["../work-secret", "out", "up/work-secret", "up/work-secret/x", "dangling", "home/key", "in/key", "in/new"];
    for path in paths.into_iter().chain(outside.to_str()) {
        assert_has(read(&chat, path).await, "reaches only its own files");
        let written = call(&chat, "write", json!({ "path": path, "content": "spoiled" })).await;
        assert_has(written.text(), "reaches only its own files");
        let refusal = chat.environment().await.unwrap().remove(Path::new(path)).await.unwrap_err();
        assert_has(refusal.to_string(), "reaches only its own files");
    }
    symlink("open", cwd.join("alias")).unwrap();
    chat.environment().await.unwrap().remove(Path::new("alias")).await.unwrap();
    assert_eq!((cwd.join("alias").is_symlink(), cwd.join("open").exists()), (false, true));
    assert_eq!(fs::read_to_string(outside).unwrap(), "secret");
    assert!(!root.path().join("new").exists() && !cwd.join("home/new").exists());
}

#[tokio::test(start_paused = true)]
async fn subagents_and_their_forks_are_shared_too() {
    let (log, model) = (Log::default(), puppet());
    let (process, chat) = start(&World::new(), &model, [kit([echo(&log)]), extensions::subagent()]).await;
    chat.share().await.unwrap();
    chat.submit(format!("subagent {}", json!({ "task": "echo {}" }))).await.unwrap();
    let approval = until(&chat, |view| !view.status.approvals.is_empty()).await.status.approvals.remove(0);
    assert_eq!(approval.tool, "echo");

    let subagent = process.harness.conversation_by_id(approval.conversation);
    let first = subagent.entries(EntryRange::ALL).await.unwrap()[0].id;
    let fork = subagent.fork(first, NewConversation::new()).await.unwrap();
    assert!(fork.sharing().await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_shared_run_ends_after_100_rounds() {
    let (log, model) = (Log::default(), counting("echo"));
    let (_process, chat) = start(&World::new(), &model, [kit([echo(&log).harmless()])]).await;
    chat.share().await.unwrap();
    assert!(matches!(chat.ask("go").await, Err(Error::Unanswered(failure)) if failure.code == "turn_limit"));
    assert_eq!(log.all().len(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_full_inbox_refuses_new_inputs_but_not_a_repeat_or_another_authors() {
    let latch = Latch::new();
    let model = ScriptedModel::new(move |_| Script::text("hm").and_wait(&latch));
    let (_process, chat) = start(&World::new(), &model, []).await;
    let submit = async |id: &str| chat.submit(Input::text("hello").request_id(id).max_inbox(1)).await.map(|s| s.id());
    submit("running").await.unwrap();
    let queued = submit("queued").await;
    assert_eq!(submit("one too many").await, Err(Error::InboxFull(1)));
    assert_eq!(submit("queued").await, Ok(queued.unwrap()));
    chat.submit(Input::text("mine").author("someone else").max_inbox(1)).await.unwrap();
}
