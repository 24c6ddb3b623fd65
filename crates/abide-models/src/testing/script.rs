//! What the server answers.

use std::{future, io, time::Duration};

use axum::{
    body::{Body, Bytes},
    response::Response,
};
use futures_util::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::{ChatRequest, Gate};

/// One answer of a [`ChatServer`](super::ChatServer), step by step.
///
/// A stream ends as a real one does, with a finish reason, usage and `[DONE]`, unless a step says otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Script {
    status: u16,
    headers: Vec<(String, String)>,
    steps: Vec<Step>,
    calls: usize,
    finished: bool,
    usage: Option<Value>,
}

#[derive(Clone, Debug)]
enum Step {
    Send(Bytes),
    /// The start of a call, whose id depends on the request.
    OpenCall {
        index: usize,
        name: String,
    },
    Pause(Gate),
    Repeat(Bytes, Duration),
    Hang,
    Cut,
    Close,
}

impl Default for Script {
    fn default() -> Self {
        Self::new()
    }
}

impl Script {
    /// A stream with nothing in it yet.
    pub fn new() -> Self {
        Self::status(200).header("content-type", "text/event-stream")
    }

    /// A response with this status and no headers, for [`raw`](Self::raw) to fill and [`close`](Self::close) to end.
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), steps: Vec::new(), calls: 0, finished: false, usage: None }
    }

    /// An HTTP error in OpenAI's shape.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        let kind = if status >= 500 { "server_error" } else { "invalid_request_error" };
        Self::json(status, json!({ "error": { "message": message, "type": kind, "param": null, "code": code } }))
    }

    /// A whole JSON response.
    pub fn json(status: u16, body: Value) -> Self {
        Self::status(status).header("content-type", "application/json").raw(body.to_string()).close()
    }

    /// Adds a response header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sends one piece of text.
    pub fn text(self, piece: impl AsRef<str>) -> Self {
        self.delta(json!({ "content": piece.as_ref() }))
    }

    /// Sends one piece of reasoning, as `reasoning_content`.
    pub fn reasoning(self, piece: impl AsRef<str>) -> Self {
        self.delta(json!({ "reasoning_content": piece.as_ref() }))
    }

    /// Sends a call with its arguments in fragments. They may be a JSON value or any text. The call's id is
    /// `call_{ordinal}_{index}`, from the request's ordinal and the number of calls before it in this reply.
    pub fn call(mut self, name: &str, arguments: impl ToString) -> Self {
        let index = self.calls;
        self.calls += 1;
        let characters: Vec<char> = arguments.to_string().chars().collect();
        let fragments = characters.chunks(characters.len().div_ceil(8).max(3)).map(String::from_iter);
        fragments.fold(self.step(Step::OpenCall { index, name: name.into() }), |script, fragment| {
            script.delta(json!({ "tool_calls": [{ "index": index, "function": { "arguments": fragment } }] }))
        })
    }

    /// Sends a finish reason. Without this step it is `tool_calls` after a [`call`](Self::call), or else `stop`.
    pub fn finish(mut self, reason: &str) -> Self {
        self.finished = true;
        self.chunk(choice(json!({}), Some(reason)))
    }

    /// Sets the usage that the stream ends with. Without it, input is [`ChatRequest::tokens`] and output is a token
    /// a step.
    pub fn usage(mut self, input: u64, output: u64) -> Self {
        self.usage = Some(usage(input, output));
        self
    }

    /// Sends a chunk that holds this delta.
    pub fn delta(self, delta: Value) -> Self {
        self.chunk(choice(delta, None))
    }

    /// Sends this chunk, such as an error in mid-stream.
    pub fn chunk(self, chunk: Value) -> Self {
        self.step(Step::Send(event(&chunk)))
    }

    /// Sends these bytes as they are, in an HTTP chunk of their own.
    pub fn raw(self, bytes: impl AsRef<[u8]>) -> Self {
        self.step(Step::Send(Bytes::copy_from_slice(bytes.as_ref())))
    }

    /// Sends nothing more until the gate is released.
    pub fn pause(self, gate: &Gate) -> Self {
        self.step(Step::Pause(gate.clone()))
    }

    /// Sends nothing more, and keeps the connection open for ever.
    pub fn hang(self) -> Self {
        self.step(Step::Hang)
    }

    /// Sends these bytes again and again for ever, with this interval between.
    pub fn repeat(self, bytes: impl AsRef<[u8]>, interval: Duration) -> Self {
        self.step(Step::Repeat(Bytes::copy_from_slice(bytes.as_ref()), interval))
    }

    /// Breaks the connection here.
    pub fn cut(self) -> Self {
        self.step(Step::Cut)
    }

    /// Ends the HTTP body here in good order, without the usual ending of a stream.
    pub fn close(self) -> Self {
        self.step(Step::Close)
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn with_ending(mut self, request: &ChatRequest) -> Self {
        let usage = self.usage.take().unwrap_or_else(|| usage(request.tokens(), self.steps.len() as u64));
        if !self.finished {
            let reason = if self.calls > 0 { "tool_calls" } else { "stop" };
            self = self.finish(reason);
        }
        if request.json["stream_options"]["include_usage"] == true {
            self = self.chunk(json!({ "object": "chat.completion.chunk", "choices": [], "usage": usage }));
        }
        self.raw("data: [DONE]\n\n")
    }

    /// The response, whose body ends early if `stopped` completes.
    pub(super) fn play(self, request: &ChatRequest, stopped: impl Future<Output = ()> + Send + 'static) -> Response {
        let Self { status, headers, steps, .. } = self.with_ending(request);
        let response = headers.iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
        let body = Body::from_stream(run(steps, request.ordinal).take_until(stopped));
        response.status(status).body(body).expect("the script's status and headers are valid")
    }
}

fn run(steps: Vec<Step>, ordinal: usize) -> impl Stream<Item = io::Result<Bytes>> {
    let steps = steps.into_iter().take_while(|step| !matches!(step, Step::Close));
    stream::iter(steps).flat_map(move |step| {
        let times = if matches!(step, Step::Repeat(..)) { usize::MAX } else { 1 };
        stream::repeat(step).take(times).then(move |step| step.run(ordinal))
    })
}

impl Step {
    async fn run(self, ordinal: usize) -> io::Result<Bytes> {
        match self {
            Self::Send(bytes) => return Ok(bytes),
            Self::OpenCall { index, name } => {
                let (id, function) = (format!("call_{ordinal}_{index}"), json!({ "name": name, "arguments": "" }));
                let call = json!({ "index": index, "id": id, "type": "function", "function": function });
                return Ok(event(&choice(json!({ "tool_calls": [call] }), None)));
            }
            Self::Repeat(bytes, interval) => {
                tokio::time::sleep(interval).await;
                return Ok(bytes);
            }
            Self::Cut => {
                // The connection flushes what came before only when the body has nothing ready.
                tokio::task::yield_now().await;
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            Self::Pause(gate) => gate.pass().await,
            Self::Hang => future::pending().await,
            Self::Close => {}
        }
        Ok(Bytes::new())
    }
}

fn choice(delta: Value, finish_reason: Option<&str>) -> Value {
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish_reason });
    json!({ "object": "chat.completion.chunk", "choices": [choice] })
}

fn usage(input: u64, output: u64) -> Value {
    json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input.saturating_add(output) })
}

fn event(data: &Value) -> Bytes {
    format!("data: {data}\n\n").into()
}
