//! From a call's outcome to its stored result: hooks, bounds, and then an entry, an input, or the outcome that its
//! caller reads.

use abide_core::{Document, EntryId, Error, Failure, Lane, NewEntry, Result, Step, TaskContext, TaskId, Tx};
use abide_vocabulary::{
    Body, CallError, Caller, Content, Entry, FinishedCall, Image, Message, NestedCall, NestedOutline, NestedResult,
    OpenQuestion, OutputLimit, ToolOutput, ToolResult, ToolUse, check_depth, environment::Mask, kind,
};
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{
    CallSummary, LateCall, MAX_PAYLOAD_BYTES, ToolTask, UnknownEffects,
    nested::{self, CallsBelow},
    outline,
    task::{Intent, digest_of},
};
use crate::{ledger, meters, scene::Scene, trace, troubles};

/// How much of a nested call's arguments is kept with its result.
const KEPT_ARGUMENT_BYTES: usize = 64 << 10;

/// How a call's task ends. Unless it completes, what it owns is aborted.
pub(super) enum End {
    Completed,
    Failed(Failure),
    Aborted,
}

/// How a call ended, on its way to being stored.
pub(crate) struct Ending {
    call: ToolUse,
    output: ToolOutput,
    error: Option<CallError>,
    /// Bytes of streamed output that were dropped before it became the text, if that is known.
    lost: Option<u64>,
    ran: bool,
    limit: OutputLimit,
    /// The digest of a call that may not be repeated.
    barred: Option<String>,
}

impl Ending {
    /// A result that the harness writes for a call that did not run.
    pub(crate) fn error(call: ToolUse, error: CallError, text: String) -> Self {
        Self {
            call,
            output: ToolOutput::error(text),
            error: Some(error),
            lost: Some(0),
            ran: false,
            limit: OutputLimit::default(),
            barred: None,
        }
    }

    pub(crate) fn never_started(call: ToolUse) -> Self {
        Self::error(call, CallError::Aborted, "The call was aborted before it started.".into())
    }

    /// The result of a call that ran and streamed `streamed` bytes, of which `lane` holds what was kept.
    pub(super) fn of_run(
        call: ToolUse,
        mut output: ToolOutput,
        error: Option<CallError>,
        lane: &Lane,
        streamed: Option<u64>,
    ) -> Self {
        let lost = match output.text {
            Some(_) => Some(0),
            None => streamed.map(|streamed| streamed.saturating_sub(lane.text().len() as u64)),
        };
        output.text.get_or_insert_with(|| lane.text().into());
        output.is_error = error.is_some();
        Self { call, output, error, lost, ran: true, limit: OutputLimit::default(), barred: None }
    }

    pub(super) fn barring_repeats(self, intent: &Intent) -> Self {
        Self { barred: Some(intent.digest()), ..self }
    }

    /// Masks the result, and passes it through the hooks. They may redact, so if one fails or may be missing, the output
    /// is withheld.
    pub(crate) async fn review(mut self, task: &TaskContext, scene: &Scene) -> Result<Self, Error> {
        let selection = &scene.selection;
        self.limit =
            selection.tool(&self.call.tool).filter(|_| self.ran).map_or(self.limit, |tool| scene.limit_of(tool));
        if let Some(problem) = selection.problem.as_ref().filter(|_| self.ran) {
            self.withhold(problem);
        }
        let mask = scene.agent().mask();
        self.mask(&mask);
        for hook in &selection.hooks.after_tool {
            let finished = FinishedCall::new(self.call.clone(), self.output.clone(), self.error);
            match scene.hook(task, "after-tool", hook, finished).await? {
                Ok(mut output) => {
                    output.drop_value_if_overlooked(&self.output);
                    self.error = output.is_error.then(|| self.error.unwrap_or(CallError::ToolError));
                    self.output = output;
                    self.mask(&mask);
                }
                // The hook's own message is left out, as it may quote what the hook was there to hide.
                Err(_) => self.withhold(&format!("a hook of extension {} failed", hook.extension)),
            }
        }
        crate::fit::images::fit_output(&mut self.output).await;
        if scene.caller().is_some() {
            mask.apply_to_value(&mut self.call.arguments);
            self.call.abridge(KEPT_ARGUMENT_BYTES);
        }
        if let Some(why) = self.unstorable(scene.caller().is_some()) {
            self.withhold(&why);
        }
        Ok(self)
    }

