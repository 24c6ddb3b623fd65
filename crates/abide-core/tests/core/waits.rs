//! Tasks that wait for tasks.

use abide_core::*;

use crate::{script::*, world::*};

#[tokio::test(start_paused = true)]
async fn all_settled_waits_for_every_task_however_it_ends() {
    let (world, process, chat) = World::with_conversation().await;
    let children = [script("fails", [Op::Fail]), blocker("slow")];
    let task = process.start(chat, parent("parent", WaitPolicy::AllSettled, children)).await;
    assert!(stalls(process.outcome(task)).await);
    assert_eq!(world.stored(task).await.state.name(), "waiting");
    world.unblock("slow");
    let wakes = process.output(task).await;
    assert_eq!(wakes, [Wake::Tasks(world.stored_tasks(chat).await[1..].iter().map(|task| task.id).collect())]);
    assert_eq!(world.log.lines(), ["slow", "unblock slow"]);
}

#[tokio::test(start_paused = true)]
async fn fail_fast_aborts_the_others_while_the_failed_one_is_still_completing_but_not_the_waiter() {
    let (world, process, chat) = World::with_conversation().await;
    let fails = script("fails", [Op::Children(None, vec![sleeper("below")]), Op::Fail]);
    let batches = process.record();
    let task = process.start(chat, parent("parent", WaitPolicy::FailFast, [fails, sleeper("sibling")])).await;
    process.output(task).await;
    assert_eq!(world.log.lines(), ["abort below", "abort sibling"]);

    let sibling = world.stored_tasks(chat).await[2].id;
    let batches = batches.lock();
    let mut writes = batches.iter().flat_map(|batch| &batch.writes);
    let marking = writes.find(|write| write.tasks.iter().any(|task| task.id == sibling && task.aborting)).unwrap();
    assert!(marking.tasks.iter().any(|task| matches!(task.state, TaskState::Completing(Outcome::Failed(_)))));
}

#[tokio::test(start_paused = true)]
async fn fail_fast_acts_on_a_child_that_failed_before_the_wait_began() {
    task!(Late(bool) -> Vec<Outcome<Vec<Wake>>>, |waited, task| {
        if let (true, Some(Wake::Tasks(ended))) = (waited, task.wake()) {
            let ended: Vec<TaskRef<Script>> = ended.iter().copied().map(TaskRef::new).collect();
            return Ok(Step::done(task.outcomes(&ended).await?));
        }
        let both = task.commit(|tx| Ok([tx.spawn_child(script("a", [Op::Fail]))?, tx.spawn_child(sleeper("b"))?])).await?;
        task.engine().wait(task.conversation(), |reader| reader.outcome(both[0])).await?;
        Ok(Step::wait(Wait::fail_fast(both), Self(true)))
    });
    let (_world, process, chat) = World::with_conversation().await;
    let outcomes = process.run(chat, Late(false)).await.into_result().unwrap();
    assert!(matches!(outcomes[..], [Outcome::Failed(_), Outcome::Aborted]));
}

#[tokio::test(start_paused = true)]
async fn any_resumes_after_one_and_names_it() {
    let (world, process, chat) = World::with_conversation().await;
    let (slow, fast) = (process.start(chat, blocker("slow")).await, process.add(chat, blocker("fast")).await);
    let waiter = process.add(chat, script("waiter", [Op::Await(Wait::any([slow, fast]))])).await;
    process.reaches(waiter, "waiting").await;
    world.unblock("fast");
    assert_eq!(process.output(waiter).await, [Wake::Tasks(vec![fast.id])]);
    assert_eq!(world.stored(slow).await.state, TaskState::Running);
}

#[tokio::test(start_paused = true)]
async fn waiting_on_nothing_or_on_finished_tasks_resumes_at_once() {
    let (world, process, chat) = World::with_conversation().await;
    let done = process.start(chat, script("done", [])).await;
    process.output(done).await;
    for policy in [WaitPolicy::AllSettled, WaitPolicy::Any] {
        for tasks in [vec![], vec![done.id]] {
            let waiter = script("waiter", [Op::Await(Wait { policy, tasks: tasks.clone() })]);
            assert_eq!(world.open().await.run(chat, waiter).await, Outcome::Completed(vec![Wake::Tasks(tasks)]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn waits_on_unknown_tasks_and_fail_fast_on_strangers_are_refused() {
    let (_world, process, chat) = World::with_conversation().await;
    let stranger = process.add(chat, sleeper("stranger")).await.id;
    let foreign = process.add(process.conversation().await, sleeper("foreign")).await.id;
    for (wait, message) in [
        (Wait::all_settled([TaskId { number: 999, ..stranger }]), "there is no task"),
        (Wait::any([foreign]), "there is no task"),
        (Wait::fail_fast([stranger]), "own children"),
    ] {
        assert!(fault(process.run(chat, script("waiter", [Op::Await(wait)])).await).contains(message));
    }
}

#[tokio::test(start_paused = true)]
async fn cycles_are_refused_including_those_through_ownership() {
    task!(Cyclic(u8) -> (), |how, task| {
        let on_me = script("on me", [Op::Await(Wait::all_settled([task.id()]))]);
        let target = match how {
            0 => task.id(),
            1 => {
                let other = task.commit(|tx| tx.spawn(on_me.clone())).await?;
                let waits = |r: &Reader<'_>| Ok(r.task(other)?.filter(|t| t.state.name() == "waiting").map(|t| t.id));
                task.engine().wait(task.conversation(), waits).await?
            }
            2 => task.spawn(script("child", [Op::Subagent(vec![on_me])])).id,
            _ => return Ok(Step::done(())),
        };
        Ok(Step::wait(Wait::all_settled([target]), Self(3)))
    });
    let (world, process, chat) = World::with_conversation().await;
    for how in [0, 1] {
        assert!(fault(process.run(chat, Cyclic(how)).await).contains("would wait for itself"));
    }
    assert!(process.run(chat, Cyclic(2)).await.is_completed());
    assert!(matches!(world.stored_tasks(chat).await.pop().unwrap().state, TaskState::Terminal(Outcome::Faulted(_))));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_child_that_ends_while_its_parent_begins_to_wait_still_wakes_it() {
    task!(Racer(u32) -> (), |left, task| {
        let Some(left) = left.checked_sub(1) else { return Ok(Step::done(())) };
        let child = task.commit(|tx| tx.spawn_child(script("child", []))).await?;
        Ok(Step::wait(Wait::all_settled([child]), Self(left)))
    }, fn is_effect_free(&self) -> bool { true });

    let (world, process, chat) = World::with_conversation().await;
    let outcomes = futures_util::future::join_all((0..4).map(|_| process.run(chat, Racer(250)))).await;
    assert_eq!(outcomes, vec![Outcome::Completed(()); 4]);
    assert_eq!(world.stored_tasks(chat).await.len(), 4 * 251);
}
