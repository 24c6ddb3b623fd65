//! Writing one assistant's message as chunks, so that the page is told nothing twice.

use std::collections::BTreeSet;

use abide_harness::{Approval, Block, CallError, Entry, Reply, ToolResult, ToolUse};
use serde_json::{Value, json};

/// The chunks of one message, and what the page has of it.
#[derive(Default)]
pub(super) struct Chunks {
    is_for_guests: bool,
    ready: String,
    is_in_step: bool,
    reasoning: Growing,
    text: Growing,
    parts: u32,
    /// The calls of the latest reply that the page has not been told of.
    unannounced: Vec<ToolUse>,
    announced: BTreeSet<String>,
    ended: BTreeSet<String>,
    /// The calls that a person was asked about on the page, and denied.
    denied: BTreeSet<String>,
}

#[derive(Default)]
struct Growing {
    told: String,
    /// The id of its part, while that is open.
    part: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Reasoning,
    Text,
}

impl Sort {
    fn chunk(self, event: &str, part: u32) -> Value {
        let name = if self == Self::Text { "text" } else { "reasoning" };
        json!({ "type": format!("{name}-{event}"), "id": part.to_string() })
    }
}

impl Chunks {
    pub(super) fn new(is_for_guests: bool) -> Self {
        Self { is_for_guests, ..Self::default() }
    }

    /// For a page that has these parts already.
    pub(super) fn after(self, parts: &[Value]) -> Self {
        let mut chunks = self;
        for part in parts {
            let Some(id) = part["toolCallId"].as_str() else { continue };
            chunks.announced.insert(id.into());
            chunks.ended.extend(part["state"].as_str().filter(|state| state.starts_with("output-")).map(|_| id.into()));
            chunks.denied.extend((part["approval"]["approved"] == false).then(|| id.into()));
        }
        chunks
    }

    /// Compact JSON has no line breaks, so it is one `data` line whatever text it holds.
    pub(super) fn send(&mut self, chunk: &Value) {
        self.ready.extend(["data: ", &chunk.to_string(), "\n\n"]);
    }

    pub(super) fn take(&mut self) -> String {
        std::mem::take(&mut self.ready)
    }

    pub(super) fn is_announced(&self, call: &str) -> bool {
        self.announced.contains(call)
    }

    /// Brings the page up to a reply as far as it has streamed. If that is another attempt's, the first is taken back.
    pub(super) fn stream(&mut self, reasoning: &str, text: &str) {
        if !text.starts_with(&self.text.told) || !reasoning.starts_with(&self.reasoning.told) {
            self.send(&json!({ "type": "reset-step" }));
            (self.reasoning, self.text) = Default::default();
        }
        if self.reasoning.told.is_empty() && self.text.told.is_empty() && !self.is_in_step {
            self.start_step();
        }
        self.extend(Sort::Reasoning, reasoning);
        if !text.is_empty() {
            self.close(Sort::Reasoning);
        }
        self.extend(Sort::Text, text);
    }

    /// Tells the rest of a reply that is stored. Its calls are told as they begin.
    pub(super) fn reply(&mut self, reply: &Reply) {
        let mut reasoning = reasoning_of(reply);
        // A provider may store a summary of other words than it streamed.
        if !reasoning.starts_with(&self.reasoning.told) {
            reasoning.clone_from(&self.reasoning.told);
        }
        self.stream(&reasoning, &reply.text());
        self.end_step();
        self.expect_calls_of(reply);
    }

    pub(super) fn expect_calls_of(&mut self, reply: &Reply) {
        let calls = reply.calls().filter(|call| !self.announced.contains(&call.id));
        self.unannounced = calls.map(|call| call.tool_use()).collect();
    }

    /// A page sends an approval only once all of a step's calls are answered, so one that waits its turn is not shown.
    pub(super) fn announce(&mut self, id: &str) {
        if let Some(place) = self.unannounced.iter().position(|call| call.id == id) {
            let call = self.unannounced.remove(place);
            self.show_call(&call.id, &call.tool, &call.arguments);
        }
    }

    fn show_call(&mut self, id: &str, tool: &str, input: &Value) {
        if self.announced.insert(id.into()) {
            // The page is not to run it.
            self.send(&json!({
                "type": "tool-input-available", "toolCallId": id, "toolName": tool, "input": input, "providerExecuted": true,
            }));
        }
    }

