//! The task that replaces the older part of a context with a summary.

mod cut;
mod transcript;
mod window;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use abide_core::{
    Document, EntryId, Error, Failure, Request, Result, Sleep, Step, SubmissionState, Task, TaskContext, TaskRef, Tx,
};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub(crate) use self::window::{Pressure, Window};
use crate::{
    BeforeCompaction, Entry, Invocation, Message, ModelError, ModelErrorKind, ModelId, ModelRequest, PlannedCompaction,
    Prompt, PromptChange, Reply, Retry, Spending, Stop, Write, context::active_entries, inbox::RunNotes,
};

/// How long after a background compaction that came to nothing the next may start.
const BACKGROUND_PAUSE: Duration = Duration::from_secs(60);

/// What started a compaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    /// The context is getting large. The run goes on meanwhile.
    Background,
    /// The context is too large to send. The turn waits.
    Threshold,
    /// The provider refused the context as too large. The turn waits.
    Overflow,
    /// Someone asked.
    Manual,
}

/// What a compaction came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compacted {
    /// The summary is in the conversation.
    Summarized,
    /// The summary lands at the run's next boundary.
    Queued,
    /// A reset or a further compaction got there first.
    Stale,
    /// The context is too short to cut.
    Nothing,
    /// A hook declined.
    Declined,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Compaction {
    Plan(Job),
    /// The range and the model are fixed, so a retry or a restart summarizes the same thing.
    Summarize {
        job: Job,
        model: ModelId,
        cutoff: EntryId,
        keep_from: EntryId,
        retry: Option<Retry>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) trigger: Trigger,
    instructions: Option<String>,
}

impl Compaction {
    pub(crate) fn new(trigger: Trigger, instructions: Option<String>) -> Self {
        Self::Plan(Job { trigger, instructions })
    }

    pub(crate) fn job(&self) -> &Job {
        let (Self::Plan(job) | Self::Summarize { job, .. }) = self;
        job
    }

    /// Starts one, unless one is running, a summary is waiting to land, or the last came to nothing just now.
    pub(crate) fn start_in_background(tx: &mut Tx<'_>) -> Result<(), Error> {
        let paused = tx.document(RunNotes::doc())?.is_some_and(|notes| notes.compaction_paused_until > tx.now());
        if !paused && !tx.live_tasks().any(|task| task.kind == Self::KIND) && !crate::inbox::has_queued_summary(tx)? {
            tx.spawn_background(Self::new(Trigger::Background, None))?;
        }
        Ok(())
    }
}

impl Task for Compaction {
    const KIND: &str = "abide.compaction";
    type Output = Compacted;

    async fn step(self, task: &mut TaskContext) -> Result<Step<Self>> {
        let invocation = Invocation::of(task).await?;
        match self {
            Self::Plan(job) => plan(task, &invocation, job).await,
            Self::Summarize { job, model, cutoff, keep_from, retry } => {
                let mut entries = active_entries(task.engine(), task.conversation(), cutoff).await?;
                entries.truncate(entries.iter().position(|entry| entry.id == keep_from).unwrap_or(0));
                let started = Instant::now();
                let response = match ask(task, &invocation, &job, &model, &entries).await? {
                    Ok(response) => response,
                    Err(failure) => return task.decide(|tx| job.fail(tx, &failure)).await,
                };
                let usage = response.as_ref().map_or_else(|error| error.usage, |reply| reply.usage);
                let summary = response.and_then(|reply| summary_in(&reply));
                let limit = invocation.harness().agent.limits.retry_for;
                let retry = summary
                    .as_ref()
                    .err()
                    .and_then(|error| Retry::after(retry.as_ref(), error, started.elapsed(), limit, task.engine()));
                task.decide(|tx| {
                    Spending::add_model(tx, &model, usage)?;
                    match (&summary, &retry) {
                        (Ok(summary), _) => job.deliver(tx, summary, keep_from),
                        (Err(error), None) => job.fail(tx, &Failure::new("model_error", error)),
                        (Err(_), Some(next)) => {
                            let (job, model, retry) = (job.clone(), model.clone(), retry.clone());
                            Ok(Step::sleep(
                                Sleep::until(next.at),
                                Self::Summarize { job, model, cutoff, keep_from, retry },
                            ))
                        }
                    }
                })
                .await
            }
        }
    }

    fn abandoned(checkpoint: Option<Self>, tx: &mut Tx<'_>, _: &Failure) -> Result<(), Error> {
        checkpoint.map_or(Ok(()), |compaction| compaction.job().pause(tx))
    }
}

