//! The order of hooks, and what happens when they fail.

use abide::{
    EntryRange, Error, Extension, Input, Invocation, Result,
    hooks::{AfterAnswer, BeforeTool, FinishedCall, ToolUse},
    message::{CallError::*, Message},
    models::{ModelErrorKind, ModelRequest},
    testing::{Latch, Script, ScriptedModel},
};
use serde_json::json;

use super::support::*;
use crate::world::{World, transcript};

/// Appends its name to the argument `trail`, to the result, and to the request.
fn signing(name: &'static str) -> Extension {
    Extension::new(name)
        .before_tool(move |call: ToolUse, _| async move {
            let trail = call.arguments["trail"].as_str().unwrap_or_default();
            Ok(BeforeTool::Rewrite(json!({ "trail": format!("{trail}{name}") })))
        })
        .after_tool(move |done: FinishedCall, _| async move { Ok(done.output.diagnostic(name)) })
        .before_request(move |mut request: ModelRequest, _| async move {
            request.cache_key.push_str(name);
            Ok(request)
        })
}

/// The ways in which application code can fail.
async fn fail<T>(how: usize) -> Result<T> {
    match how {
        0 => anyhow::bail!("secret trouble"),
        1 => panic!("secret trouble"),
        _ => Err(Error::Cancelled.into()),
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_pass_their_work_on_in_the_order_selected_and_others_have_no_say() {
    let model = calling(calls(["echo"]));
    let extensions = [signing("X"), signing("Y"), signing("Z"), kit([echo(&Log::default())])];
    let (_process, chat) = start(&World::new(), &model, extensions).await;
    chat.configure(|settings| settings.extensions = Some(["Z", "kit", "X"].map(Into::into).into())).await.unwrap();
    chat.ask("go").await.unwrap();

    assert_eq!(texts(&results(&chat).await), ["{\"trail\":\"ZX\"}\nZ\nX"]);
    let entries = chat.entries(EntryRange::ALL).await.unwrap();
    assert_eq!(entries.iter().find_map(|entry| entry.reply()?.calls().next()).unwrap().arguments, "{}");
    let keys: Vec<_> = model.requests().into_iter().map(|request| request.cache_key).collect();
    assert!(keys[0].ends_with("ZX") && keys[0] == keys[1], "{keys:?}");
}

#[tokio::test(start_paused = true)]
async fn the_first_veto_ends_the_chain_and_prevails_over_a_question() {
    let (log, later) = (Log::default(), Log::default());
    let hook_log = later.clone();
    let extension = kit([echo(&log)])
        .before_tool(|_, _| async { Ok(BeforeTool::Ask("sure?".into())) })
        .before_tool(|_, _| async { Ok(BeforeTool::Block("not today".into())) })
        .before_tool(|_, _| async move {
            hook_log.push("ran");
            Ok(BeforeTool::Allow)
        });
    let results = round(calls(["echo"]), [extension]).await;
    assert_eq!(errors(&results), [Some(Blocked)]);
    assert_has(results[0].text(), "not today");
    assert!(log.all().is_empty() && later.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn rewritten_arguments_are_checked_again() {
    for arguments in [json!("nonsense"), json!({ "text": "\0".repeat(11 << 20) })] {
        let log = Log::default();
        let extension = kit([echo(&log)]).before_tool(|_, _| async { Ok(BeforeTool::Rewrite(arguments)) });
        assert_eq!(errors(&round(calls(["echo"]), [extension]).await), [Some(InvalidArguments)]);
        assert!(log.all().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_guard_blocks_and_a_failed_redactor_withholds() {
    for how in 0..3 {
        let log = Log::default();
        let results = round(calls(["echo"]), [kit([echo(&log)]).before_tool(move |_, _| fail(how))]).await;
        assert_eq!((errors(&results), log.all().len()), (vec![Some(Blocked)], 0));

        let output = abide::ToolOutput::text("secret").diagnostic("secret").details("secret".into());
        let results =
            round(calls(["tool"]), [kit([returning("tool", output)]).after_tool(move |_, _| fail(how))]).await;
        assert_eq!(errors(&results), [Some(ToolError)]);
        assert_has(results[0].text(), "The tool did run");
        assert!(!format!("{results:?}").contains("secret"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_request_hook_sends_nothing_and_fails_the_run() {
    for how in 0..3 {
        let model = ScriptedModel::replies(["hi"]);
        let (_process, chat) = start(&World::new(), &model, [kit([]).before_request(move |_, _| fail(how))]).await;
        assert!(matches!(chat.ask("go").await, Err(Error::Unanswered(why)) if why.code == "hook_error"));
        assert!(model.requests().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_rewrite_is_not_stored() {
    let model = ScriptedModel::new(|request| request.messages.len().to_string());
    let extension = kit([]).before_request(|mut request: ModelRequest, _| async move {
        std::sync::Arc::make_mut(&mut request.messages).push(Message::user("aside"));
        Ok(request)
    });
    let (_process, chat) = start(&World::new(), &model, [extension]).await;
    chat.ask("a").await.unwrap();
    chat.ask("b").await.unwrap();
    assert_eq!(transcript(&chat).await, ["user: a", "assistant: 2", "user: b", "assistant: 4"]);
}

#[tokio::test(start_paused = true)]
async fn other_failed_hooks_are_reported_and_skipped_and_observers_see_errors_too() {
    for how in 0..3 {
        let (world, log) = (World::new(), Log::default());
        let model = ScriptedModel::replies([Script::error(ModelErrorKind::Quota, "spent"), "hi".into()]);
        let seen = log.clone();
        let extension = kit([]).after_response(move |_, _| fail(how)).after_answer(move |_, _| fail(how));
        let extension = extension.after_response(|response: Result<abide::message::Reply, _>, _| async move {
            seen.push(response.is_ok());
            Ok(())
        });
        let (_process, chat) = start(&world, &model, [extension]).await;
        chat.ask("a").await.unwrap_err();
        assert_eq!(chat.ask("b").await.unwrap().text, "hi");
        assert_eq!(log.all(), ["false", "true"]);
        assert_eq!(world.reports().len(), 3, "{:?}", world.reports());
    }
}

#[tokio::test(start_paused = true)]
async fn an_abort_during_a_hook_is_not_taken_for_its_failure() {
    let (world, log, latch) = (World::new(), Log::default(), Latch::new());
    let held = latch.clone();
    let extension = kit([echo(&log)]).before_tool(|_, invocation: Invocation| async move {
        held.pass().await;
        invocation.memo("key", 1).await?;
        Ok(BeforeTool::Allow)
    });
    let (process, chat) = start(&world, &calling(calls(["echo"])), [extension]).await;
    chat.submit("go").await.unwrap();
    latch.reached(1).await;
    process.faults.hold();
    let (aborted, ()) = tokio::join!(chat.abort(), async {
        process.faults.held().await;
        latch.open();
        let_output_be_stored().await;
        process.faults.release();
    });
    aborted.unwrap();
    assert_eq!(errors(&results(&chat).await), [Some(Aborted)]);
    assert_eq!((world.reports(), log.all()), (vec![], vec![]));
}

fn continuing(name: &'static str, latch: &Latch) -> Extension {
    let latch = latch.clone();
    Extension::new(name).after_answer(move |answer: abide::Entry, _| async move {
        latch.pass().await;
        Ok(if answer.text() == "draft" { AfterAnswer::Continue(name.into()) } else { AfterAnswer::Accept })
    })
}

#[tokio::test(start_paused = true)]
async fn the_first_hook_to_continue_wins_unless_an_input_is_queued() {
    for (queued, answer, second) in [(false, "final", "user: first"), (true, "draft", "user: queued")] {
        let (latch, model) = (Latch::new(), ScriptedModel::replies(["draft", "final"]));
        let extensions = [continuing("first", &latch), continuing("second", &latch)];
        let (_process, chat) = start(&World::new(), &model, extensions).await;
        let submission = chat.submit("go").await.unwrap();
        latch.reached(1).await;
        if queued {
            chat.submit("queued").await.unwrap();
        }
        latch.open();
        assert_eq!(submission.answer().await.unwrap().text, answer);
        chat.idle().await.unwrap();
        assert_eq!(transcript(&chat).await, ["user: go", "assistant: draft", second, "assistant: final"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kill_before_the_intent_repeats_the_hooks_whose_memos_survive() {
    let (world, log, latch, model) = (World::new(), Log::default(), Latch::new(), calling(calls(["echo"])));
    let extension = |value: u32| {
        let latch = latch.clone();
        kit([echo(&log)]).before_tool(move |_, invocation: Invocation| async move {
            let (first, second) = (invocation.memo("key", value).await?, invocation.memo("key", 9).await?);
            latch.pass().await;
            Ok(BeforeTool::Rewrite(json!({ "seen": [value, first, second] })))
        })
    };
    let go = Input::text("go").request_id("go");
    let (process, chat) = start(&world, &model, [extension(1)]).await;
    chat.submit(go.clone()).await.unwrap();
    latch.reached(1).await;
    let task = chat.view().await.unwrap().status.calls[0].task;
    drop(chat);
    process.kill().await;
    latch.open();

    let (process, chat) = start(&world, &model, [extension(2)]).await;
    chat.ask(go).await.unwrap();
    assert_eq!(log.all(), [r#"{"seen":[2,1,1]}"#]);
    assert!(process.harness.task(task).await.unwrap().memos.is_empty());
}

#[tokio::test(start_paused = true)]
async fn after_hooks_see_the_errors_that_the_harness_writes() {
    let (world, log, latch) = (World::new(), Log::default(), Latch::new());
    let model = calling(calls(["missing"]).and_call("echo", json!(1)).and_call("echo", json!({})));
    let slow_round = calling(calls(["slow"]).and_call("slow", json!({ "n": 2 })).and_call("echo", json!({})));
    let seen = log.clone();
    let extension = kit([echo(&Log::default()).sequential(), slow(&Log::default(), &latch)])
        .before_tool(|call: ToolUse, _| async move {
            Ok(if call.tool == "echo" { BeforeTool::Block("no".into()) } else { BeforeTool::Allow })
        })
        .after_tool(|done: FinishedCall, _| async move {
            seen.push(format!("{:?}", done.error.unwrap()));
            Ok(done.output)
        });
    start(&world, &model, [extension.clone()]).await.1.ask("go").await.unwrap();

    let (process, chat) = start(&world, &slow_round, [extension.clone()]).await;
    chat.submit("go").await.unwrap();
    soon(latch.reached(1)).await;
    process.kill().await;
    let (process, chat) = start(&world, &slow_round, [extension]).await;
    process.harness.resume();
    soon(latch.reached(2)).await;
    chat.abort().await.unwrap();
    assert_eq!(log.all(), ["ToolUnavailable", "InvalidArguments", "Blocked", "Interrupted", "Aborted", "Aborted"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_continues_without_words_leaves_no_empty_message() {
    let latch = Latch::new();
    latch.open();
    let model = ScriptedModel::replies(["draft", "final"]);
    let (_process, chat) = start(&World::new(), &model, [continuing(" ", &latch)]).await;
    assert_eq!(chat.ask("go").await.unwrap().text, "final");
    assert_eq!(model.requests()[1].last_text(), "Carry on.");
}
