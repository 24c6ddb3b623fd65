//! Calling a script from async code: starting its sandbox, and serving what it asks for.

use std::{
    collections::{BTreeMap, VecDeque},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use abide_harness::Result;
use abide_system::awake;
use anyhow::{Context, ensure};
use async_trait::async_trait;
use futures_util::{StreamExt, stream::FuturesUnordered};
use serde::Deserialize;
use serde_json::Value;
use tokio::{sync::mpsc, time::sleep};

use super::{
    ScriptError, ScriptLimits,
    fetch::{Fetch, Http},
    sandbox::{Event, Sandbox},
    secrets::{Keyring, Lookup},
    slots::{SLOT, Slots},
    source::Source,
};
use crate::guest::{Guest, Host, Job, Manifest, is_final};

/// How long a hook or section may take, or a file to load. A conversation waits for each of them.
const BRIEF_TIMEOUT: Duration = Duration::from_mins(1);

/// The top level runs again for every call, so it gets less than a call does.
const LOAD_COMPUTE: Duration = Duration::from_secs(2);

/// How long past its limit a script may compute before its caller stops waiting for the engine to notice.
const UNWINDING: Duration = Duration::from_millis(250);

/// A thread inside one operation of the engine cannot be stopped. A script with this many of them gets no more.
const MAX_OVERRUNS: usize = 4;

/// What all the scripts of a folder share.
pub(super) struct Shared {
    pub(super) limits: ScriptLimits,
    pub(super) secrets: Lookup,
    pub(super) log: Arc<dyn Fn(&str) + Send + Sync>,
    pub(super) http: Http,
    pub(super) slots: Slots,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            limits: ScriptLimits::default(),
            secrets: Arc::new(|name| Ok(std::env::var(name).ok())),
            log: Arc::new(|_| {}),
            http: Http::default(),
            slots: Slots::default(),
        }
    }
}

/// One version of a script that loads.
pub(super) struct Script {
    pub(super) source: Arc<Source>,
    pub(super) secrets: Vec<String>,
    shared: Arc<Shared>,
    /// Each thread that has outlasted its limit holds a clone.
    overruns: Arc<()>,
}

/// What a script exports, as `js/describe.js` tells it.
#[derive(Deserialize)]
struct Exports {
    #[serde(flatten)]
    manifest: Manifest,
    secrets: Vec<String>,
}

#[async_trait]
impl Guest for Script {
    fn label(&self) -> &str {
        &self.source.file
    }

    async fn call(&self, job: &Job<'_>, host: &Host<'_>) -> Result<Value> {
        let timeout = host.timeout().unwrap_or(BRIEF_TIMEOUT);
        let result = self.converse(Some((serde_json::to_string(job)?, host)), timeout).await?;
        let unusable = |error| format!("what {} returned cannot be used: {error}", job.path.join("."));
        Ok(serde_json::from_str(&result).map_err(|error| self.source.error(None, unusable(error)))?)
    }
}

impl Script {
    /// Runs the file's top level, and reads what it exports.
    pub(super) async fn load(source: Source, shared: Arc<Shared>) -> Result<(Self, Manifest), ScriptError> {
        let script = Self { source: Arc::new(source), secrets: Vec::new(), shared, overruns: Arc::default() };
        let exports = script.converse(None, BRIEF_TIMEOUT).await.and_then(|json| Ok(serde_json::from_str(&json)?));
        match exports {
            Ok(Exports { manifest, secrets }) => Ok((Self { secrets, ..script }, manifest)),
            Err(error) => Err(error.downcast().unwrap_or_else(|error| script.source.error(None, format!("{error:#}")))),
        }
    }

    async fn serve(&self, host: &Host<'_>, request: String) -> Result<String> {
        if request.starts_with(r#"{"fetch":"#) {
            host.check_may_act()?;
            // Going through a value keeps positions in JSON that the script never saw out of the message.
            let fetch = serde_json::from_str::<Value>(&request)?["fetch"].take();
            return Ok(serde_json::from_value::<Fetch>(fetch)?.send(&self.shared.http).await?.to_string());
        }
        if request.starts_with(r#"{"invoke":"#) {
            self.shared.slots.make_way(host.tree())?;
        }
        host.serve_text(&request).await
    }

