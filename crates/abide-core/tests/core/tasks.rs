//! Steps, faults, ownership and memos.

use std::sync::{Arc, OnceLock};

use abide_core::{storage::Page, *};

use crate::{script::*, world::*};

#[tokio::test(start_paused = true)]
async fn a_finished_task_stays_readable_with_its_trail_and_no_checkpoint() {
    let (world, process, chat) = World::with_conversation().await;
    let task = process.add(chat, script("work", [Op::Block, Op::Fail])).await;
    assert_eq!(world.stored(task).await.state, TaskState::Pending);
    process.reaches(task, "running").await;
    world.log.until("work").await;
    world.clock.advance(SECOND);
    world.unblock("work");
    let outcome = process.outcome(task).await;
    assert_eq!(outcome, Outcome::Failed(Failure::new("test", "it was told to fail")));

    assert_eq!(world.open().await.outcome(task).await, outcome);
    let record = world.stored(task).await;
    assert_eq!(record.checkpoint, None);
    assert_eq!(record.trail.iter().map(|phase| phase.ms).collect::<Vec<_>>(), [Some(1000), Some(0)]);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_errs_panics_or_stands_still_faults_its_task_and_stores_nothing_that_it_staged() {
    task!(Broken(u8) -> (), |how, task| {
        task.append(note("staged"));
        match how {
            0 => anyhow::bail!("it broke"),
            1 => panic!("it blew up"),
            2 => Ok(Step::next(Self(2))),
            _ => {
                task.stage(|_| Err(Error::Busy));
                Ok(Step::done(()))
            }
        }
    }, fn abandoned(checkpoint: Option<Self>, tx: &mut Tx<'_>, _: &Failure) -> Result<(), Error> {
        tx.append(note(&format!("tidied {}", checkpoint.unwrap().0))).map(drop)
    });

    let (world, process, chat) = World::with_conversation().await;
    let bystander = process.start(chat, blocker("bystander")).await;
    for (how, message) in (0..).zip(["it broke", "it blew up", "changed neither", "busy"]) {
        assert!(fault(process.run(chat, Broken(how)).await).contains(message));
    }
    assert_eq!(process.texts(chat).await, ["tidied 0", "tidied 1", "tidied 2", "tidied 3"]);
    assert_eq!(world.reports.lines().len(), 4);
    world.unblock("bystander");
    process.output(bystander).await;
}

#[tokio::test(start_paused = true)]
async fn handles_kept_past_the_end_of_a_step_cannot_write() {
    type Kept = Arc<OnceLock<(Engine, Progress)>>;
    task!(Leaky(bool) -> (), |kept, task| {
        task.engine().service::<Kept>()?.get_or_init(|| (task.engine().clone(), task.progress()));
        Ok(if kept { Step::done(()) } else { Step::sleep(Sleep::signal("go"), Self(true)) })
    });

    let (world, kept) = (World::default(), Kept::default());
    let process = world.open_with(|builder| builder.task::<Leaky>().service(kept.clone())).await;
    let (chat, other) = (process.conversation().await, process.conversation().await);
    let task = process.start(chat, Leaky(false)).await;
    process.reaches(task, "sleeping").await;
    let (engine, progress) = kept.get().unwrap();
    for target in [chat, other] {
        assert_eq!(engine.commit(target, |tx| tx.append(note("late"))).await, Err(Error::Cancelled));
    }
    progress.append("text", "late", 100);
    assert_eq!(process.read(chat, |reader| Ok(reader.progress(task.id, "text").cloned())).await, Ok(None));
}

#[tokio::test(start_paused = true)]
async fn a_step_can_decide_its_next_state_inside_the_commit() {
    task!(Decider(()) -> u64, |(), task| {
        task.append(note("staged"));
        task.decide(|tx| Ok(Step::done(tx.document(Total::doc())?.map_or(7, |total| total.n)))).await
    });
    let (world, process, chat) = World::with_conversation().await;
    assert_eq!(process.run(chat, Decider(())).await, Outcome::Completed(7));
    process.settle().await;
    assert_eq!((process.texts(chat).await, world.reports.lines()), (vec!["staged".to_owned()], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_task_cannot_gain_children_in_the_commit_that_ends_it() {
    task!(Hasty(bool) -> (), |conversation, task| {
        if conversation {
            task.stage(|tx| tx.create_conversation(None).map(drop));
        } else {
            task.spawn(sleeper("child"));
        }
        Ok(Step::done(()))
    });
    let (world, process, chat) = World::with_conversation().await;
    for conversation in [false, true] {
        assert!(fault(process.run(chat, Hasty(conversation)).await).contains("cannot start children"));
    }
    assert!(process.commit(chat, |tx| tx.spawn_child(sleeper("ownerless"))).await.is_err());
    assert_eq!(world.stored_tasks(chat).await.len(), 2);
    assert_eq!(process.conversations(None, Page::ALL).await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_task_with_live_work_below_is_completing_until_that_ends() {
    for below in [Op::Children(None, vec![blocker("child")]), Op::Subagent(vec![blocker("child")])] {
        let (world, process, chat) = World::with_conversation().await;
        let task = process.start(chat, script("parent", [below, Op::Append("landed".into())])).await;
        let waiter = process.add(chat, script("waiter", [Op::Await(Wait::all_settled([task]))])).await;
        process.reaches(task, "completing").await;
        assert_eq!(process.texts(chat).await, ["landed"]);
        assert!(stalls(process.outcome(task)).await && stalls(process.outcome(waiter)).await);
        world.unblock("child");
        assert_eq!(process.output(waiter).await, [Wake::Tasks(vec![task.id])]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_aborts_the_work_below() {
    let (world, process, chat) = World::with_conversation().await;
    let ops = [Op::Children(None, vec![sleeper("child")]), Op::Subagent(vec![sleeper("inner")]), Op::Fail];
    assert!(matches!(process.run(chat, script("parent", ops)).await, Outcome::Failed(_)));
    assert_eq!(world.log.lines(), ["abort child", "abort inner"]);
}

#[tokio::test(start_paused = true)]
async fn ownership_passes_through_finished_tasks_and_conversations() {
    let (world, process, chat) = World::with_conversation().await;
    let inner = script("inner", [Op::Subagent(vec![])]);
    let subagent = script("subagent", [Op::Subagent(vec![inner])]);
    let ops = [Op::Children(Some(WaitPolicy::AllSettled), vec![subagent]), Op::Nap(Sleep::signal("go"))];
    let top = process.start(chat, script("top", ops)).await;
    process.reaches(top, "sleeping").await;
    process.close().await.unwrap();

    let process = world.open().await;
    let deepest = process.conversations(None, Page::ALL).await.unwrap()[2].id;
    let late = process.start(deepest, sleeper("late")).await;
    process.signal(top, "go", 0).await;
    process.reaches(top, "completing").await;
    process.close().await.unwrap();

    let process = world.open().await;
    process.abort(top).await;
    assert!(process.outcome(top).await.is_completed());
    assert_eq!(process.outcome(late).await, Outcome::Aborted);

    let later = process.start(deepest, sleeper("later")).await;
    assert_eq!(process.read(chat, |reader| Ok(reader.is_idle())).await, Ok(false));
    assert_eq!(process.commit(chat, |tx| tx.abort_conversation(&Abort::default())).await, Ok(vec![later.id]));
    soon(process.wait(chat, |reader| Ok(reader.is_idle().then_some(())))).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_first_memo_wins_survives_a_crash_and_vanishes_with_the_outcome() {
    task!(Forgetful(()) -> [u8; 2], |(), task| {
        let offset = 10 * u8::from(task.interrupted());
        let (first, second) = tokio::try_join!(task.memo("key", offset + 1), task.memo("key", offset + 2))?;
        task.engine().service::<Log>()?.push(format!("{first} {second}"));
        if !task.interrupted() {
            std::future::pending::<()>().await;
        }
        Ok(Step::done([first, second]))
    });

    let (world, process, chat) = World::with_conversation().await;
    process.install::<Forgetful>();
    let task = process.start(chat, Forgetful(())).await;
    world.log.until("1 1").await;
    process.crash().await;
    let process = world.open_with(EngineBuilder::task::<Forgetful>).await;
    assert_eq!(process.output(task).await, [1, 1]);
    assert!(world.stored(task).await.memos.is_empty());
}