async fn plan(task: &mut TaskContext, invocation: &Invocation, job: Job) -> Result<Step<Compaction>> {
    let agent = &invocation.harness().agent;
    let (model, window) = match agent.model_for(invocation.settings()) {
        Ok((model, provider)) => (model.clone(), Window::of(provider.limits(&model.id), &agent.limits)),
        Err(failure) => return task.decide(|tx| job.fail(tx, &failure)).await,
    };
    let Some(cutoff) = task.read(|reader| reader.newest_entry()).await? else {
        return Ok(Step::done(Compacted::Nothing));
    };
    let mut entries = active_entries(task.engine(), task.conversation(), cutoff).await?;
    // After an overflow the real window is evidently smaller than believed, so less is kept.
    let keep = match job.trigger {
        Trigger::Overflow => window.keep_recent.min(entries.iter().map(cut::tokens).sum::<u64>() / 4),
        _ => window.keep_recent,
    };
    let Some(index) = cut::choose(&entries, keep) else { return Ok(Step::done(Compacted::Nothing)) };
    let keep_from = entries[index].id;
    entries.truncate(index);

    for hook in &invocation.selection.hooks.before_compaction {
        let planned = PlannedCompaction {
            trigger: job.trigger,
            entries: entries.clone(),
            instructions: job.instructions.clone(),
        };
        match invocation.hook("before-compaction", hook, planned).await? {
            Ok(BeforeCompaction::Proceed) | Err(_) => {}
            Ok(BeforeCompaction::Decline) => {
                return task.decide(|tx| job.pause(tx).map(|()| Step::done(Compacted::Declined))).await;
            }
            Ok(BeforeCompaction::Summary(summary)) => {
                return task.decide(|tx| job.deliver(tx, &summary, keep_from)).await;
            }
        }
    }
    Ok(Step::next(Compaction::Summarize { job, model, cutoff, keep_from, retry: None }))
}

async fn ask(
    task: &TaskContext,
    invocation: &Invocation,
    job: &Job,
    model: &ModelId,
    entries: &[Entry],
) -> Result<Result<Result<Reply, ModelError>, Failure>, Error> {
    let agent = &invocation.harness().agent;
    let window = match agent.provider(model) {
        Ok(provider) => Window::of(provider.limits(&model.id), &agent.limits),
        Err(failure) => return Ok(Err(failure)),
    };
    let baseline = PromptChange { baseline: true, sections: vec![transcript::summarizer()], ..PromptChange::default() };
    let mut prompt = Prompt::default();
    prompt.apply(&baseline);
    let text = transcript::to_summarize(entries, job.instructions.as_deref());
    let request = ModelRequest {
        model: model.clone(),
        thinking: None,
        max_output: Some(window.summary_tokens),
        cache_key: task.read(crate::model::cache_key).await?,
        prompt: Arc::new(prompt),
        messages: Arc::new(vec![Message::System(baseline), Message::user(text)]),
        images: BTreeMap::new(),
    };
    // A hook that redacts requests must see this one too, as it carries the same history.
    match invocation.rewrite_request(request).await? {
        Ok(request) => agent.ask(task, &request, &mut |_| {}).await,
        Err(failure) => Ok(Err(failure)),
    }
}

fn summary_in(reply: &Reply) -> Result<String, ModelError> {
    let text = reply.text();
    let fault = match reply.stop {
        Stop::Length => "the summary was cut off by the output limit",
        Stop::End if !text.trim().is_empty() && reply.calls().next().is_none() => return Ok(text),
        _ => "the model did not write a summary",
    };
    Err(ModelError::new(ModelErrorKind::Refused, fault))
}

impl Job {
    fn deliver(&self, tx: &mut Tx<'_>, summary: &str, keep_from: EntryId) -> Result<Step<Compaction>, Error> {
        let write = Write::summary(summary.trim(), keep_from);
        let state = match self.trigger {
            // The turn that waits for it is between requests, so there is no boundary to wait for.
            Trigger::Threshold | Trigger::Overflow => Some(write.land_now(tx)?),
            Trigger::Background | Trigger::Manual => {
                let id = write.admit(tx)?;
                tx.submission(id)?.map(|submission| submission.state.clone())
            }
        };
        Ok(Step::done(match state {
            Some(SubmissionState::Done { .. }) => Compacted::Summarized,
            Some(SubmissionState::Queued { .. }) => Compacted::Queued,
            _ => Compacted::Stale,
        }))
    }

    fn fail(&self, tx: &mut Tx<'_>, failure: &Failure) -> Result<Step<Compaction>, Error> {
        if self.trigger == Trigger::Background {
            tx.report("a background compaction", failure);
        }
        self.pause(tx)?;
        Ok(Step::failed(failure.clone()))
    }

    fn pause(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        let until = tx.now() + BACKGROUND_PAUSE;
        if self.trigger == Trigger::Background {
            tx.edit(RunNotes::doc(), |notes| notes.compaction_paused_until = until)?;
        }
        Ok(())
    }
}

/// Starts a manual compaction. The conversation owns it, so an abort stops it, but it is not a run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Compact(pub(crate) Option<String>);

impl Request for Compact {
    const KIND: &str = "abide.compact";
    const RUNS_TREE: bool = true;
    type Verdict = TaskRef<Compaction>;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<Self::Verdict, Error> {
        tx.spawn(Compaction::new(Trigger::Manual, self.0.clone()))
    }
}
