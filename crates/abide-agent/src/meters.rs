//! What a harness has done since it was opened.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use abide_core::{Engine, Failure, Tx};
use abide_vocabulary::{CallError, ModelError, ModelErrorKind, Reply, Usage};
use parking_lot::Mutex;

const RUN_OUTCOMES: [&str; 3] = ["answered", "aborted", "failed"];
const CALL_OUTCOMES: [&str; 6] = ["ok", "error", "invalid", "blocked", "unknown", "aborted"];

#[derive(Default)]
pub(crate) struct Meters {
    runs: [AtomicU64; RUN_OUTCOMES.len()],
    calls: [AtomicU64; CALL_OUTCOMES.len()],
    providers: Mutex<BTreeMap<String, Requests>>,
}

/// What one process's agent has done since it was opened. No name in it comes from a user or a model.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// Runs that ended, by outcome.
    pub runs: Vec<(&'static str, u64)>,
    /// Tool calls that got their result, by outcome.
    pub calls: Vec<(&'static str, u64)>,
    /// Model requests, by provider.
    pub providers: BTreeMap<String, Requests>,
}

/// The requests that were made to one provider.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Requests {
    /// How many ended in each way.
    pub outcomes: BTreeMap<&'static str, u64>,
    /// How long they took together.
    pub time: Duration,
    /// What they used.
    pub usage: Usage,
}

impl Tally {
    /// That of the agent which runs on this engine.
    #[doc(hidden)]
    pub fn of(engine: &Engine) -> Self {
        let Ok(meters) = engine.service::<Meters>() else { return Self::default() };
        let read = |count: &AtomicU64| count.load(Relaxed);
        Self {
            runs: RUN_OUTCOMES.into_iter().zip(meters.runs.iter().map(read)).collect(),
            calls: CALL_OUTCOMES.into_iter().zip(meters.calls.iter().map(read)).collect(),
            providers: meters.providers.lock().clone(),
        }
    }
}

impl Meters {
    pub(crate) fn count_request(&self, provider: &str, response: &Result<Reply, ModelError>, took: Duration) {
        let (outcome, usage) = match response {
            Ok(reply) => ("ok", reply.usage),
            Err(error) => (outcome_of(error.kind), error.usage),
        };
        tracing::debug!(outcome, input_tokens = usage.input, output_tokens = usage.output, "the request ended");
        let mut providers = self.providers.lock();
        let requests = providers.entry(provider.into()).or_default();
        *requests.outcomes.entry(outcome).or_default() += 1;
        requests.time += took;
        requests.usage += usage;
    }
}

/// One word for a kind of error.
pub fn outcome_of(kind: ModelErrorKind) -> &'static str {
    match kind {
        ModelErrorKind::Transient => "transient",
        ModelErrorKind::Overflow => "overflow",
        ModelErrorKind::Authentication => "authentication",
        ModelErrorKind::Quota => "quota",
        ModelErrorKind::Invalid | ModelErrorKind::BadTool(_) | ModelErrorKind::TooManyTools(_) => "invalid",
        ModelErrorKind::Declined | ModelErrorKind::SafetyStop => "safety_stop",
        ModelErrorKind::Garbled => "garbled",
        _ => "refused",
    }
}

pub(crate) fn count_run(tx: &mut Tx<'_>, failure: Option<&Failure>) {
    let outcome = match failure.map(|failure| &*failure.code) {
        None => 0,
        Some("aborted" | "reset") => 1,
        Some(_) => 2,
    };
    count(tx, move |meters| &meters.runs[outcome]);
}

pub(crate) fn count_call(tx: &mut Tx<'_>, error: Option<CallError>) {
    let outcome = match error {
        None => 0,
        Some(CallError::ToolUnavailable | CallError::InvalidArguments) => 2,
        Some(CallError::Blocked) => 3,
        Some(CallError::Interrupted) => 4,
        Some(CallError::Aborted) => 5,
        Some(_) => 1,
    };
    count(tx, move |meters| &meters.calls[outcome]);
}

/// A commit's body may run more than once, so counting waits for its flush.
fn count(tx: &mut Tx<'_>, counter: impl FnOnce(&Meters) -> &AtomicU64 + Send + 'static) {
    if let Ok(meters) = tx.service::<Meters>() {
        tx.after_flush(move || _ = counter(&meters).fetch_add(1, Relaxed));
    }
}