    async fn converse(&self, job: Option<(String, &Host<'_>)>, timeout: Duration) -> Result<String> {
        let Shared { limits, secrets, log, .. } = &*self.shared;
        let (job, host) = job.unzip();
        let slot = self.shared.slots.take(host.is_some_and(|host| host.timeout().is_some())).await?;
        ensure!(
            Arc::strong_count(&self.overruns) <= MAX_OVERRUNS,
            self.source.error(None, "it was not run, as earlier calls that passed their limit are still computing")
        );

        let (events, mut from_script) = mpsc::channel(16);
        let (to_script, replies) = std::sync::mpsc::channel();
        let compute = if job.is_some() { limits.compute } else { limits.compute.min(LOAD_COMPUTE) };
        let keyring = Keyring::new(self.secrets.clone(), secrets.clone());
        let source = self.source.clone();
        let limits = ScriptLimits { compute, ..*limits };
        let running = Sandbox { source, job, limits, keyring, events, replies }
            .spawn(slot.clone())
            .context("cannot start a thread")?;

        let mut serving = FuturesUnordered::new();
        let mut replies = Replies::new(host.is_some_and(Host::is_replayed));
        let mut deadline = pin!(awake::sleep(timeout));
        let mut checkup = pin!(sleep(compute));
        loop {
            tokio::select! {
                event = from_script.recv() => match (event.context("the script's thread has ended")?, host) {
                    (Event::Ended(result), _) => return Ok(result?),
                    (Event::Log(text), _) => log(&format!("{}: {text}", self.source.file)),
                    (Event::Write(text), Some(host)) => host.write(&text),
                    (Event::Request(id, request), Some(host)) => {
                        replies.expect(id);
                        serving.push(SLOT.scope(slot.clone(), async move { (id, self.serve(host, request).await) }));
                    }
                    (_, None) => {}
                },
                Some((id, reply)) = serving.next() => {
                    let reply = match reply {
                        Err(error) if is_final(&error) => return Err(error),
                        reply => reply.map_err(|error| format!("{error:#}")),
                    };
                    for due in replies.due_with(id, reply) {
                        let _ = to_script.send(due);
                    }
                }
                () = &mut checkup => match compute.saturating_add(UNWINDING).checked_sub(running.computed()) {
                    Some(left) => checkup.set(sleep(left.max(UNWINDING))),
                    None => {
                        // It gives up its slot, or one script could hold up all the others.
                        *running.slot.lock() = self.overruns.clone();
                        let message = format!("it was stopped after {compute:?} of computing; look for a huge input");
                        return Err(self.source.error(None, message).into());
                    }
                },
                () = &mut deadline => match host.is_some_and(Host::has_delegated) {
                    // The tool inside a wrapper has a limit of its own, and so has a nested call.
                    true => deadline.set(awake::sleep(timeout)),
                    false => {
                        let message = format!("it was stopped after {timeout:?}, and may have had effects");
                        return Err(self.source.error(None, message).into());
                    }
                },
            }
        }
    }
}

/// A function that runs again knows its requests by their order. That is the same each time only if it gets its replies
/// in the order in which it asked, and not as they come.
struct Replies<T> {
    expected: Option<VecDeque<u32>>,
    early: BTreeMap<u32, T>,
}

impl<T> Replies<T> {
    fn new(keeps_order: bool) -> Self {
        Self { expected: keeps_order.then(VecDeque::new), early: BTreeMap::new() }
    }

    fn expect(&mut self, id: u32) {
        self.expected.iter_mut().for_each(|expected| expected.push_back(id));
    }

    fn due_with(&mut self, id: u32, reply: T) -> Vec<(u32, T)> {
        let Some(expected) = &mut self.expected else { return vec![(id, reply)] };
        self.early.insert(id, reply);
        let next = || self.early.remove_entry(expected.front()?).inspect(|_| _ = expected.pop_front());
        std::iter::from_fn(next).collect()
    }
}
