//! Spans under the names of OpenTelemetry's conventions for generative AI. Those are still changing, so all are here.

use abide_harness::{ModelError, ModelId, Reply, Span, Stop, Timestamp, Usage, Work, outcome_of};

use super::protocol::{self, Attribute, KIND_CLIENT, KIND_INTERNAL, Status};

/// What differs between the sorts of span.
struct Operation {
    name: &'static str,
    subject: Option<String>,
    kind: i32,
    attributes: Vec<Attribute>,
    error: Option<String>,
}

pub(super) fn encode(span: Span<'_>) -> Option<protocol::Span> {
    let Operation { name, subject, kind, mut attributes, error } = match span.work {
        Work::Run { failure } => run(span.conversation != span.conversation.tree.root(), failure),
        Work::Request { model, response } => request(model, response),
        Work::Call { task, tool, error } => {
            let mut attributes =
                vec![Attribute::text("gen_ai.tool.call.id", task), Attribute::text("gen_ai.tool.type", "function")];
            attributes.extend(tool.iter().map(|tool| Attribute::text("gen_ai.tool.name", tool)));
            let error = error.and_then(|error| Some(serde_json::to_value(error).ok()?.as_str()?.into()));
            Operation { name: "execute_tool", subject: tool, kind: KIND_INTERNAL, attributes, error }
        }
        _ => return None,
    };
    attributes.push(Attribute::text("gen_ai.operation.name", name));
    attributes.push(Attribute::text("gen_ai.conversation.id", span.conversation));
    attributes.extend(error.iter().map(|error| Attribute::text("error.type", error)));
    Some(protocol::Span {
        trace_id: span.trace.to_be_bytes().into(),
        span_id: span.id.to_be_bytes().into(),
        parent_span_id: span.parent.map(|parent| parent.to_be_bytes().into()).unwrap_or_default(),
        name: subject.map_or_else(|| name.into(), |subject| format!("{name} {subject}")),
        kind,
        start_time_unix_nano: nanoseconds(span.start),
        end_time_unix_nano: nanoseconds(span.end.max(span.start)),
        attributes,
        status: error.map(|_| Status::ERROR),
    })
}

fn run(is_subagent: bool, failure: Option<String>) -> Operation {
    let agent = if is_subagent { "subagent" } else { "abide" };
    let attributes = vec![Attribute::text("gen_ai.agent.name", agent)];
    Operation { name: "invoke_agent", subject: Some(agent.into()), kind: KIND_INTERNAL, attributes, error: failure }
}

fn request(model: &ModelId, response: Option<&Result<Reply, ModelError>>) -> Operation {
    let mut attributes = vec![
        Attribute::text("gen_ai.provider.name", provider_name(&model.provider)),
        Attribute::text("gen_ai.request.model", &model.id),
    ];
    let error = match response {
        Some(Ok(reply)) => {
            let reason = match reply.stop {
                Stop::ToolUse => "tool_call",
                Stop::Length => "length",
                _ => "stop",
            };
            attributes.push(Attribute::text("gen_ai.response.model", &reply.model.id));
            attributes.push(Attribute::text("gen_ai.response.finish_reasons", reason).in_list());
            attributes.extend(usage(reply.usage));
            None
        }
        Some(Err(error)) => {
            attributes.extend(usage(error.usage).into_iter().filter(|_| error.usage != Usage::default()));
            Some(outcome_of(error.kind))
        }
        None => Some("cancelled"),
    };
    let error = error.map(Into::into);
    Operation { name: "chat", subject: Some(model.id.clone()), kind: KIND_CLIENT, attributes, error }
}

/// The conventions count cached tokens among the input.
fn usage(usage: Usage) -> Vec<Attribute> {
    let mut attributes = vec![
        Attribute::count("gen_ai.usage.input_tokens", usage.tokens().saturating_sub(usage.output)),
        Attribute::count("gen_ai.usage.output_tokens", usage.output),
        Attribute::count("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
        Attribute::count("gen_ai.usage.cache_creation.input_tokens", usage.cache_write),
    ];
    attributes.extend((usage.cost > 0.0).then(|| Attribute::amount("abide.usage.dollars", usage.cost)));
    attributes
}

fn provider_name(provider: &str) -> &str {
    match provider {
        "google" | "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    }
}

fn nanoseconds(at: Timestamp) -> u64 {
    u64::try_from(at.0).unwrap_or_default().saturating_mul(1_000_000)
}
