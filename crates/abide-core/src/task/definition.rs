//! A task type with its type erased, so that the scheduler can hold many.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use futures_util::{FutureExt, future::BoxFuture};
use serde_json::Value;

use super::{Task, TaskContext, Transition};
use crate::{Error, Failure, Json, Result, TaskRecord, Tx};

/// The code of one kind of task.
#[derive(Clone, Copy)]
pub struct TaskDefinition {
    kind: &'static str,
    pub(crate) version: u32,
    pub(crate) load: fn(&TaskRecord) -> Result<Checkpoint, String>,
    pub(crate) check_signal: fn(&str, &Value) -> Result<()>,
    pub(crate) abandoned: fn(&TaskRecord, &mut Tx<'_>, &Failure) -> Result<(), Error>,
}

impl TaskDefinition {
    /// The definition of `T`.
    pub fn of<T: Task>() -> Self {
        Self {
            kind: T::KIND,
            version: T::VERSION,
            load: |record| guarded(|| Checkpoint::load::<T>(record)),
            check_signal: T::check_signal,
            abandoned: |record, tx, why| T::abandoned(guarded(|| decode(record)).ok(), tx, why),
        }
    }

    /// The task's [`KIND`](Task::KIND).
    pub fn kind(&self) -> &'static str {
        self.kind
    }
}

impl fmt::Debug for TaskDefinition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} version {}", self.kind, self.version)
    }
}

/// The code that a step runs.
#[derive(Clone, Copy)]
pub(crate) struct Code {
    pub(crate) definition: TaskDefinition,
    /// Whether it has been replaced by code that cannot run the task.
    pub(crate) is_outdated: bool,
}

/// A checkpoint that its code can run.
pub(crate) struct Checkpoint {
    pub(crate) phase: &'static str,
    pub(crate) effect_free: bool,
    /// What to store in place of an earlier version's checkpoint.
    pub(crate) migrated: Option<Json>,
    pub(crate) runnable: Box<dyn Runnable>,
}

impl Checkpoint {
    fn load<T: Task>(record: &TaskRecord) -> Result<Self> {
        let task = decode::<T>(record)?;
        Ok(Self {
            phase: task.phase(),
            effect_free: task.is_effect_free(),
            migrated: (record.version != T::VERSION).then(|| Json::new(&task)).transpose()?,
            runnable: Box::new(task),
        })
    }
}

fn decode<T: Task>(record: &TaskRecord) -> Result<T> {
    let checkpoint = record.checkpoint.as_ref().ok_or_else(|| anyhow::anyhow!("it has no checkpoint"))?;
    match record.version {
        version if version == T::VERSION => Ok(checkpoint.parse()?),
        version if version < T::VERSION => T::migrate(version, checkpoint.parse()?),
        version => anyhow::bail!("it has version {version}, and the installed code has {}", T::VERSION),
    }
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(Error::from_panic(panic).into()))
        .map_err(|error| format!("its checkpoint cannot be read: {error:#}"))
}

pub(crate) trait Runnable: Send {
    fn run(self: Box<Self>, context: &mut TaskContext, aborting: bool) -> BoxFuture<'_, Result<Transition>>;
}

impl<T: Task> Runnable for T {
    fn run(self: Box<Self>, context: &mut TaskContext, aborting: bool) -> BoxFuture<'_, Result<Transition>> {
        if aborting {
            async { Ok(Task::abort(*self, context).await?.transition?) }.boxed()
        } else {
            async { Ok(Task::step(*self, context).await?.transition?) }.boxed()
        }
    }
}
