//! A guest's commit. It is data, so it holds no lock while the guest thinks, and can travel as mail.

use abide_core::Request;
use abide_harness::{AgentTx, Error, Input, TaskId, Tx, Write};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Bridge, Held, NewInput, NewWrite, Place,
    task::{self, GuestTask, Order},
};

/// Changes that are stored together, and only if the documents that the guest read are still as it saw them.
#[derive(Deserialize)]
pub struct Commit {
    #[serde(default)]
    seen: Vec<Seen>,
    changes: Vec<Change<NewInput, NewWrite, Order>>,
    /// A call or a task makes the commit of this name once, however often it runs.
    once: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Seen {
    place: Place,
    /// None if there was no such document.
    digest: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change<I, W, T> {
    Put { place: Place, wanted: Option<Held> },
    Submit(I),
    Write(W),
    Start(T),
    Signal { task: TaskId, key: String, value: Option<Value> },
    Cancel { task: TaskId },
}

/// A [`Commit`] that has been checked against its extension. Register it as a request to send it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReadyCommit {
    extension: String,
    seen: Vec<Seen>,
    changes: Vec<Change<Input, Write, GuestTask>>,
    once: Option<String>,
}

/// What became of a commit.
#[derive(Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant describes its field")]
pub enum Committed {
    /// It is stored, and has started these `tasks`.
    Stored { tasks: Vec<TaskId> },
    /// It was stored before under its name, and started these `tasks` then.
    Repeated { tasks: Vec<TaskId> },
    /// A document has changed since the guest read it, so nothing is stored.
    Overtaken,
}

impl Bridge {
    /// Checks a commit.
    pub async fn prepare(&self, commit: Commit) -> Result<ReadyCommit, Error> {
        let mut changes = Vec::new();
        for change in commit.changes {
            changes.push(match change {
                Change::Put { place, wanted } => Change::Put { place, wanted },
                Change::Submit(input) => Change::Submit(input.into_input()?.with_fitted_images().await?),
                Change::Write(write) => Change::Write(write.into()),
                Change::Start(order) => Change::Start(order.task(self).map_err(Error::invalid)?),
                Change::Signal { task, key, value } => Change::Signal { task, key, value },
                Change::Cancel { task } => Change::Cancel { task },
            });
        }
        let once = commit.once.map(|once| format!("script/{}/once/{once}", self.name));
        Ok(ReadyCommit { extension: self.name.clone(), seen: commit.seen, changes, once })
    }
}

impl ReadyCommit {
    /// Whether it needs no conversation.
    pub fn is_store_wide(&self) -> bool {
        self.seen.iter().all(|seen| seen.place.is_store_wide())
            && self.changes.iter().all(|change| matches!(change, Change::Put { place, .. } if place.is_store_wide()))
    }

    fn change(&self, tx: &mut Tx<'_>) -> Result<Vec<TaskId>, Error> {
        let extension = &*self.extension;
        let mut tasks = Vec::new();
        for change in self.changes.iter().cloned() {
            match change {
                Change::Put { place, wanted } => place.put(tx, extension, wanted)?,
                Change::Submit(input) => drop(tx.submit(input)?),
                Change::Write(write) => drop(tx.write(write)?),
                Change::Start(task) => tasks.push(tx.spawn_background(task)?.id),
                Change::Signal { task, key, value } => {
                    let task = task::own(tx, extension, task)?;
                    tx.signal(task, &key, &value)?;
                }
                Change::Cancel { task } => {
                    let task = task::own(tx, extension, task)?;
                    tx.abort_task(task)?;
                }
            }
        }
        if !tasks.is_empty() {
            task::check_room(tx, 0)?;
        }
        Ok(tasks)
    }
}

impl Request for ReadyCommit {
    const KIND: &str = "abide.guest_commit";
    const RUNS_TREE: bool = true;
    type Verdict = Committed;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Committed, Error> {
        if let Some(first) = self.once.as_ref().map(|once| tx.recall::<Value>(once)).transpose()?.flatten() {
            // Format 1 has `true` here.
            return Ok(Committed::Repeated { tasks: serde_json::from_value(first).unwrap_or_default() });
        }
        for Seen { place, digest } in &self.seen {
            if place.get(tx, &self.extension)?.map(|held| held.digest) != *digest {
                return Ok(Committed::Overtaken);
            }
        }
        let tasks = self.change(tx)?;
        self.once.as_ref().map(|once| tx.memo(once, &tasks)).transpose()?;
        Ok(Committed::Stored { tasks })
    }
}
