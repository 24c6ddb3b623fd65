//! Rounds of calls: order, failure, aborts, terminating and handing off.

use std::time::Duration;

use abide::{
    Call, Entry, Error, Input, Tool, ToolOutput, Write,
    hooks::AfterAnswer,
    message::{Block, CallError::*, Message, ToolCall},
    testing::{Latch, Script, ScriptedModel},
};
use serde_json::{Value, json};

use super::support::*;
use crate::world::{World, transcript};

#[tokio::test(start_paused = true)]
async fn a_tool_that_was_not_offered_or_has_gone_is_unavailable() {
    let (log, latch) = (Log::default(), Latch::new());
    let model = calling(calls(["echo", "late", "unheard of", ""]).and_wait(&latch));
    let (process, chat) = start(&World::new(), &model, [kit([echo(&log)])]).await;
    let submission = chat.submit("go").await.unwrap();
    latch.reached(1).await;
    process.harness.install(kit([returning("late", "ran".into())])).unwrap();
    latch.open();

    assert_eq!(submission.answer().await.unwrap().text, "done");
    assert_eq!(errors(&results(&chat).await), [Some(ToolUnavailable); 4]);
    assert!(log.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn sixteen_calls_run_at_once() {
    let (log, latch) = (Log::default(), Latch::new());
    let (process, chat) = start(&World::new(), &calling(calls(["slow"; 40])), [kit([slow(&log, &latch)])]).await;
    let submission = chat.submit("go").await.unwrap();
    latch.reached(16).await;
    let_output_be_stored().await;
    assert_eq!(log.all().len(), 16);
    latch.open();
    submission.answer().await.unwrap();
    assert_eq!(errors(&results(&chat).await), [None; 40]);
    process.harness.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn results_are_stored_as_they_finish_and_sent_in_call_order() {
    let (log, latch) = (Log::default(), Latch::new());
    let failing = Tool::new("fail", "", |_: Nothing, _| async { Err::<(), _>(anyhow::anyhow!("broken")) });
    let model = calling(calls(["slow", "fail"]));
    let (_process, chat) = start(&World::new(), &model, [kit([slow(&log, &latch), failing])]).await;
    let submission = chat.submit("go").await.unwrap();
    until(&chat, |view| view.entries.last().unwrap().text() == "broken").await;
    latch.open();
    submission.answer().await.unwrap();

    let sent = model.requests()[1].messages.iter().map(Message::text).collect::<Vec<_>>();
    assert_eq!(sent[sent.len() - 2..], ["working\n", "broken"]);
}

#[tokio::test(start_paused = true)]
async fn one_sequential_tool_or_the_setting_makes_the_whole_round_take_turns() {
    for by_setting in [false, true] {
        let log = Log::default();
        let step = Tool::new("step", "", {
            let log = log.clone();
            |_: Nothing, _| async move {
                log.push("in");
                tokio::time::sleep(Duration::from_millis(10)).await;
                log.push("out");
                Ok(())
            }
        });
        let last = returning("last", "".into());
        let tools = [step, if by_setting { last } else { last.sequential() }];
        let (_process, chat) = start(&World::new(), &calling(calls(["step", "step", "last"])), [kit(tools)]).await;
        chat.configure(|settings| settings.sequential_tools = by_setting).await.unwrap();
        chat.ask("go").await.unwrap();
        assert_eq!(log.all(), ["in", "out", "in", "out"]);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_share_an_id_each_run_with_their_own_arguments() {
    let call = |n| Block::Call(ToolCall { id: "x".into(), name: "echo".into(), arguments: format!(r#"{{"n":{n}}}"#) });
    let results = round(Script::default().and_block(call(1)).and_block(call(2)), [kit([echo(&Log::default())])]).await;
    assert_eq!(texts(&results), [r#"{"n":1}"#, r#"{"n":2}"#]);
}

#[tokio::test(start_paused = true)]
async fn whatever_a_tool_does_its_call_gets_a_result() {
    let failing = |name, error: Error| Tool::new(name, "", |_: Nothing, _| async { Err::<(), _>(error.into()) });
    let deep = (0..200).fold(Value::Null, |inner, _| json!([inner]));
    let tools = [
        Tool::new("panics", "", |_: Nothing, _| async { None::<()>.map(Ok).expect("oops") }),
        failing("cancelled", Error::Cancelled),
        failing("closed", Error::Closed),
        failing("not_loaded", Error::NotLoaded),
        Tool::new("homeless", "", |_: Nothing, call: Call| async move { call.environment().await.map(drop) }),
        returning("deep", ToolOutput::text("x").details(deep)),
        returning("huge", ToolOutput::text("x").details("\0".repeat(11 << 20).into())),
    ];
    let results = round(calls(tools.iter().map(Tool::name)), [kit(tools.clone())]).await;
    assert_eq!(errors(&results), [Some(ToolError); 7]);
    assert_has(results[0].text(), "oops");
    assert_has(results[4].text(), "no environment");
    assert_has(results[6].text(), "The tool did run");
}

#[tokio::test(start_paused = true)]
async fn a_failure_aborts_what_the_call_owns_and_an_error_result_does_not() {
    for fails in [true, false] {
        let (latch, log) = (Latch::new(), Log::default());
        let model = ScriptedModel::new({
            let latch = latch.clone();
            move |request| match request.last_text().as_str() {
                "go" => calls(["own"]),
                "child" => Script::text("child's answer").and_wait(&latch),
                _ => "done".into(),
            }
        });
        let own = Tool::new("own", "", {
            let log = log.clone();
            move |_: Nothing, call: Call| async move {
                log.push(call.subagent("child", |_| {}).await?.submit("child").await?.id());
                anyhow::ensure!(!fails, "broken");
                Ok(ToolOutput::error("no luck"))
            }
        });
        let (process, chat) = start(&World::new(), &model, [kit([own])]).await;
        let submission = chat.submit("go").await.unwrap();
        until(&chat, |view| view.entries.iter().any(|entry| entry.result().is_some())).await;
        latch.open();
        submission.answer().await.unwrap();
        let child = process.harness.submission(log.all()[0].parse().unwrap());
        assert_eq!(child.answer().await.is_err(), fails);
        assert_eq!(errors(&results(&chat).await), [Some(ToolError)]);
    }
}

#[tokio::test(start_paused = true)]
async fn aborting_one_call_keeps_its_output_and_the_run_goes_on() {
    let latch = Latch::new();
    let (process, chat) = start(&World::new(), &calling(calls(["slow"])), [kit([slow(&Log::default(), &latch)])]).await;
    let submission = chat.submit("go").await.unwrap();
    let view = until(&chat, |view| !view.outputs.is_empty()).await;
    process.harness.abort_task(view.status.calls[0].task).await.unwrap();

    assert_eq!(submission.answer().await.unwrap().text, "done");
    let results = results(&chat).await;
    assert_eq!(errors(&results), [Some(Aborted)]);
    assert_has(results[0].text(), "working\nThe call was aborted");
}

#[tokio::test(start_paused = true)]
async fn aborting_the_run_gives_results_to_calls_that_never_started() {
    let (log, latch) = (Log::default(), Latch::new());
    let tools = kit([slow(&log, &latch).sequential()]);
    let (_process, chat) = start(&World::new(), &calling(calls(["slow"; 3])), [tools]).await;
    chat.submit("go").await.unwrap();
    latch.reached(1).await;
    chat.abort().await.unwrap();

    let results = results(&chat).await;
    assert_eq!(errors(&results), [Some(Aborted); 3]);
    assert_has(results[2].text(), "before it started");
    assert_eq!(log.all().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_round_ends_the_run_only_if_every_call_asks() {
    let stop = |name, text| returning(name, ToolOutput::text(text).terminate());
    let tools = kit([stop("stop", "ok"), stop("mute", ""), returning("other", "ok".into())]);
    for (second, answer) in [("stop", "ok"), ("mute", "ok"), ("other", "done"), ("missing", "done")] {
        let model = calling(calls(["stop", second]).and_text("calling"));
        let (_process, chat) = start(&World::new(), &model, [tools.clone()]).await;
        assert_eq!(chat.ask("go").await.unwrap().text, answer);
    }
}

#[tokio::test(start_paused = true)]
async fn hooks_hear_the_answer_of_a_call_that_terminates_and_can_send_the_run_on() {
    for (result, answer) in [("42", "42"), ("", "calling"), ("draft", "done")] {
        let heard = Log::default();
        let log = heard.clone();
        let tools = kit([returning("stop", ToolOutput::text(result).terminate())]);
        let tools = tools.after_answer(|answer: Entry, _| async move {
            log.push(answer.text());
            Ok(if answer.text() == "draft" { AfterAnswer::Continue("again".into()) } else { AfterAnswer::Accept })
        });
        let model = ScriptedModel::replies([calls(["stop"]).and_text("calling"), "done".into()]);
        let (_process, chat) = start(&World::new(), &model, [tools]).await;
        assert_eq!(chat.ask("go").await.unwrap().text, answer);
        assert_eq!(heard.all().last().unwrap(), answer);
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_handoff_lands_ahead_of_the_inbox_and_the_run_carries_on() {
    let latch = Latch::new();
    let handoff = |name: &str| returning(name, ToolOutput::text("ok").handoff(name));
    let model = ScriptedModel::replies([calls(["first", "second", "slow"]), "done".into()]);
    let tools = kit([handoff("first"), handoff("second"), slow(&Log::default(), &latch)]);
    let (_process, chat) = start(&World::new(), &model, [tools]).await;
    let submission = chat.submit("go").await.unwrap();
    latch.reached(1).await;
    chat.submit(Input::text("steer").steer()).await.unwrap();
    chat.write(Write::note("note")).await.unwrap();
    latch.open();

    assert_eq!(submission.answer().await.unwrap().text, "done");
    let sent: Vec<_> = model.requests()[1].messages.iter().skip(1).map(Message::text).collect();
    assert_eq!(sent, ["second", "note", "steer"]);
}

#[tokio::test(start_paused = true)]
async fn a_handoff_that_terminates_ends_the_run_and_never_leaves_an_empty_message() {
    let model = calling(calls(["leave"]));
    let tools = kit([returning("leave", ToolOutput::text("ok").handoff("").terminate())]);
    let (_process, chat) = start(&World::new(), &model, [tools]).await;
    chat.ask("go").await.unwrap();
    assert_eq!(transcript(&chat).await.last().unwrap(), "reset: Carry on.");
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_could_not_be_read_back_fails_only_its_own_run() {
    let opaque = (0..200).fold(Value::Null, |inner, _| json!([inner]));
    let odd = Script::default().and_block(Block::Thinking { text: "hm".into(), opaque });
    let (_process, chat) = start(&World::new(), &ScriptedModel::replies([odd, "hi".into()]), []).await;
    assert!(matches!(chat.ask("go").await, Err(Error::Unanswered(why)) if why.code == "model_error"));
    assert_eq!(chat.ask("again").await.unwrap().text, "hi");
}
