//! Gathers streamed chunks into a reply, which counts as finished only once the server has given a reason.

use std::time::Duration;

use abide_agent::{Block, ModelError, Piece, Stop, ToolSpec, Usage};
use sse_stream::Sse;

use super::{
    calls::Calls,
    chunk::{Chunk, Counters, Delta, ReasoningField},
};
use crate::{
    catalog::Known,
    http::{Endpoint, Events, Failure, parse_json},
    portable,
};

/// Many times what any model can write.
const MAX_REPLY_MIB: usize = 16;
const MAX_BLOCKS: usize = 10_000;
/// Usage follows the finish reason at once. A finished reply is not held up for long without it.
const USAGE_TIMEOUT: Duration = Duration::from_secs(5);

type Sink<'a> = dyn for<'b> FnMut(Piece<'b>) + Send + 'a;

pub(super) struct PartialReply<'a> {
    endpoint: &'a Endpoint,
    blocks: Vec<Block>,
    bytes: usize,
    calls: Calls,
    counters: Counters,
    finished: bool,
    hit_output_limit: bool,
}

impl<'a> PartialReply<'a> {
    pub(super) fn new(endpoint: &'a Endpoint) -> Self {
        Self {
            endpoint,
            blocks: Vec::new(),
            bytes: 0,
            calls: Calls::default(),
            counters: Counters::default(),
            finished: false,
            hit_output_limit: false,
        }
    }

    /// Reads the stream to its end, and says why the model stopped.
    pub(super) async fn read(&mut self, mut events: Events<'_>, sink: &mut Sink<'_>) -> Result<Stop, ModelError> {
        loop {
            let event = match events.next().await {
                Ok(Some(event)) if event.data.as_deref().map(str::trim) != Some("[DONE]") => event,
                Err(error) if !self.finished => return Err(error),
                _ => return self.stop(),
            };
            let before = (self.bytes, self.finished);
            self.add_event(&event, sink)?;
            if self.bytes > MAX_REPLY_MIB << 20 || self.blocks.len() > MAX_BLOCKS {
                return Err(self.endpoint.refused(format_args!(
                    "sent a reply of more than {MAX_REPLY_MIB} MiB or {MAX_BLOCKS} parts; set an output limit"
                )));
            }
            match (self.bytes, self.finished) {
                now if now == before => {}
                (_, true) => events.wait_at_most(USAGE_TIMEOUT),
                (_, false) => events.progressed(),
            }
        }
    }

    pub(super) fn usage(&self, model: Option<&Known>) -> Usage {
        self.counters.usage(|usage| model.map_or(0.0, |model| model.cost(usage)))
    }

    /// The blocks, with tools that were offered under another name called by their own.
    pub(super) fn into_blocks(mut self, tools: &[ToolSpec]) -> Vec<Block> {
        for block in &mut self.blocks {
            if let Block::Call(call) = block
                && let Some(tool) = tools.iter().find(|tool| portable::tool_name(&tool.name) == call.name)
            {
                call.name.clone_from(&tool.name);
            }
        }
        self.blocks
    }

    fn add_event(&mut self, event: &Sse, sink: &mut Sink<'_>) -> Result<(), ModelError> {
        let data = event.data.as_deref().unwrap_or_default().trim();
        let failure = || Failure::of_event(data).explain(self.endpoint);
        if event.event.as_deref() == Some("error") {
            return Err(failure());
        }
        let chunk = match parse_json::<Chunk>(data) {
            Ok(chunk) => chunk,
            // Skipping a damaged chunk would leave a hole in the text or the arguments.
            Err(error) if event.is_message() && data.starts_with('{') => {
                let cause = self.endpoint.quote(&error.to_string());
                return Err(self.endpoint.transient(format_args!("sent a malformed chunk: {cause}")));
            }
            Err(_) => return Ok(()),
        };
        if let Some(usage) = &chunk.usage {
            self.counters.update(usage);
        }
        if chunk.is_error() {
            return Err(failure());
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(delta) = choice.delta {
            self.add_delta(delta, sink);
        }
        choice.finish_reason.map_or(Ok(()), |reason| self.finish(&reason))
    }

    fn add_delta(&mut self, delta: Delta, sink: &mut Sink<'_>) {
        // Some servers send the same reasoning under both names.
        let reasoning =
            [(ReasoningField::ReasoningContent, delta.reasoning_content), (ReasoningField::Reasoning, delta.reasoning)]
                .into_iter()
                .find_map(|(field, more)| Some((field, more.filter(|more| !more.is_empty())?)));
        if let Some((field, more)) = reasoning {
            sink(Piece::Thinking(&more));
            self.bytes += more.len();
            match self.blocks.last_mut() {
                Some(Block::Thinking { text, .. }) => *text += &more,
                _ => self.blocks.push(Block::Thinking { text: more, opaque: field.to_opaque() }),
            }
        }
        for more in [delta.content, delta.refusal].into_iter().flatten().filter(|more| !more.is_empty()) {
            sink(Piece::Text(&more));
            self.bytes += more.len();
            match self.blocks.last_mut() {
                Some(Block::Text(text)) => *text += &more,
                _ => self.blocks.push(Block::Text(more)),
            }
        }
        for fragment in delta.tool_calls.into_iter().flatten() {
            self.bytes += self.calls.add(fragment, &mut self.blocks);
        }
    }

    fn finish(&mut self, reason: &str) -> Result<(), ModelError> {
        match reason {
            "" => return Ok(()),
            "content_filter" => return Err(self.endpoint.refused("stopped the reply with its content filter")),
            "error" | "abort" | "insufficient_system_resource" => {
                return Err(self
                    .endpoint
                    .transient(format_args!("failed in mid-reply, with finish reason {reason:?}")));
            }
            "length" | "max_tokens" | "model_length" => self.hit_output_limit = true,
            _ => {}
        }
        self.finished = true;
        Ok(())
    }

    /// The calls decide between `End` and `ToolUse`, since some servers say `stop` either way.
    fn stop(&self) -> Result<Stop, ModelError> {
        if !self.finished {
            Err(self.endpoint.transient("did not finish its reply: the stream ended without a finish reason"))
        } else if self.hit_output_limit {
            Ok(Stop::Length)
        } else if self.calls.is_empty() {
            Ok(Stop::End)
        } else {
            Ok(Stop::ToolUse)
        }
    }
}
