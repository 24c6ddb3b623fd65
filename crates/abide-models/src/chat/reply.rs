//! Reading a stream of chunks. The reply is whole once one of them has given a finish reason.

use abide_agent::{Block, ModelError, Piece};
use sse_stream::Sse;

use super::{
    calls::Calls,
    chunk::{Chunk, Delta, ReasoningField},
    details::Details,
};
use crate::reply::{Decoder, Draft, Report, Stage};

const USAGE: Report = Report {
    input: &["/prompt_tokens"],
    input_includes_cache: true,
    cache_read: &["/prompt_tokens_details/cached_tokens", "/prompt_cache_hit_tokens"],
    cache_write: &["/prompt_tokens_details/cache_write_tokens"],
    output: &["/completion_tokens"],
    thinking: &[],
};

#[derive(Default)]
pub(crate) struct Reader {
    calls: Calls,
    details: Details,
}

impl Decoder for Reader {
    fn add(&mut self, event: &Sse, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let chunk = match draft.parse::<Chunk>(event) {
            Ok(Some(chunk)) => chunk,
            // This format's own events have no name.
            Err(error) if event.is_message() => return Err(error),
            _ => return Ok(()),
        };
        draft.counters.update(&chunk.usage, &USAGE);
        if chunk.is_error() {
            return Err(draft.failure(event));
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(delta) = choice.delta {
            self.add_delta(delta, draft);
        }
        choice.finish_reason.iter().for_each(|reason| finish(reason, draft));
        if draft.stage == Stage::Finished {
            draft.blocks.extend(self.details.take());
        }
        Ok(())
    }
}

impl Reader {
    fn add_delta(&mut self, delta: Delta, draft: &mut Draft<'_>) {
        // Some servers send the same reasoning under both names.
        let reasoning =
            [(ReasoningField::ReasoningContent, delta.reasoning_content), (ReasoningField::Reasoning, delta.reasoning)]
                .into_iter()
                .find_map(|(field, more)| Some((field, more.filter(|more| !more.is_empty())?)));
        if let Some((field, more)) = reasoning {
            draft.show(Piece::Thinking(&more));
            match draft.blocks.last_mut() {
                Some(Block::Thinking { text, .. }) => *text += &more,
                _ => draft.blocks.push(Block::Thinking { text: more, opaque: field.to_opaque() }),
            }
        }
        draft.bytes += self.details.add(delta.reasoning_details);
        for more in [delta.content, delta.refusal].into_iter().flatten().filter(|more| !more.is_empty()) {
            draft.show(Piece::Text(&more));
            match draft.blocks.last_mut() {
                Some(Block::Text(text)) => *text += &more,
                _ => draft.blocks.push(Block::Text(more)),
            }
        }
        for fragment in delta.tool_calls.into_iter().flatten() {
            draft.bytes += self.calls.add(fragment, &mut draft.blocks);
        }
    }
}

fn finish(reason: &str, draft: &mut Draft<'_>) {
    match reason {
        "" => return,
        "content_filter" => draft.stopped = Some(draft.endpoint.refused("stopped the reply with its content filter")),
        "error" | "abort" | "insufficient_system_resource" => {
            let why = format!("failed in mid-reply, with finish reason {reason:?}");
            draft.stopped = Some(draft.endpoint.transient(why));
        }
        "length" | "max_tokens" | "model_length" => draft.hit_output_limit = true,
        _ => {}
    }
    draft.stage = Stage::Finished;
}
