//! Budgets.

use abide::{
    Budget, Call, Error, Extension, HarnessBuilder, Tool,
    models::Usage,
    testing::{Script, ScriptedModel},
};
use serde_json::json;

use super::support::*;

/// Each request costs ten tokens and a cent. `delegate` asks a subagent, and `loop` never ends.
fn stage() -> Stage {
    Stage::with(ScriptedModel::new(|request| {
        let script = match &*request.last_text() {
            "delegate" => Script::call("delegate", json!({})),
            "loop" | "worked" => call(),
            _ => "ok".into(),
        };
        script.usage(Usage { cost: 0.01, ..usage(10, 0) })
    }))
}

fn staffed(task: &'static str) -> impl FnOnce(HarnessBuilder) -> HarnessBuilder {
    let delegate = Tool::new("delegate", "Delegates", move |_: NoArguments, call: Call| async move {
        Ok(call.subagent("helper", |_| {}).await?.ask(task).await?.text)
    });
    |builder| builder.install(Extension::new("staff").tool(delegate))
}

#[tokio::test(start_paused = true)]
async fn a_budget_stops_a_runaway_subagent_outlasts_a_restart_and_can_be_raised() {
    for (budget, raised) in [(Budget::tokens(50), Budget::tokens(51)), (Budget::dollars(0.045), Budget::dollars(1.0))] {
        let stage = stage();
        let (process, chat) = stage.start_with(staffed("loop")).await;
        chat.configure(|settings| settings.budget = budget).await.unwrap();
        assert!(ask(&chat, "delegate").await.starts_with("budget: the budget is spent"));
        process.kill().await;

        let (_process, chat) = stage.start().await;
        assert!(end(&chat.continue_run().await.unwrap()).await.starts_with("budget"));
        assert_eq!((stage.model.requests().len(), chat.tree_usage().await.unwrap().total().tokens()), (5, 50));
        chat.configure(|settings| settings.budget = raised).await.unwrap();
        assert_eq!(end(&chat.continue_run().await.unwrap()).await, "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_counts_what_was_spent_before_it_was_set_and_while_it_was_lifted() {
    let stage = stage();
    let (process, chat) = stage.start_with(staffed("look")).await;
    ask(&chat, "delegate").await;
    process.kill().await;
    let (_process, chat) = stage.start_with(staffed("look")).await;
    for spent in [30, 60] {
        chat.configure(|settings| settings.budget = Budget::tokens(1)).await.unwrap();
        assert!(ask(&chat, "a").await.contains(&format!("({spent} of 1 tokens)")));
        chat.configure(|settings| settings.budget = Budget::default()).await.unwrap();
        assert_eq!(ask(&chat, "delegate").await, "ok");
    }
}

#[tokio::test(start_paused = true)]
async fn summaries_count_against_a_budget_and_are_stopped_by_it() {
    let stage = stage();
    let (_process, chat) = stage.start().await;
    chat.configure(|settings| settings.budget = Budget::tokens(10)).await.unwrap();
    fill(&chat, 4).await;
    chat.compact(None).await.unwrap();
    fill(&chat, 12).await;
    assert!(matches!(chat.compact(None).await, Err(Error::Unanswered(why)) if why.code == "budget"));
    assert!(ask(&chat, "a").await.starts_with("budget"));
    assert_eq!(stage.model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_turn_under_a_budget_takes_four_flushes_too() {
    let (process, chat) = Stage::replying(["ok".into(), call(), "ok".into()]).start().await;
    chat.configure(|settings| settings.budget = Budget::tokens(1000)).await.unwrap();
    ask(&chat, "a").await;
    let before = process.faults.counts().writes;
    assert_eq!(ask(&chat, "b").await, "ok");
    process.harness.quiet().await.unwrap();
    assert_eq!(process.faults.counts().writes - before, 4);
}
