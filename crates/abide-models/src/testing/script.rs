//! What the server answers.

use std::time::Duration;

use axum::body::Bytes;
use serde_json::Value;

use super::{
    Gate,
    formats::{Part, Usage, chat},
};

/// One answer of a [`ChatServer`](super::ChatServer), step by step.
///
/// It is sent in whichever format the request came in. A stream ends as a real one does, with a finish reason, usage
/// and the terminal event, unless a step says otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Script {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) steps: Vec<Step>,
    pub(super) usage: Option<Usage>,
}

/// A step whose bytes may depend on the format.
#[derive(Clone, Debug)]
pub(super) enum Step {
    /// More of a part. It starts one, unless the part before is of the same kind.
    Add(Part, String),
    Finish(String),
    Error {
        code: String,
        message: String,
    },
    Do(Action),
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Send(Bytes),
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
        Self { status, headers: Vec::new(), steps: Vec::new(), usage: None }
    }

    /// An HTTP error, in the format's shape.
    pub fn error(status: u16, code: &str, message: &str) -> Self {
        let error = Step::Error { code: code.into(), message: message.into() };
        Self::status(status).header("content-type", "application/json").step(error).close()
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
        self.step(Step::Add(Part::Text, piece.as_ref().into()))
    }

    /// Sends one piece of reasoning, which is signed where the format and model do that.
    pub fn reasoning(self, piece: impl AsRef<str>) -> Self {
        self.step(Step::Add(Part::Reasoning, piece.as_ref().into()))
    }

    /// Sends a call with its arguments in fragments. They may be a JSON value or any text. The call's id is
    /// `call_{ordinal}_{index}`, from the request's ordinal and the number of calls before it in this reply.
    pub fn call(self, name: &str, arguments: impl ToString) -> Self {
        let index = self
            .steps
            .iter()
            .filter(|step| matches!(step, Step::Add(Part::Call { .. }, piece) if piece.is_empty()))
            .count();
        let call = Part::Call { index, name: name.into() };
        let characters: Vec<char> = arguments.to_string().chars().collect();
        let fragments = characters.chunks(characters.len().div_ceil(8).max(3)).map(String::from_iter);
        [String::new()]
            .into_iter()
            .chain(fragments)
            .fold(self, |script, piece| script.step(Step::Add(call.clone(), piece)))
    }

    /// Sends a finish reason. Without this step it is `tool_calls` after a [`call`](Self::call), or else `stop`. Those
    /// two, `length` and `content_filter` are translated for other formats, and any other is sent as it is.
    pub fn finish(self, reason: &str) -> Self {
        self.step(Step::Finish(reason.into()))
    }

    /// Sets the usage that the stream ends with. Without it, input is the request's
    /// [tokens](super::ChatRequest::tokens) and output is a token a step.
    pub fn usage(mut self, input: u64, output: u64) -> Self {
        self.usage = Some(Usage { input, output });
        self
    }

    /// Sends a Chat Completions chunk that holds this delta.
    pub fn delta(self, delta: Value) -> Self {
        self.chunk(chat::choice(delta, None))
    }

    /// Sends this chunk, such as an error in mid-stream.
    pub fn chunk(self, chunk: Value) -> Self {
        self.raw(format!("data: {chunk}\n\n"))
    }

    /// Sends these bytes as they are, in an HTTP chunk of their own.
    pub fn raw(self, bytes: impl AsRef<[u8]>) -> Self {
        self.act(Action::Send(Bytes::copy_from_slice(bytes.as_ref())))
    }

    /// Sends nothing more until the gate is released.
    pub fn pause(self, gate: &Gate) -> Self {
        self.act(Action::Pause(gate.clone()))
    }

    /// Sends nothing more, and keeps the connection open for ever.
    pub fn hang(self) -> Self {
        self.act(Action::Hang)
    }

    /// Sends these bytes again and again for ever, with this interval between.
    pub fn repeat(self, bytes: impl AsRef<[u8]>, interval: Duration) -> Self {
        self.act(Action::Repeat(Bytes::copy_from_slice(bytes.as_ref()), interval))
    }

    /// Breaks the connection here.
    pub fn cut(self) -> Self {
        self.act(Action::Cut)
    }

    /// Ends the HTTP body here in good order, without the usual ending of a stream.
    pub fn close(self) -> Self {
        self.act(Action::Close)
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn act(self, action: Action) -> Self {
        self.step(Step::Do(action))
    }
}