    /// This comes before any cut, which could leave half of a secret.
    fn mask(&mut self, mask: &Mask) {
        let ToolOutput { text, diagnostics, value, details, handoff, .. } = &mut self.output;
        text.iter_mut().chain(diagnostics).chain(handoff).for_each(|text| mask.apply(text));
        value.iter_mut().chain([details]).for_each(|value| mask.apply_to_value(value));
    }

    fn withhold(&mut self, why: &str) {
        let what = match self.error {
            Some(CallError::Interrupted | CallError::Aborted) if self.ran => {
                "The call was cut short and may have had effects"
            }
            _ if self.ran => "The tool did run",
            _ => "The tool did not run",
        };
        self.output = ToolOutput::error(format!("{what}, but its result is withheld: {why}.")).usage(self.output.usage);
        self.error.get_or_insert(CallError::ToolError);
        self.lost = Some(0);
        self.limit = OutputLimit::default();
    }

    fn unstorable(&self, is_nested: bool) -> Option<String> {
        let ToolOutput { text, diagnostics, images, value, details, handoff, .. } = &self.output;
        let of_value = value.as_ref().map_or(Ok(()), |value| check_depth("its value", value));
        if let Err(error) = check_depth("its details", details).and(of_value) {
            return Some(error.to_string());
        }
        let text = text.as_deref().map(|text| self.limit.cut(text));
        let record = (text, diagnostics, value, details, handoff, is_nested.then_some(images));
        let bytes = serde_json::to_vec(&record).map_or(usize::MAX, |json| json.len());
        (bytes > MAX_PAYLOAD_BYTES).then(|| "it is too large to store".into())
    }

    /// Stores the result of a call of the model's that made no calls itself.
    pub(crate) fn append(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        self.append_entry(tx, None).map(drop)
    }

