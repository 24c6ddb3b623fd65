//! Calls wait for the earlier ones with which they could conflict, and for no others.

use abide::{
    Call, Decision, Extension, Tool,
    hooks::BeforeTool,
    testing::{Latch, Script, ScriptedModel},
    tools::{InMemory, Touches},
};
use serde_json::{Value, json};

use super::support::*;
use crate::world::{Process, World};

/// A tool that logs its `id`, waits at the latch if it is to `hold`, and touches what its arguments say.
fn toucher(name: &str, log: &Log, latch: &Latch) -> Tool {
    let (log, latch) = (log.clone(), latch.clone());
    let run = |arguments: Value, _: Call| async move {
        log.push(arguments["id"].as_str().unwrap());
        if arguments["hold"] == true {
            latch.pass().await;
        }
        Ok(())
    };
    Tool::new(name, "", run).replay_safe().touches(|arguments: Value| {
        let (how, what) = arguments["touch"].as_str().unwrap().split_once(' ').unwrap_or_default();
        match how {
            "read" => Touches::nothing().reads(what),
            "write" => Touches::nothing().writes(what),
            "shell" => Touches::nothing().environment(),
            "delegate" => Touches::nothing().delegates(),
            "call" => Touches::nothing().resource(what),
            "query" => Touches::nothing().reads_resource(what),
            "panic" => panic!("it cannot say"),
            _ => Touches::nothing(),
        }
    })
}

async fn start_with_files(world: &World, model: &ScriptedModel, extension: Extension) -> Process {
    let files = InMemory::new().with_file("a", "").with_file("b", "").with_file("dir/c", "");
    world.start(model, |builder| builder.environments(files).install(extension)).await
}

/// Whether the second call starts while the first is held.
async fn runs_beside(first: &str, second: &str, adjust: fn(Extension) -> Extension) -> bool {
    let (log, latch) = (Log::default(), Latch::new());
    let reply = Script::call("touch", json!({ "id": "first", "touch": first, "hold": true }))
        .and_call("touch", json!({ "id": "second", "touch": second }));
    let process = start_with_files(&World::new(), &calling(reply), adjust(kit([toucher("touch", &log, &latch)]))).await;
    let submission = process.chat().await.submit("go").await.unwrap();
    latch.reached(1).await;
    let_output_be_stored().await;
    let ran_beside = log.all().len() == 2;
    latch.open();
    submission.answer().await.unwrap();
    assert_eq!(log.all().len(), 2);
    ran_beside
}

#[tokio::test(start_paused = true)]
async fn only_calls_that_could_conflict_wait() {
    for (first, second, beside) in [
        ("write a", "write b", true),
        ("write a", "read b", true),
        ("read a", "read a", true),
        ("write new", "write dir/new", true),
        ("shell ", "nothing", true),
        ("shell ", "call crm", true),
        ("call crm", "call mail", true),
        ("query crm", "query crm", true),
        ("delegate ", "delegate ", true),
        ("write a", "write ./a", false),
        ("write a", "write A", false),
        ("write a", "read dir/../a", false),
        ("read dir", "write dir/new", false),
        ("write a", "read missing", false),
        ("shell ", "shell ", false),
        ("read a", "shell ", false),
        ("write a", "delegate ", false),
        ("delegate ", "read a", false),
        ("query crm", "call crm", false),
        ("panic ", "read a", false),
    ] {
        assert_eq!(runs_beside(first, second, |kit| kit).await, beside, "{first}, and then {second}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_path_that_a_hook_or_a_wrapper_may_change_counts_as_any() {
    let hooked = |kit: Extension| kit.before_tool(|_, _| async { Ok(BeforeTool::Allow) });
    let wrapped = |kit: Extension| {
        kit.wrap_tools(|tool| Ok(tool.around(|tool, arguments, call| async move { tool.run(arguments, call).await })))
    };
    for adjust in [hooked, wrapped] {
        assert!(!runs_beside("write a", "write b", adjust).await);
        assert!(runs_beside("read a", "read b", adjust).await);
    }
}

#[tokio::test(start_paused = true)]
async fn the_order_holds_across_an_approval_and_a_crash() {
    let (world, log, latch) = (World::new(), Log::default(), Latch::new());
    let model = calling(
        Script::call("guarded", json!({ "id": "guarded", "touch": "write a", "hold": true }))
            .and_call("touch", json!({ "id": "behind", "touch": "write a" }))
            .and_call("touch", json!({ "id": "last", "touch": "read a" }))
            .and_call("touch", json!({ "id": "apart", "touch": "write b" })),
    );
    let tools = kit([toucher("guarded", &log, &latch), toucher("touch", &log, &latch)]);
    let process = start_with_files(&world, &model, tools.clone()).await;
    let chat = process.chat().await;
    chat.configure(|settings| settings.needs_approval = Some(vec!["guarded".into()])).await.unwrap();
    let submission = chat.submit("go").await.unwrap().id();
    process.harness.quiet().await.unwrap();
    assert_eq!(log.all(), ["apart"]);

    process.harness.decide(chat.approvals().await.unwrap()[0].id, Decision::approve("ada")).await.unwrap();
    latch.reached(1).await;
    drop(chat);
    process.kill().await;
    let process = start_with_files(&world, &model, tools).await;
    process.harness.resume();
    latch.reached(2).await;
    let_output_be_stored().await;
    assert_eq!(log.all(), ["apart", "guarded", "guarded"]);
    latch.open();
    process.harness.submission(submission).answer().await.unwrap();
    assert_eq!(log.all()[3..], ["behind", "last"]);
}
