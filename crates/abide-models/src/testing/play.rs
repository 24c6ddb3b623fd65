//! Turning a script into a response.

use std::{future, io};

use axum::{
    body::{Body, Bytes},
    response::Response,
};
use futures_util::{Stream, StreamExt, stream};
use serde_json::Value;

use super::{
    ChatRequest, Script,
    formats::{self, Answer, Format, Part, Usage, Written},
    notary::Notary,
    script::{Action, Step},
};

/// The response, whose body ends early if `stopped` completes.
pub(super) fn play(
    script: Script,
    request: &ChatRequest,
    notary: &Notary,
    stopped: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let Script { status, headers, steps, usage } = script;
    let usage = usage.unwrap_or(Usage { input: request.tokens(), output: steps.len() as u64 });
    let mut writer = Writer {
        format: formats::of(request.api),
        answer: Answer { request, notary, usage, closed: Vec::new() },
        open: None,
        begun: false,
        finished: false,
        actions: Vec::new(),
    };
    for step in steps {
        match step {
            Step::Add(part, piece) => writer.add(part, &piece),
            Step::Finish(reason) => writer.finish(Some(&reason)),
            Step::Error { code, message } => {
                writer.actions.push(Action::Send(writer.format.error(status, &code, &message).to_string().into()));
            }
            Step::Do(action) => writer.actions.push(action),
        }
    }
    let response = headers.iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
    let body = Body::from_stream(run(writer.end()).take_until(stopped));
    response.status(status).body(body).expect("the script's status and headers are valid")
}

/// Keeps track of which part is open, so that a format only has to spell events.
struct Writer<'a> {
    format: &'static dyn Format,
    answer: Answer<'a>,
    open: Option<Written>,
    begun: bool,
    finished: bool,
    actions: Vec<Action>,
}

impl Writer<'_> {
    fn add(&mut self, part: Part, piece: &str) {
        let mut open = match self.open.take_if(|open| open.part == part) {
            Some(open) => open,
            None => {
                self.close();
                let open = Written { part, content: String::new() };
                self.send(self.format.open(&self.answer, &open));
                open
            }
        };
        if !piece.is_empty() || !matches!(open.part, Part::Call { .. }) {
            open.content += piece;
            self.send(self.format.delta(&self.answer, &open, piece));
        }
        self.open = Some(open);
    }

    /// Leaves the stream between parts. It begins only now, so that a script of raw bytes is nothing else.
    fn close(&mut self) {
        if !std::mem::replace(&mut self.begun, true) {
            self.send(self.format.begin(&self.answer));
        }
        if let Some(open) = self.open.take() {
            self.send(self.format.close(&self.answer, &open));
            self.answer.closed.push(open);
        }
    }

    fn finish(&mut self, reason: Option<&str>) {
        self.close();
        let reason = reason.unwrap_or(if self.answer.has_calls() { "tool_calls" } else { "stop" });
        self.send([self.format.finish(&self.answer, reason)]);
        self.finished = true;
    }

    fn end(mut self) -> Vec<Action> {
        if !self.finished {
            self.finish(None);
        }
        self.send(self.format.end(&self.answer));
        self.actions
    }

    fn send(&mut self, events: impl IntoIterator<Item = Value>) {
        let frame = |event: Value| match (&event, event["type"].as_str()) {
            (Value::String(word), _) => format!("data: {word}\n\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {event}\n\n"),
            (_, None) => format!("data: {event}\n\n"),
        };
        self.actions.extend(events.into_iter().map(|event| Action::Send(frame(event).into())));
    }
}

fn run(actions: Vec<Action>) -> impl Stream<Item = io::Result<Bytes>> {
    let actions = actions.into_iter().take_while(|action| !matches!(action, Action::Close));
    stream::iter(actions).flat_map(|action| {
        let times = if matches!(action, Action::Repeat(..)) { usize::MAX } else { 1 };
        stream::repeat(action).take(times).then(act)
    })
}

async fn act(action: Action) -> io::Result<Bytes> {
    match action {
        Action::Send(bytes) => return Ok(bytes),
        Action::Repeat(bytes, interval) => {
            tokio::time::sleep(interval).await;
            return Ok(bytes);
        }
        Action::Cut => {
            // The connection flushes what came before only when the body has nothing ready.
            tokio::task::yield_now().await;
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Action::Pause(gate) => gate.pass().await,
        Action::Hang => future::pending().await,
        Action::Close => {}
    }
    Ok(Bytes::new())
}
