//! Tasks to test with.

use std::collections::VecDeque;

use abide_core::*;
use serde::{Deserialize, Serialize};

use crate::world::{Log, Total, note};

/// One step of a [`Script`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Op {
    /// Logs the script's name.
    Effect,
    /// Stages an entry.
    Append(String),
    /// Stages an entry, in a step that is free of effects.
    Quick(String),
    /// Logs the script's name, and waits until that is unblocked.
    Block,
    /// Stages an increment of the store-wide total.
    AddToTotal,
    /// Starts children, and waits for them if given a policy.
    Children(Option<WaitPolicy>, Vec<Script>),
    /// Creates a conversation with these tasks in it.
    Subagent(Vec<Script>),
    Await(Wait),
    Nap(Sleep),
    Fail,
}

/// Runs one operation in each step, and gives what woke it along the way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Script {
    name: String,
    ops: VecDeque<Op>,
    wakes: Vec<Wake>,
}

pub(crate) fn script(name: &str, ops: impl IntoIterator<Item = Op>) -> Script {
    Script { name: name.into(), ops: ops.into_iter().collect(), wakes: Vec::new() }
}

pub(crate) fn blocker(name: &str) -> Script {
    script(name, [Op::Block])
}

/// Sleeps until the signal `go`.
pub(crate) fn sleeper(name: &str) -> Script {
    script(name, [Op::Nap(Sleep::signal("go"))])
}

pub(crate) fn parent(name: &str, policy: WaitPolicy, children: impl IntoIterator<Item = Script>) -> Script {
    script(name, [Op::Children(Some(policy), children.into_iter().collect())])
}

/// Logs that a blocked step's code was dropped.
struct Blocked<'a>(&'a Log, Option<String>);

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        self.1.iter().for_each(|name| self.0.push(format!("cancelled {name}")));
    }
}

impl Task for Script {
    const KIND: &str = "test.script";
    type Output = Vec<Wake>;

    fn is_effect_free(&self) -> bool {
        matches!(self.ops.front(), None | Some(Op::Quick(_)))
    }

    async fn step(mut self, task: &mut TaskContext) -> Result<Step<Self>> {
        let log = task.engine().service::<Log>()?;
        self.wakes.extend(task.wake().cloned());
        match self.ops.pop_front() {
            None => return Ok(Step::done(self.wakes)),
            Some(Op::Effect) => log.push(&self.name),
            Some(Op::Append(text) | Op::Quick(text)) => task.append(note(&text)),
            Some(Op::Block) => {
                log.push(&self.name);
                let mut blocked = Blocked(&log, Some(self.name.clone()));
                log.reaches(&format!("unblock {}", self.name), 1).await;
                blocked.1 = None;
            }
            Some(Op::AddToTotal) => task.stage(|tx| tx.edit(Total::doc(), |total| total.n += 1)),
            Some(Op::Children(policy, children)) => {
                let tasks = children.into_iter().map(|child| task.spawn(child).id).collect();
                if let Some(policy) = policy {
                    return Ok(Step::wait(Wait { policy, tasks }, self));
                }
            }
            Some(Op::Subagent(scripts)) => task.stage(move |tx| {
                let inner = tx.create_conversation(None)?;
                tx.within(inner, |tx| scripts.iter().try_for_each(|script| tx.spawn(script.clone()).map(drop)))
            }),
            Some(Op::Await(wait)) => return Ok(Step::wait(wait, self)),
            Some(Op::Nap(sleep)) => return Ok(Step::sleep(sleep, self)),
            Some(Op::Fail) => return Ok(Step::failed(Failure::new("test", "it was told to fail"))),
        }
        Ok(Step::next(self))
    }

    async fn abort(self, task: &mut TaskContext) -> Result<Step<Self>> {
        task.engine().service::<Log>()?.push(format!("abort {}", self.name));
        Ok(Step::aborted())
    }

    fn check_signal(_key: &str, value: &serde_json::Value) -> Result<()> {
        anyhow::ensure!(value != "bad", "that is a bad value");
        Ok(())
    }
}

/// Defines a task whose checkpoint is one value, from its step and any other items of its `impl`.
macro_rules! task {
    ($name:ident($state:ty) -> $output:ty, |$value:pat_param, $task:ident| $step:expr $(, $($items:tt)*)?) => {
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        struct $name($state);

        impl abide_core::Task for $name {
            const KIND: &str = stringify!($name);
            type Output = $output;

            async fn step(self, $task: &mut abide_core::TaskContext) -> abide_core::Result<abide_core::Step<Self>> {
                let $value = self.0;
                $step
            }

            $($($items)*)?
        }
    };
}
pub(crate) use task;
