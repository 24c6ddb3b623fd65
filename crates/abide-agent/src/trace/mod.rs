//! Spans of runs, model requests and calls.
//!
//! A run's span rides in the origin of its tasks, and a call's id follows from its task. So whichever process ends one can
//! report it whole, under the right parent, and nothing is kept in memory. Without a tracer nothing is stored or read.

mod parent;

use abide_core::{ConversationId, Error, Failure, Reader, SubmissionId, TaskContext, TaskId, Timestamp, TreeId, Tx};
use abide_vocabulary::{CallError, ModelError, ModelId, Reply};
use serde::{Deserialize, Serialize};

pub use self::parent::TraceParent;
use crate::task_kind;

/// Takes the spans that have ended.
pub trait Tracer: Send + Sync + 'static {
    /// It is called on the path of a run, so it must not block.
    fn record(&self, span: Span<'_>);
}

/// The host's tracer, which is one of the engine's services.
#[derive(Default)]
pub struct Tracing(pub Option<Box<dyn Tracer>>);

/// Something that took time, and has ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Span<'a> {
    /// The id of its trace.
    pub trace: u128,
    /// Its own id.
    pub id: u64,
    /// The span that it is a part of.
    pub parent: Option<u64>,
    /// Where it happened.
    pub conversation: ConversationId,
    /// When it began, which may have been in another process.
    pub start: Timestamp,
    /// When it ended.
    pub end: Timestamp,
    /// What it was.
    pub work: Work<'a>,
}

/// What a [`Span`] covers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Work<'a> {
    /// A run, of a top-level conversation or of a subagent.
    Run {
        /// The code of the reason why it has no answer.
        failure: Option<String>,
    },
    /// One request to a model.
    Request {
        /// The model that was asked.
        model: &'a ModelId,
        /// What came back. There is nothing if an abort or a close cut it off.
        response: Option<&'a Result<Reply, ModelError>>,
    },
    /// A tool call, with any wait for approval.
    Call {
        /// Its task.
        task: TaskId,
        /// Its tool, unless the model made that name up.
        tool: Option<String>,
        /// What went wrong.
        error: Option<CallError>,
    },
}

/// What is stored of the span of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunSpan {
    own: TraceParent,
    above: Option<TraceParent>,
    start: Timestamp,
}

impl RunSpan {
    /// That of a run which this input starts.
    pub(crate) fn begin(
        reader: &Reader<'_>,
        input: SubmissionId,
        above: Option<TraceParent>,
    ) -> Result<Option<Box<Self>>, Error> {
        if !is_on(reader) {
            return Ok(None);
        }
        let span = span_id(input.tree, input.number);
        let nonce = reader.record(reader.conversation())?.nonce;
        let trace = above.map_or(u128::from(nonce) << 64 | u128::from(span), |above| above.trace);
        let is_sampled = above.is_none_or(|above| above.is_sampled);
        Ok(Some(Box::new(Self { own: TraceParent { trace, span, is_sampled }, above, start: reader.now() })))
    }

    /// That of the run which the calling task is a part of.
    fn of(reader: &Reader<'_>) -> Result<Option<Self>, Error> {
        /// The one field of a cause that matters here.
        #[derive(Deserialize)]
        struct Origin {
            span: Option<RunSpan>,
        }

        Ok(if is_on(reader) { reader.origin::<Origin>()?.and_then(|origin| origin.span) } else { None })
    }
}

fn is_on(reader: &Reader<'_>) -> bool {
    reader.service::<Tracing>().is_ok_and(|tracing| tracing.0.is_some())
}

/// The id of the span of a record. It is never 0.
fn span_id(tree: TreeId, number: u64) -> u64 {
    let digest = crate::digest::of(&format!("{}-{number}", tree.0));
    digest.get(..16).and_then(|digits| u64::from_str_radix(digits, 16).ok()).unwrap_or_default().max(1)
}

