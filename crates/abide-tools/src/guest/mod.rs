//! The bridge to extensions in other languages: scripts, and the packages for Python and TypeScript.
//!
//! Only data crosses it. A guest describes its extension in a [`Manifest`], gets a [`Job`] for each function that is to
//! run, and meanwhile sends requests to that job's [`Host`]. Every rule is on this side. No guest code runs inside a
//! commit: a guest's [`Commit`] says what it has read and what to write.
//!
//! What guests store is the same for all of them, so one can finish the tasks that another began.

mod commit;
mod documents;
mod durable_hooks;
mod files;
mod hooks;
mod host;
mod inputs;
mod manifest;
mod output;
mod parking;
mod task;

use std::{sync::Arc, time::Duration};

use abide_harness::{Error, Interrupted, Result};
use anyhow::anyhow;
use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use self::host::Parked;
pub use self::{
    commit::{Commit, Committed, ReadyCommit},
    documents::{Described, Held, Place},
    host::Host,
    inputs::{NewInput, NewWrite},
    manifest::Manifest,
};

/// The most that a guest can read from a file or get from a command at once.
pub(crate) const MAX_BODY_BYTES: usize = 32 << 20;

/// How long a script's tool, wrapper or step may take, waits included.
const WORK_TIMEOUT: Duration = Duration::from_mins(10);

/// Runs the functions of an extension that is written in another language.
#[async_trait]
pub trait Guest: Send + Sync + 'static {
    /// What errors call its code, such as the name of a file.
    fn label(&self) -> &str;

    /// Whether a function may go on after it was told to stop, as a thread does.
    fn may_linger(&self) -> bool {
        false
    }

    /// Calls a function, has `host` serve its requests, and gives what it returned. Dropping the future stops it.
    async fn call(&self, job: &Job<'_>, host: &Host<'_>) -> Result<Value>;
}

/// A function of a guest, with what to give it.
#[derive(Serialize)]
pub struct Job<'a> {
    /// How it is called.
    pub role: Role,
    /// The keys that lead to it from the extension, such as `tools`, a tool's name and `execute`.
    pub path: &'a [&'a str],
    /// Its arguments.
    pub values: Value,
    /// The plain fields of its context.
    pub facts: Value,
}

/// How a function is called, and what is made of its result.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each is named after the part of an extension that has it")]
pub enum Role {
    Tool,
    Check,
    Wrapper,
    Section,
    Hook,
    DurableHook,
    BeforeTool,
    AfterTool,
    Step,
    Abort,
}

/// One version of a guest's extension. Whatever runs holds the version that it began with.
pub struct Bridge {
    name: String,
    manifest: Manifest,
    guest: Arc<dyn Guest>,
}

impl Bridge {
    /// The extension `name`, whose parts `manifest` lists and `guest` runs.
    pub fn new(name: impl Into<String>, manifest: Manifest, guest: Arc<dyn Guest>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), manifest, guest })
    }

    async fn call<T: DeserializeOwned>(&self, role: Role, path: &[&str], values: Value, host: &Host<'_>) -> Result<T> {
        let job = Job { role, path, values, facts: host.facts().await? };
        serde_json::from_value(self.guest.call(&job, host).await?).map_err(|error| {
            let fault = format!("{}: what {} returned cannot be used: {error}", self.guest.label(), path.join("."));
            // A tool has had its effect by now. If it seemed to have failed, the model might call it again.
            if matches!(role, Role::Tool) { Interrupted::new(fault).into() } else { anyhow!(fault) }
        })
    }
}

/// Whether the error of a request is for the harness to act on. The job must then end with it, so that the guest does
/// not get to catch it.
pub fn is_final(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::Cancelled | Error::Closed))
        || error.is::<Parked>()
        || Interrupted::find(error).is_some()
}

/// A time limit that a guest gave in seconds.
pub(crate) fn seconds(given: Option<f64>, default: Duration) -> Duration {
    const LONGEST: Duration = Duration::from_hours(24 * 365);
    given.map_or(default, |seconds| Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(LONGEST).min(LONGEST))
}
