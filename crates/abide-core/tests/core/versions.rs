//! Tasks whose code is missing, or changes.

use abide_core::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::world::*;

/// Logs its version and waits to be unblocked, then counts down. Only version 2 can migrate.
#[derive(Clone, Serialize, Deserialize)]
struct Versioned<const V: u32>(u32);

impl<const V: u32> Task for Versioned<V> {
    const KIND: &str = "test.versioned";
    const VERSION: u32 = V;
    type Output = u32;

    async fn step(self, task: &mut TaskContext) -> Result<Step<Self>> {
        let log = task.engine().service::<Log>()?;
        log.push(format!("v{V}"));
        log.reaches("unblock all", 1).await;
        Ok(self.0.checked_sub(1).map_or(Step::done(V), |left| Step::next(Self(left))))
    }

    fn migrate(_: u32, checkpoint: Value) -> Result<Self> {
        anyhow::ensure!(V == 2, "it is too old");
        Ok(Self(serde_json::from_value::<u32>(checkpoint)? * 2))
    }
}

async fn why_blocked(process: &Process, task: TaskId) -> String {
    assert!(stalls(process.reaches(task, "running")).await);
    let why = process.read(task.tree.root(), |reader| Ok(reader.task(task)?.and_then(|task| reader.blocked(task))));
    why.await.unwrap().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_task_is_blocked_unchanged_and_not_idle_until_code_that_can_migrate_it_is_installed() {
    let (world, process, chat) = World::with_conversation().await;
    let task = process.add(chat, Versioned::<1>(3)).await;
    let before = world.stored(task).await;
    assert!(why_blocked(&process, task.id).await.contains("no code is installed"));
    process.install::<Versioned<0>>();
    assert!(why_blocked(&process, task.id).await.contains("it has version 1"));
    process.install::<Versioned<3>>();
    assert!(why_blocked(&process, task.id).await.contains("too old"));
    assert_eq!(world.stored(task).await, before);
    assert_eq!(process.read(chat, |reader| Ok(reader.is_idle())).await, Ok(false));

    process.install::<Versioned<2>>();
    world.log.until("v2").await;
    let record = world.stored(task).await;
    assert_eq!((record.version, record.checkpoint), (2, Json::new(&6).ok()));
}

#[tokio::test(start_paused = true)]
async fn aborting_a_blocked_task_orphans_it() {
    let (_world, process, chat) = World::with_conversation().await;
    let task = process.start(chat, Versioned::<1>(0)).await;
    process.abort(task).await;
    assert_eq!(process.outcome(task).await, Outcome::Orphaned);
}

#[tokio::test(start_paused = true)]
async fn a_running_step_finishes_on_its_code_and_the_next_uses_the_new_code_if_that_can_run_it() {
    for (new, steps, reports) in [
        (TaskDefinition::of::<Versioned<2>>(), &["v2", "v2", "v2", "v2", "v2"][..], 0),
        (TaskDefinition::of::<Versioned<3>>(), &["v1", "v1", "v1"][..], 1),
    ] {
        let (world, process, chat) = World::with_conversation().await;
        process.install::<Versioned<1>>();
        let task = process.start(chat, Versioned::<1>(3)).await;
        world.log.until("v1").await;
        process.redefine(&[], &[new]);
        world.unblock("all");
        process.output(task).await;
        assert_eq!(world.log.lines()[2..], *steps);
        assert_eq!(world.reports.lines().len(), reports);
    }
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_its_own_code_cannot_read_is_reported() {
    crate::script::task!(Divide(f64) -> (), |value, _task| Ok(Step::next(Self(value / 0.0))));
    let (world, process, chat) = World::with_conversation().await;
    process.install::<Divide>();
    let task = process.start(chat, Divide(1.0)).await;
    process.settle().await;
    let why = why_blocked(&process, task.id).await;
    assert_eq!(world.reports.lines(), [format!("task Divide: it is blocked: {why}")]);
}
