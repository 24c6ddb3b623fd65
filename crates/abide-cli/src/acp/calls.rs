//! The calls of one conversation, from when they are made until they end.

use std::collections::{BTreeMap, BTreeSet};

use abide::{
    Approval, Conversation, Entry, Page, TaskId,
    hooks::ToolUse,
    message::{Content, ToolResult},
    tools::{NestedResult, nested_result},
    view::{CallState, CallView, Status, Stream, View},
};
use agent_client_protocol::v1::schema::{
    SessionUpdate, ToolCallContent, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use anyhow::Result;

use super::{call, content, editor::Editor};

/// How much of the end of a running call's output is shown. Each update has to repeat all of it.
const OUTPUT_BYTES: usize = 16 << 10;

/// How much of a nested call's result is shown, which may be far more than a model would get.
const NESTED_RESULT_BYTES: usize = 16 << 10;

/// How many of a call's nested calls are shown after the fact. A script can make thousands.
const NESTED_CALLS: usize = 100;

pub(super) struct Calls {
    editor: Editor,
    conversation: Conversation,
    /// The model's calls without a result, by the ids that it gave them.
    open: BTreeMap<String, Shown>,
    open_nested: BTreeMap<TaskId, Shown>,
    /// The nested calls that were seen while they ran, by the model's call above them.
    seen_nested: BTreeMap<TaskId, BTreeSet<TaskId>>,
}

/// What the editor has of a call that has not ended.
struct Shown {
    id: ToolCallId,
    status: ToolCallStatus,
    output: String,
}

impl Calls {
    pub(super) fn new(editor: Editor, conversation: Conversation) -> Self {
        Self { editor, conversation, open: BTreeMap::new(), open_nested: BTreeMap::new(), seen_nested: BTreeMap::new() }
    }

    /// Shows the calls that an entry makes, or the result that it holds.
    pub(super) async fn tell_entry(&mut self, entry: &Entry, status: &Status) -> Result<()> {
        for made in entry.reply().filter(|reply| reply.is_sent()).iter().flat_map(|reply| reply.calls()) {
            // A model's ids are its own to repeat, and the editor's must be unique among all subagents.
            let shown = self.announce(format!("{}/{}", entry.id, made.id), &made.tool_use(), status);
            self.open.insert(made.id.clone(), shown);
        }
        let late = entry.late_result();
        if let Some(task) = entry.ended_call()
            && let Some(result) = entry.result().or(late.as_ref())
        {
            self.end_nested_below(task, entry, status).await?;
            if let Some(shown) = self.open.remove(&result.call) {
                self.end(shown, result.error.is_some(), self.content_of(entry, result).await?);
            }
        }
        Ok(())
    }

    /// Shows how far the calls have come that have no result.
    pub(super) async fn tell_progress(&mut self, view: &View) -> Result<()> {
        let is_live = |task: &&TaskId| view.status.calls.iter().any(|call| call.task == **task);
        for task in Vec::from_iter(self.open_nested.keys().filter(|task| !is_live(task)).copied()) {
            self.end_nested(task).await?;
        }
        for call in &view.status.calls {
            if let Some(caller) = &call.caller
                && self.seen_nested.entry(caller.top).or_default().insert(call.task)
            {
                let shown = self.announce(call.task.to_string(), &call.call, &view.status);
                self.open_nested.insert(call.task, shown);
            }
            self.advance(call, view.stream(Stream::Output(call.task)));
        }
        // A result may have been erased, or a fork may start before it. Such a call must not seem to run for ever.
        if view.status.run.is_none() && view.status.calls.is_empty() {
            for shown in std::mem::take(&mut self.open).into_values() {
                self.end(shown, true, vec!["This call has no result.".into()]);
            }
        }
        Ok(())
    }

    /// The call that waits for this approval. One that is asked about again has another task, but the same arguments.
    pub(super) fn awaiting(&self, approval: &Approval, status: &Status) -> Option<ToolCallId> {
        let is_alike = |call: &&CallView| {
            call.state == CallState::AwaitingApproval
                && call.call.tool == approval.tool
                && call.call.arguments == approval.arguments
        };
        let own = status.calls.iter().find(|call| call.task == approval.id);
        let call = own.or_else(|| status.calls.iter().find(is_alike))?;
        let shown = if call.caller.is_some() { self.open_nested.get(&call.task) } else { self.open.get(&call.call.id) };
        Some(shown?.id.clone())
    }

    fn announce(&self, id: String, call: &ToolUse, status: &Status) -> Shown {
        let id = ToolCallId::new(id);
        let is_subagent = self.conversation.id() != self.conversation.id().tree.root();
        self.editor.update(SessionUpdate::ToolCall(call::pending(id.clone(), call, status, is_subagent)));
        Shown { id, status: ToolCallStatus::Pending, output: String::new() }
    }

    fn advance(&mut self, call: &CallView, output: &str) {
        let shown = match call.caller {
            Some(_) => self.open_nested.get_mut(&call.task),
            None => self.open.get_mut(&call.call.id),
        };
        let Some(shown) = shown else { return };
        let status = match call.state {
            CallState::Checking | CallState::AwaitingApproval => ToolCallStatus::Pending,
            CallState::Running | CallState::Parked => ToolCallStatus::InProgress,
        };
        let output = &output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES))..];
        let has_new_output = !output.is_empty() && output != shown.output;
        if status == shown.status && !has_new_output {
            return;
        }
        let mut fields = ToolCallUpdateFields::new().status(status);
        shown.status = status;
        if has_new_output {
            fields = fields.content(vec![content::output(output)]);
            shown.output = output.into();
        }
        self.editor.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(shown.id.clone(), fields)));
    }

    fn end(&self, shown: Shown, has_failed: bool, content: Vec<ToolCallContent>) {
        let status = if has_failed { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        let fields = ToolCallUpdateFields::new().status(status).content(content);
        self.editor.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(shown.id, fields)));
    }

    async fn content_of(&self, entry: &Entry, result: &ToolResult) -> Result<Vec<ToolCallContent>> {
        let session = &self.editor.session;
        let files = session.operator.texts_of_result(&self.conversation, entry).await?;
        let mut parts = Vec::from_iter(files.into_iter().map(content::change));
        for part in &result.content {
            match part {
                Content::Text(text) if text.trim().is_empty() => {}
                Content::Text(text) => parts.push(content::output(text)),
                Content::Image(image) => parts.push(content::image(&session.harness, image).await?.into()),
            }
        }
        Ok(parts)
    }

    /// Ends the nested calls of a call that has ended, and shows those that were too quick to be seen.
    async fn end_nested_below(&mut self, top: TaskId, result: &Entry, status: &Status) -> Result<()> {
        let seen = self.seen_nested.remove(&top).unwrap_or_default();
        for task in &seen {
            self.end_nested(*task).await?;
        }
        if result.nested_calls().is_none() && result.late_call().is_none() {
            return Ok(());
        }
        let all = self.conversation.harness().nested_calls(top, Page { after: None, limit: NESTED_CALLS }).await?;
        for nested in all.into_iter().filter(|nested| !seen.contains(&nested.task)) {
            let shown = self.announce(nested.task.to_string(), &nested.call, status);
            self.end_with(shown, nested.result);
        }
        Ok(())
    }

    async fn end_nested(&mut self, task: TaskId) -> Result<()> {
        if let Some(shown) = self.open_nested.remove(&task) {
            self.end_with(shown, self.conversation.read(|reader| nested_result(reader, task)).await?);
        }
        Ok(())
    }

    fn end_with(&self, shown: Shown, result: Option<NestedResult>) {
        let mut text = result.as_ref().map(NestedResult::message).unwrap_or_default();
        if text.len() > NESTED_RESULT_BYTES {
            text.truncate(text.floor_char_boundary(NESTED_RESULT_BYTES));
            text.push('…');
        }
        let content = Vec::from_iter((!text.is_empty()).then(|| content::output(&text)));
        self.end(shown, result.is_none_or(|result| result.error.is_some()), content);
    }
}
