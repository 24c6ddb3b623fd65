//! The store-wide list of what needs a person.

use abide::{
    Decision, Error, Extension, Harness, Result, Step, Task, TaskContext,
    hooks::BeforeTool,
    models::ModelErrorKind,
    operations::Need,
    testing::{Latch, Script, ScriptedModel},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::support::*;
use crate::world::World;

async fn needs(harness: &Harness) -> Vec<Need> {
    harness.attention(100).await.unwrap().into_iter().map(|attention| attention.need).collect()
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_listed_in_any_process_until_it_is_decided_or_aborted() {
    let (world, model) = (World::new(), calling(calls(["echo", "echo"])));
    let gate = Extension::new("gate").before_tool(|_, _| async { Ok(BeforeTool::Ask("it deploys".into())) });
    let (_process, chat) = start(&world, &model, [kit([echo(&Log::default())]), gate]).await;
    chat.submit("go").await.unwrap();
    until(&chat, |view| view.status.approvals.len() == 2).await;

    let (other, _) = start(&world, &model, []).await;
    let listed = other.harness.attention(100).await.unwrap();
    assert!(matches!(&needs(&other.harness).await[..], [Need::Approval { tool, .. }, _] if tool == "echo"));
    other.harness.decide(listed[0].task, Decision::deny("operator")).await.unwrap();
    assert_eq!(other.harness.attention(100).await.unwrap(), listed[1..]);
    chat.abort().await.unwrap();
    assert_eq!(needs(&other.harness).await, []);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_effect_stays_listed_until_it_is_dismissed() {
    let (world, model) = (World::new(), calling(Script::call("slow", json!({ "to": "production" }))));
    let tools = kit([slow(&Log::default(), &Latch::new())]);
    let (process, chat) = start(&world, &model, [tools.clone()]).await;
    chat.submit("go").await.unwrap();
    until(&chat, |view| !view.outputs.is_empty()).await;
    process.kill().await;

    let (process, chat) = start(&world, &model, [tools]).await;
    chat.idle().await.unwrap();
    let unknown = Need::UnknownEffect { tool: "slow".into(), arguments: json!({ "to": "production" }) };
    assert_eq!(needs(&process.harness).await, [unknown]);
    let task = chat.attention().await.unwrap()[0].task;
    process.harness.dismiss(task).await.unwrap();
    assert_eq!(needs(&process.harness).await, []);
    assert!(matches!(process.harness.dismiss(task).await, Err(Error::NotFound(_))));
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_is_listed_until_the_next_one() {
    let model = ScriptedModel::replies([Script::error(ModelErrorKind::Refused, "no credit"), "hello".into()]);
    let (process, chat) = start(&World::new(), &model, []).await;
    let Err(Error::Unanswered(failure)) = chat.ask("go").await else { panic!("the run did not fail") };
    assert_eq!(needs(&process.harness).await, [Need::FailedRun { failure }]);
    chat.ask("again").await.unwrap();
    assert_eq!(needs(&process.harness).await, []);
}

#[derive(Clone, Serialize, Deserialize)]
struct Chore;

impl Task for Chore {
    const KIND: &str = "test.chore";
    type Output = ();

    async fn step(self, _: &mut TaskContext) -> Result<Step<Self>> {
        Ok(Step::done(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_is_listed_as_blocked_while_its_code_is_missing() {
    let (process, chat) = start(&World::new(), &calling(calls([])), []).await;
    process.harness.resume();
    chat.spawn_background(Chore).await.unwrap();
    process.harness.quiet().await.unwrap();
    let blocked = needs(&process.harness).await;
    assert!(matches!(&blocked[..], [Need::BlockedTask { task_kind, .. }] if task_kind == Chore::KIND));

    process.harness.install(Extension::new("chores").task::<Chore>()).unwrap();
    assert_eq!(needs(&process.harness).await, []);
}

#[tokio::test(start_paused = true)]
async fn many_approvals_in_one_tree_do_not_hide_those_of_another() {
    let (world, model) = (World::new(), calling(calls(["echo", "echo"])));
    let gate = Extension::new("gate").before_tool(|_, _| async { Ok(BeforeTool::Ask("it deploys".into())) });
    let (process, chat) = start(&world, &model, [kit([echo(&Log::default())]), gate]).await;
    for chat in [chat, process.harness.conversation("other").await.unwrap()] {
        chat.submit("go").await.unwrap();
        until(&chat, |view| view.status.approvals.len() == 2).await;
    }
    assert_eq!(process.harness.attention(2).await.unwrap().len(), 4);
}