    /// What the model is shown. Its images are stored.
    fn result(&self, tx: &mut Tx<'_>) -> Result<ToolResult, Error> {
        let ToolOutput { text, diagnostics, images, details, .. } = &self.output;
        let mut text = self.limit.apply(text.clone().unwrap_or_default(), self.lost);
        for diagnostic in diagnostics {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&OutputLimit::remark(diagnostic.clone()));
        }
        let mut content = Vec::from_iter((!text.is_empty()).then_some(Content::Text(text)));
        content.extend(images.iter().map(Image::content));
        for image in images {
            tx.put_blob(image.bytes.clone())?;
        }
        let call = self.call.id.clone();
        let tool = self.call.tool.clone();
        Ok(ToolResult { call, tool, content, error: self.error, details: Value::clone(details) })
    }

    fn append_entry(&self, tx: &mut Tx<'_>, outline: Option<&NestedOutline>) -> Result<EntryId, Error> {
        let mut body = Body { messages: vec![Message::ToolResult(self.result(tx)?)], ..Body::default() };
        if let Some(value) = &self.output.value {
            body.data[Entry::TOOL_VALUE] = value.clone();
        }
        if let Some(outline) = outline {
            body.data[NestedOutline::KEY] = serde_json::to_value(outline)?;
        }
        let entry = tx.append(NewEntry::new(kind::TOOL_RESULT, &body))?;
        self.account(tx, Some(entry)).map(|()| entry)
    }

    /// Gives the result of the calling task's late call to the inbox.
    pub(super) fn send_late(&self, tx: &mut Tx<'_>, late: &LateCall, was_stopped: bool) -> Result<(), Error> {
        let Some(task) = tx.current_task().map(|own| tx.task(own)).transpose()?.flatten().cloned() else {
            return Ok(());
        };
        let mut result = self.result(tx)?;
        // Its run is over, and the context is no longer its own to reset.
        let handoff = self.output.handoff.as_ref().map(|note| format!("The context was not reset for: {note}"));
        result.content.extend(handoff.map(OutputLimit::remark).map(Content::Text));
        let body = result.into_late(task.id);
        self.account(tx, late.pending)?;
        if was_stopped || task.aborting {
            return LateCall::note_stop(tx, task.id, body);
        }
        LateCall::report(tx, task.id, &body, digest_of(&self.call))
    }

    /// Keeps what follows from any result, whoever gets it.
    fn account(&self, tx: &mut Tx<'_>, entry: Option<EntryId>) -> Result<(), Error> {
        meters::count_call(tx, self.error);
        trace::end_call(tx, &self.call.tool, self.error)?;
        if self.error == Some(CallError::Interrupted) {
            troubles::note_unknown_effect(tx, entry)?;
        }
        if let Some(digest) = &self.barred {
            UnknownEffects::add(tx, digest)?;
        }
        ledger::book_tool(tx, &self.call.tool, self.output.usage)
    }

    /// Stores the result and ends the task. Without the box, every call that waits would hold room for this.
    pub(super) fn end<'a>(
        self,
        task: &'a mut TaskContext,
        scene: &'a Scene,
        end: End,
    ) -> BoxFuture<'a, Result<Step<ToolTask>>> {
        Box::pin(self.review_and_store(task, scene, end))
    }

    async fn review_and_store(self, task: &mut TaskContext, scene: &Scene, end: End) -> Result<Step<ToolTask>> {
        let ending = self.review(task, scene).await?;
        let id = task.id();
        // Few calls make any, so that is found out in the commit which ends all the others.
        let mut has_made_calls = false;
        let at_once = task.decide(|tx| {
            has_made_calls = !nested::made_by(tx, id).is_empty() || tx.document(CallsBelow::doc())?.is_some();
            if has_made_calls { Err(Error::Busy) } else { ending.store(tx, scene, id, &end, None) }
        });
        let ended = at_once.await;
        if !has_made_calls {
            return ended;
        }
        Box::pin(nested::abort_leftovers(task)).await?;
        let outline = Box::pin(outline::of(task, scene)).await?;
        task.decide(|tx| ending.store(tx, scene, id, &end, outline.as_ref())).await
    }

    fn store(
        &self,
        tx: &mut Tx<'_>,
        scene: &Scene,
        task: TaskId,
        end: &End,
        outline: Option<&NestedOutline>,
    ) -> Result<Step<ToolTask>, Error> {
        let questions = tx.children(task).filter(|child| child.kind == OpenQuestion::TASK_KIND).map(|child| child.id);
        for unanswered in Vec::from_iter(questions) {
            tx.abort_task(unanswered)?;
        }
        if let Some(caller) = scene.caller() {
            let declares_value = scene.selection.tool(&self.call.tool).is_some_and(|tool| tool.value_schema.is_some());
            return self.give_to(tx, caller, task, end, declares_value);
        }
        let summary = if let Some(late) = LateCall::own(tx)? {
            self.send_late(tx, &late, false)?;
            CallSummary::default()
        } else {
            let entry = self.append_entry(tx, outline)?;
            let ToolOutput { terminate, ref handoff, ref text, .. } = self.output;
            let answer = (terminate && text.as_ref().is_some_and(|text| !text.trim().is_empty())).then_some(entry);
            CallSummary { terminate, answer, handoff: handoff.clone(), nested: None }
        };
        Ok(match end {
            End::Completed => Step::done(summary),
            End::Failed(failure) => Step::failed(failure.clone()),
            End::Aborted => Step::aborted(),
        })
    }

    /// Only a task that completes has an output, so a nested call always does, and its result says how it went.
    fn give_to(
        &self,
        tx: &mut Tx<'_>,
        caller: &Caller,
        task: TaskId,
        end: &End,
        declares_value: bool,
    ) -> Result<Step<ToolTask>, Error> {
        self.account(tx, None)?;
        if self.error == Some(CallError::Interrupted) {
            nested::hold_back_siblings(tx)?;
        }
        if matches!(end, End::Failed(_)) {
            tx.abort_task(task)?;
        }
        let ToolOutput { text, diagnostics, images, value, details, .. } = self.output.clone();
        let text = text.unwrap_or_default();
        let result = NestedResult {
            is_cut: self.lost.is_some_and(|lost| lost > 0) || self.limit.cut(&text).len() < text.len(),
            lacks_value: declares_value && value.is_none() && self.error.is_none(),
            text: self.limit.apply(text, self.lost),
            diagnostics: diagnostics.into_iter().map(OutputLimit::remark).collect(),
            value,
            images,
            details,
            error: self.error,
        };
        let nested = NestedCall { task, caller: caller.clone(), call: self.call.clone(), result: Some(result) };
        Ok(Step::done(CallSummary { nested: Some(Box::new(nested)), ..CallSummary::default() }))
    }
}
