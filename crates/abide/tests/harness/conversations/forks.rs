//! Creating, configuring and forking conversations.

use abide::{
    AgentTx, Conversation, Document, EntryId, Error, Extension, ForkPolicy, Input, NewConversation, Tool, Write,
    models::{Spending, Thinking},
    testing::Script,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::support::*;

macro_rules! counter {
    ($name:ident, $policy:ident) => {
        #[derive(Clone, Default, Serialize, Deserialize)]
        struct $name {
            value: u32,
        }

        impl Document for $name {
            const KIND: &str = stringify!($name);
            const FORK: ForkPolicy = ForkPolicy::$policy;
        }
    };
}
counter!(Then, AsOf);
counter!(Now, Current);
counter!(Own, Fresh);

async fn fork(chat: &Conversation, at: EntryId) -> Conversation {
    chat.fork(at, NewConversation::new()).await.unwrap()
}

async fn instruct(chat: &Conversation, text: &str) {
    chat.configure(|settings| settings.instructions = Some(text.into())).await.unwrap();
}

async fn instructions(chat: &Conversation) -> String {
    chat.settings().await.unwrap().instructions.clone().unwrap_or_default()
}

#[tokio::test(start_paused = true)]
async fn the_root_keeps_its_id_and_its_first_settings() {
    let stage = Stage::new();
    let root =
        |text: &'static str| NewConversation::named("root").configure(|new| new.instructions = Some(text.into()));
    let (process, _) = stage.start().await;
    let id = process.harness.find_or_create(root("first")).await.unwrap().id();
    process.kill().await;

    let (process, _) = stage.start().await;
    let again = process.harness.find_or_create(root("second")).await.unwrap();
    assert_eq!((again.id(), process.harness.conversation("root").await.unwrap().id()), (id, id));
    assert_eq!(instructions(&again).await, "first");
}

#[tokio::test(start_paused = true)]
async fn a_conversation_is_created_with_its_settings_and_documents_or_not_at_all() {
    let (process, _) = Stage::new().start().await;
    let new = || {
        NewConversation::named("new")
            .configure(|settings| settings.thinking = Some(Thinking::High))
            .init(|tx| tx.edit(Now::doc(), |now| now.value = 1))
    };
    assert!(process.harness.create(new().init(|_| Err(Error::application("no")))).await.is_err());
    assert!(matches!(process.harness.find("new").await, Err(Error::NotFound(_))));

    let before = process.faults.counts().batches;
    let chat = process.harness.create(new()).await.unwrap();
    assert_eq!(process.faults.counts().batches - before, 1);
    instruct(&chat, "Be brief.").await;
    assert_eq!(chat.settings().await.unwrap().thinking, Some(Thinking::High));
    assert_eq!(chat.document(Now::doc()).await.unwrap().unwrap().value, 1);
    assert!(kinds(&chat).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_subagent_copies_its_owners_settings_once() {
    let stage = Stage::replying([Script::call("hire", json!({})), "hired".into()]);
    let hire = Tool::new("hire", "Hires", |_: NoArguments, call: abide::Call| async move {
        Ok(call.subagent("helper", |_| {}).await?.id().to_string())
    });
    let (process, chat) = stage.start_with(|builder| builder.install(Extension::new("staff").tool(hire))).await;
    instruct(&chat, "old").await;
    ask(&chat, "go").await;
    instruct(&chat, "new").await;

    let helper = process.harness.find(&stage.last_request().last_text()).await.unwrap();
    assert_eq!(instructions(&helper).await, "old");
    assert!(helper.record().await.unwrap().fork.is_none() && kinds(&helper).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_fork_may_cut_only_at_an_entry_that_its_parent_can_see() {
    let (_process, chat) = Stage::new().start().await;
    let notes = fill(&chat, 3).await;
    let (child, sibling) = (fork(&chat, notes[1]).await, fork(&chat, notes[1]).await);
    put(&child, Write::note("own")).await;
    let siblings = put(&sibling, Write::note("other")).await;

    assert_eq!(history(&fork(&child, notes[0]).await).await, ["n0"]);
    for hidden in [notes[2], siblings, EntryId { number: 999, ..notes[0] }] {
        assert!(matches!(child.fork(hidden, NewConversation::new()).await, Err(Error::NotFound(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fork_hides_later_entries_even_from_the_same_commit() {
    let (process, chat) = Stage::new().start().await;
    let first = chat.commit(|tx| tx.write(Write::note("a")).and_then(|id| tx.write(Write::reset()).map(|_| id))).await;
    let first = process.harness.submission(first.unwrap()).record().await.unwrap().state.entry().unwrap();
    let child = fork(&chat, first).await;
    assert_eq!(seen(&child).await, ["a"]);
    assert_eq!(child.entry(first).await.unwrap(), chat.entry(first).await.unwrap());
    assert!(seen(&chat).await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn forking_before_a_summary_restores_the_older_context() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    let notes = fill(&chat, 3).await;
    let summary = put(&chat, Write::summary("gist", notes[2])).await;
    ask(&fork(&chat, notes[2]).await, "q").await;
    assert_eq!(stage.last_sent(), ["n0", "n1", "n2", "q"]);
    ask(&fork(&chat, summary).await, "q").await;
    assert_eq!(stage.last_sent(), ["gist", "n2", "q"]);
}

#[tokio::test(start_paused = true)]
async fn a_fork_inside_a_round_starts_idle_and_never_runs_the_open_calls() {
    let stage = Stage::new();
    let (_process, chat) = stage.start().await;
    stage.call(&chat).await;
    chat.submit(Input::text("queued").request_id("id")).await.unwrap();

    let child = fork(&chat, newest(&chat).await).await;
    let status = child.view().await.unwrap().status;
    assert!(status.run.is_none() && status.calls.is_empty() && status.inbox.is_empty());
    assert_eq!(status.usage, Spending::default());
    assert_eq!(child.ask(Input::text("other").request_id("id")).await.unwrap().text, "re other");
    assert_eq!(stage.last_sent(), ["call", "(calls)", "(Missing)", "other"]);
    assert_eq!(history(&child).await, ["call", "(calls)", "other", "re other"]);
}

#[tokio::test(start_paused = true)]
async fn a_fork_between_two_results_keeps_the_first() {
    let (_process, chat) = Stage::new().start().await;
    put(&chat, written_calls(&["a", "b"], abide::message::Stop::ToolUse)).await;
    let cut = put(&chat, written_result("b", "B")).await;
    put(&chat, written_result("a", "A")).await;
    assert_eq!(seen(&fork(&chat, cut).await).await, ["(calls)", "(Missing)", "B"]);
}

#[tokio::test(start_paused = true)]
async fn documents_fork_by_their_policy_and_settings_as_of_the_cut() {
    let (_process, chat) = Stage::new().start().await;
    let set = async |chat: &Conversation, value: u32| {
        instruct(chat, &value.to_string()).await;
        let all = chat.commit(|tx| {
            tx.edit(Then::doc(), |doc| doc.value = value)?;
            tx.edit(Now::doc(), |doc| doc.value = value)?;
            tx.edit(Own::doc(), |doc| doc.value = value)
        });
        all.await.unwrap();
    };
    set(&chat, 1).await;
    let cut = put(&chat, Write::note("a")).await;
    set(&chat, 2).await;
    let child = fork(&chat, cut).await;
    set(&child, 3).await;

    let grandchild = fork(&child, cut).await;
    assert_eq!(instructions(&grandchild).await, "1");
    assert_eq!(grandchild.document(Then::doc()).await.unwrap().unwrap().value, 1);
    assert_eq!(grandchild.document(Now::doc()).await.unwrap().unwrap().value, 3);
    assert!(grandchild.document(Own::doc()).await.unwrap().is_none());
    assert_eq!(chat.document(Now::doc()).await.unwrap().unwrap().value, 2);
}

#[tokio::test(start_paused = true)]
async fn the_cache_key_outlasts_restarts_and_resets_but_is_not_inherited() {
    let stage = Stage::new();
    let (process, chat) = stage.start().await;
    ask(&chat, "a").await;
    let key = stage.last_request().cache_key;
    process.kill().await;

    let (_process, chat) = stage.start().await;
    put(&chat, Write::reset()).await;
    put(&chat, Write::summary("gist", put(&chat, Write::note("kept")).await)).await;
    ask(&chat, "b").await;
    assert_eq!(stage.last_request().cache_key, key);
    ask(&fork(&chat, newest(&chat).await).await, "c").await;
    assert_ne!(stage.last_request().cache_key, key);
}