    pub(super) fn result(&mut self, entry: &Entry) {
        let Some(result) = entry.result() else { return };
        self.announce(&result.call);
        self.end_call(&result.call, outcome_of(entry, self.is_for_guests));
    }

    pub(super) fn end_call(&mut self, id: &str, outcome: Result<Value, String>) {
        if !self.announced.contains(id) || !self.ended.insert(id.into()) {
            return;
        }
        self.send(&match outcome {
            Ok(output) => json!({ "type": "tool-output-available", "toolCallId": id, "output": output }),
            Err(_) if self.denied.contains(id) => json!({ "type": "tool-output-denied", "toolCallId": id }),
            Err(why) => json!({ "type": "tool-output-error", "toolCallId": id, "errorText": why }),
        });
    }

    /// Asks about one of the reply's own calls.
    pub(super) fn ask(&mut self, call: &str, approval: &Approval) {
        // A hook may have changed the arguments, and a person must approve those that will run.
        self.unannounced.retain(|other| other.id != call);
        self.announced.remove(call);
        self.show_call(call, &approval.tool, &approval.arguments);
        self.send(&json!({
            "type": "tool-approval-request", "toolCallId": call, "approvalId": approval.id, "reason": approval.reason,
        }));
    }

    /// Asks in a step of its own, where no unfinished call keeps the page from sending the answers.
    pub(super) fn ask_apart(&mut self, approvals: &[&Approval]) {
        self.start_step();
        approvals.iter().for_each(|approval| self.ask(&approval.id.to_string(), approval));
        self.end_step();
    }

    /// Ends the stream with this chunk.
    pub(super) fn finish(&mut self, last: &Value) {
        self.end_step();
        self.send(last);
        self.ready.push_str("data: [DONE]\n\n");
    }

    fn start_step(&mut self) {
        self.send(&json!({ "type": "start-step" }));
        self.is_in_step = true;
    }

    fn end_step(&mut self) {
        self.close(Sort::Reasoning);
        self.close(Sort::Text);
        (self.reasoning, self.text) = Default::default();
        if std::mem::take(&mut self.is_in_step) {
            self.send(&json!({ "type": "finish-step" }));
        }
    }

    fn growing(&mut self, sort: Sort) -> &mut Growing {
        if sort == Sort::Text { &mut self.text } else { &mut self.reasoning }
    }

    fn extend(&mut self, sort: Sort, whole: &str) {
        let Some(new) = whole.get(self.growing(sort).told.len()..).filter(|new| !new.is_empty()) else { return };
        self.growing(sort).told.push_str(new);
        let part = self.growing(sort).part.unwrap_or_else(|| {
            self.parts += 1;
            self.send(&sort.chunk("start", self.parts));
            self.parts
        });
        self.growing(sort).part = Some(part);
        let mut delta = sort.chunk("delta", part);
        delta["delta"] = new.into();
        self.send(&delta);
    }

    fn close(&mut self, sort: Sort) {
        if let Some(part) = self.growing(sort).part.take() {
            self.send(&sort.chunk("end", part));
        }
    }
}

pub(super) fn reasoning_of(reply: &Reply) -> String {
    let texts = reply.blocks.iter().filter_map(|block| match block {
        Block::Thinking { text, .. } => Some(text.as_str()),
        _ => None,
    });
    texts.collect()
}

/// What a page shows of the result that an entry holds: its value if it has one, and otherwise its text. Guests are
/// not told why a call failed, since that may quote a provider or name the server's paths.
pub(super) fn outcome_of(entry: &Entry, is_for_guests: bool) -> Result<Value, String> {
    let late = entry.late_result();
    let result = late.as_ref().or(entry.result());
    let text = || result.map(ToolResult::text).unwrap_or_default();
    match result.and_then(|result| result.error) {
        None => Ok(entry.tool_value().cloned().unwrap_or_else(|| text().into())),
        Some(CallError::Pending) => Ok("It waits for a person.".into()),
        Some(CallError::Blocked) if is_for_guests => Err("It was not allowed.".into()),
        Some(_) if is_for_guests => Err("It failed.".into()),
        Some(_) => Err(text()),
    }
}
