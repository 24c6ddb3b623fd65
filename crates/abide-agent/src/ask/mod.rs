//! Asking a model. This is the only code that does, so no request can miss the gate or a budget.

mod cut_off;
mod fallback;
mod retry;

use abide_core::{Error, Failure, Reader, TaskContext, is_default};
use abide_vocabulary::{
    Block, Departure, Model, ModelError, ModelErrorKind, ModelId, ModelRequest, Piece, Reply, Stop, check_depth, tokens,
};
use tokio::time::Instant;
use tracing::Instrument;

pub use self::retry::Retry;
pub(crate) use self::{cut_off::CutOff, fallback::next_attempt};
use crate::{
    budget::{self, Reservation},
    meters::Meters,
    providers::Providers,
    scene::{Scene, contain},
    trace::RequestSpan,
};

/// What a provider made of a request.
pub(crate) type Response = Result<Reply, ModelError>;

/// Takes a reply's pieces as they stream in.
pub(crate) type Stream<'a> = dyn for<'p> FnMut(Piece<'p>) + Send + 'a;

pub(crate) enum Asked {
    /// The request was made. Keep its reservation until what it cost is booked.
    Made(Response, Option<Reservation>),
    /// It was not: a budget forbids it, or its model has no provider.
    Forbidden(Failure),
}

/// The key under which providers may cache the conversation at hand.
pub(crate) fn cache_key(reader: &Reader<'_>) -> Result<String, Error> {
    Ok(format!("{:016x}", reader.record(reader.conversation())?.nonce))
}

/// Makes one request. It is dropped as soon as the harness closes, since it can simply be made again.
pub(crate) async fn ask(
    task: &TaskContext,
    scene: &Scene,
    request: &ModelRequest,
    departure: &Departure,
    stream: &mut Stream<'_>,
) -> Result<Asked, Error> {
    task.gate().await?;
    let agent = scene.agent();
    let provider = match agent.providers.provider(&request.model) {
        Ok(provider) => provider,
        Err(failure) => return Ok(Asked::Forbidden(failure)),
    };
    let admission = Box::pin(budget::admit(task, &agent.providers, &agent.limits, &scene.terms.caps, request));
    let reservation = match unless_closing(task, admission).await? {
        Ok(reservation) => reservation,
        Err(failure) => return Ok(Asked::Forbidden(failure)),
    };

    let mut traced = RequestSpan::begin(task, &request.model).await?;
    let meters = task.service::<Meters>()?;
    let responding = async { Ok(departure.watch(respond(provider, &agent.providers, &meters, request, stream)).await) };
    let span = tracing::debug_span!("model_request", model = %request.model, messages = request.messages.len());
    let response = match unless_closing(task, contain(task.engine(), responding.instrument(span))).await? {
        Ok(Ok(reply)) => checked(reply, &request.model),
        Ok(Err(error)) => Err(error),
        Err(panic) => Err(broken_adapter(&request.model, &panic)),
    };
    traced.iter_mut().for_each(|span| span.end(Some(&response)));
    Ok(Asked::Made(response, reservation))
}

async fn unless_closing<T>(task: &TaskContext, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::select! {
        biased;
        result = work => result,
        () = task.closing() => Err(Error::Closed),
    }
}

async fn respond(
    provider: &dyn Model,
    providers: &Providers,
    meters: &Meters,
    request: &ModelRequest,
    stream: &mut Stream<'_>,
) -> Response {
    let started = Instant::now();
    let mut streamed_bytes = 0;
    let mut count = |piece: Piece<'_>| {
        let (Piece::Text(text) | Piece::Thinking(text)) = piece;
        streamed_bytes += text.len();
        stream(piece);
    };
    let mut response = provider.respond(request, &mut count).await;

    // A server that does not count, or a stream that breaks off before its count, must not be a way round a budget.
    let estimate = |output| providers.estimate(&request.model, tokens::of_request(request), output);
    match &mut response {
        Ok(reply) if is_default(&reply.usage) => reply.usage = estimate(tokens::of_blocks(&reply.blocks).tokens()),
        Err(error) if is_default(&error.usage) && streamed_bytes > 0 => {
            error.usage = estimate(tokens::in_bytes(streamed_bytes));
        }
        _ => {}
    }
    meters.count_request(&request.model.provider, &response, started.elapsed());
    response
}

/// Refuses a reply that its adapter should not have given. An entry that could not be read back would end its
/// conversation.
fn checked(reply: Reply, model: &ModelId) -> Response {
    if matches!(reply.stop, Stop::Aborted | Stop::Error(_)) {
        return Err(broken_adapter(model, "gave an unfinished reply"));
    }
    for block in &reply.blocks {
        if let Block::Thinking { opaque, .. } = block
            && let Err(why) = check_depth("its reasoning data", opaque)
        {
            return Err(broken_adapter(model, &format!("gave a reply that cannot be stored: {why}")));
        }
    }
    Ok(reply)
}

fn broken_adapter(model: &ModelId, what: &str) -> ModelError {
    ModelError::new(ModelErrorKind::Refused, format!("the adapter for {model} {what}"))
}
