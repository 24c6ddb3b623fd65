//! Calls that park, and the routine that cancels them.

use std::time::Duration;

use abide::{
    Call, Conversation, Input, Result, Sleep, Step, Task, TaskContext, TaskId, TaskRef, Tool, ToolOutput, Wait,
    message::CallError::*, record::Wake, testing::Latch, view::CallState,
};
use serde::{Deserialize, Serialize};

use super::support::*;
use crate::world::World;

#[derive(Clone, Serialize, Deserialize)]
struct Double(u32);

impl Task for Double {
    const KIND: &str = "test.double";
    type Output = u32;

    async fn step(self, _: &mut TaskContext) -> Result<Step<Self>> {
        Ok(Step::done(self.0 * 2))
    }
}

/// Parks on the signal `ready` for up to an hour. Once woken, it waits at the latch and says what woke it.
fn job(log: &Log, latch: &Latch) -> Tool {
    let latch = latch.clone();
    let tool = Tool::new("job", "", |_: Nothing, call: Call| async move {
        let Some(job) = call.checkpoint::<String>()? else {
            return Ok(ToolOutput::park(Sleep::signal("ready").or_until(call.now() + HOUR), &"job-7"));
        };
        latch.pass().await;
        let late = call.wake() == Some(&Wake::Deadline);
        Ok(format!("{job} {:?} {late}", call.signal::<u32>()?).into())
    });
    cancellable(tool, log)
}

const HOUR: Duration = Duration::from_secs(3600);

fn cancellable(tool: Tool, log: &Log) -> Tool {
    let log = log.clone();
    tool.on_cancel(|_: Nothing, call: Call| async move {
        let refused = call.spawn("child", Double(1)).await.is_err();
        log.push(format!("cancel {:?} {refused}", call.checkpoint::<String>()?));
        Ok(())
    })
}

const CANCELLED: [&str; 1] = ["cancel Some(\"job-7\") true"];

fn go() -> Input {
    Input::text("go").request_id("go")
}

async fn park(chat: &Conversation) -> TaskId {
    chat.submit(go()).await.unwrap();
    let view = until(chat, |view| view.status.calls.iter().any(|call| call.state == CallState::Parked)).await;
    view.status.calls[0].task
}

#[tokio::test(start_paused = true)]
async fn an_unsafe_parked_call_survives_a_kill_and_wakes_with_its_checkpoint_and_reason() {
    for (signalled, expected) in [(true, "job-7 Some(42) false"), (false, "job-7 None true")] {
        let (world, log, latch, model) = (World::new(), Log::default(), Latch::new(), calling(calls(["job"])));
        latch.open();
        let (process, chat) = start(&world, &model, [kit([job(&log, &latch)])]).await;
        let task = park(&chat).await;
        process.kill().await;

        let (process, chat) = start(&world, &model, [kit([job(&log, &latch)])]).await;
        if signalled {
            process.harness.signal(task, "ready", 42).await.unwrap();
        } else {
            world.clock.advance(HOUR);
        }
        soon(chat.ask(go())).await.unwrap();
        assert_eq!(texts(&results(&chat).await), [expected]);
        assert!(log.all().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_can_park_on_its_children_and_a_key_starts_each_once() {
    let tool = Tool::new("tool", "", |_: Nothing, call: Call| async move {
        let child: TaskRef<Double> = call.spawn("first", Double(21)).await?;
        Ok(match call.checkpoint::<TaskRef<Double>>()? {
            None => ToolOutput::park(Wait::all_settled([child]), &child),
            Some(first) => format!("{} {:?}", first.id == child.id, call.harness().wait_for(child).await?).into(),
        })
    });
    assert_eq!(texts(&round(calls(["tool"]), [kit([tool]).task::<Double>()]).await), ["true Completed(42)"]);
}

#[tokio::test(start_paused = true)]
async fn an_illegal_park_is_an_error_result() {
    let on_itself = Tool::new("on_itself", "", |_: Nothing, call: Call| async move {
        Ok(ToolOutput::park(Wait::all_settled([call.task()]), &()))
    });
    let unstorable = std::collections::BTreeMap::from([((1, 2), 3)]);
    let tools = [
        on_itself,
        returning("no_key", ToolOutput::park(Sleep::signal(""), &())),
        returning("unstorable", ToolOutput::park(Sleep::signal("key"), &unstorable)),
    ];
    let results = round(calls(tools.iter().map(Tool::name)), [kit(tools.clone())]).await;
    assert_eq!(errors(&results), [Some(InvalidPark); 3]);
}

#[tokio::test(start_paused = true)]
async fn aborting_a_parked_call_cancels_it_and_the_routine_can_start_nothing() {
    let log = Log::default();
    let tools = kit([job(&log, &Latch::new())]).task::<Double>();
    let (_process, chat) = start(&World::new(), &calling(calls(["job"])), [tools]).await;
    park(&chat).await;
    chat.abort().await.unwrap();
    assert_eq!(errors(&results(&chat).await), [Some(Aborted)]);
    assert_eq!(log.all(), CANCELLED);
}

#[tokio::test(start_paused = true)]
async fn an_abort_that_beats_the_park_still_cancels() {
    let (log, latch) = (Log::default(), Latch::new());
    let tool = Tool::new("job", "", {
        let latch = latch.clone();
        |_: Nothing, _| async move {
            latch.pass().await;
            Ok(ToolOutput::park(Sleep::signal("ready"), &"job-7"))
        }
    });
    let (process, chat) = start(&World::new(), &calling(calls(["job"])), [kit([cancellable(tool, &log)])]).await;
    chat.submit(go()).await.unwrap();
    latch.reached(1).await;
    process.faults.hold();
    let (aborted, ()) = tokio::join!(chat.abort(), async {
        process.faults.held().await;
        latch.open();
        let_output_be_stored().await;
        process.faults.release();
    });
    aborted.unwrap();
    assert_eq!(log.all(), CANCELLED);
}

#[tokio::test(start_paused = true)]
async fn a_kill_cancels_a_woken_call_but_not_one_that_never_parked() {
    let (world, log, latch) = (World::new(), Log::default(), Latch::new());
    let model = calling(calls(["job", "slow"]));
    let tools = kit([job(&log, &latch), cancellable(slow(&Log::default(), &latch), &log)]);
    let (process, chat) = start(&world, &model, [tools.clone()]).await;
    process.harness.signal(park(&chat).await, "ready", 1).await.unwrap();
    latch.reached(2).await;
    process.kill().await;

    let (_process, chat) = start(&world, &model, [tools]).await;
    soon(chat.ask(go())).await.unwrap();
    assert_eq!(errors(&results(&chat).await), [Some(Interrupted); 2]);
    assert_eq!(log.all(), CANCELLED);
}