/// The span of the nearest call at or above a task, or else that of the run.
fn enclosing(reader: &Reader<'_>, run: &RunSpan, mut task: Option<TaskId>) -> Result<TraceParent, Error> {
    while let Some(record) = task.map(|id| reader.task(id)).transpose()?.flatten() {
        if record.kind == task_kind::TOOL {
            return Ok(TraceParent { span: span_id(record.id.tree, record.id.number), ..run.own });
        }
        task = record.owner;
    }
    Ok(run.own)
}

/// The span under which belongs what the calling task sets off, if its run is traced.
pub fn calling_span(reader: &Reader<'_>) -> Result<Option<TraceParent>, Error> {
    RunSpan::of(reader)?.map(|run| enclosing(reader, &run, reader.current_task())).transpose()
}

pub(crate) fn end_run(tx: &mut Tx<'_>, failure: Option<&Failure>) -> Result<(), Error> {
    let Some(RunSpan { own, above, start }) = RunSpan::of(tx)? else { return Ok(()) };
    let work = Work::Run { failure: failure.map(|failure| failure.code.clone()) };
    record_once_flushed(tx, own, above, start, work)
}

/// Ends the span of the calling task, if that is a call.
pub(crate) fn end_call(tx: &mut Tx<'_>, tool: &str, error: Option<CallError>) -> Result<(), Error> {
    let Some(run) = RunSpan::of(tx)? else { return Ok(()) };
    let task = tx.current_task().map(|own| tx.task(own)).transpose()?.flatten();
    let Some(task) = task.filter(|task| task.kind == task_kind::TOOL).cloned() else { return Ok(()) };
    let own = enclosing(tx, &run, Some(task.id))?;
    let above = enclosing(tx, &run, task.owner)?;
    let start = task.trail.first().map_or(tx.now(), |phase| phase.at);
    let tool = (error != Some(CallError::ToolUnavailable)).then(|| tool.into());
    record_once_flushed(tx, own, Some(above), start, Work::Call { task: task.id, tool, error })
}

/// A commit's body may run more than once.
fn record_once_flushed(
    tx: &mut Tx<'_>,
    own: TraceParent,
    above: Option<TraceParent>,
    start: Timestamp,
    work: Work<'static>,
) -> Result<(), Error> {
    if !own.is_sampled {
        return Ok(());
    }
    let parent = above.map(|above| above.span);
    let span =
        Span { trace: own.trace, id: own.span, parent, conversation: tx.conversation(), start, end: tx.now(), work };
    let tracing = tx.service::<Tracing>()?;
    tx.after_flush(move || {
        if let Some(tracer) = &tracing.0 {
            tracer.record(span);
        }
    });
    Ok(())
}

/// The span of a request that is under way. It is recorded even if the request is dropped.
pub(crate) struct RequestSpan<'a> {
    task: &'a TaskContext,
    model: &'a ModelId,
    above: Option<TraceParent>,
    start: Timestamp,
}

impl<'a> RequestSpan<'a> {
    pub(crate) async fn begin(task: &'a TaskContext, model: &'a ModelId) -> Result<Option<Self>, Error> {
        if task.service::<Tracing>()?.0.is_none() {
            return Ok(None);
        }
        let above = task.read(calling_span).await?.filter(|above| above.is_sampled);
        Ok(Some(Self { task, model, above, start: task.now() }))
    }

    pub(crate) fn end(&mut self, response: Option<&Result<Reply, ModelError>>) {
        let (Some(above), Ok(tracing)) = (self.above.take(), self.task.service::<Tracing>()) else { return };
        let Some(tracer) = &tracing.0 else { return };
        tracer.record(Span {
            trace: above.trace,
            id: self.task.random().max(1),
            parent: Some(above.span),
            conversation: self.task.conversation(),
            start: self.start,
            end: self.task.now(),
            work: Work::Request { model: self.model, response },
        });
    }
}

impl Drop for RequestSpan<'_> {
    fn drop(&mut self) {
        self.end(None);
    }
}
