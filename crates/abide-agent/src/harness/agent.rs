//! What the built-in tasks share: models, extensions and limits.

use std::sync::Arc;

use abide_core::{Error, Failure, TaskContext, is_default};
use parking_lot::RwLock;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Block, Conversation, Erasing, Invocation, Limits, Model, ModelError, ModelErrorKind, ModelId, ModelRequest, Models,
    Piece, Reply, Settings, Stop, Usage, budget,
    context::tokens,
    entry::check_depth,
    environment::{Environments, Mask, MaskCache},
    extension::{Callback, Registry, contain},
    ledger::Sums,
    meters::Meters,
    policy::Layer,
};

pub(crate) struct Agent {
    pub(super) models: Models,
    pub(super) default_model: Option<ModelId>,
    pub(super) default_fallbacks: Vec<ModelId>,
    pub(super) registry: RwLock<Arc<Registry>>,
    /// The kinds of task that belong to no extension.
    pub(super) reserved_tasks: Vec<&'static str>,
    pub(crate) environments: Option<Arc<dyn Environments>>,
    /// What the host requires of all conversations, if it has said.
    pub(crate) host: Option<Arc<Layer>>,
    pub(crate) when_shared: Arc<Layer>,
    pub(crate) sums: Sums,
    pub(crate) reservations: budget::Reservations,
    pub(crate) cut_off: crate::model::CutOff,
    pub(crate) erasure_hooks: Vec<Callback<Erasing, Conversation, ()>>,
    pub(crate) dormancy_tests: Vec<Callback<(), Conversation, bool>>,
    pub(crate) limits: Limits,
    pub(crate) meters: Meters,
    pub(super) masks: MaskCache,
}

impl Agent {
    pub(crate) fn registry(&self) -> Arc<Registry> {
        self.registry.read().clone()
    }

    /// The mask of the secrets as they are now.
    pub(crate) fn mask(&self) -> Mask {
        let of_environments = self.environments.iter().flat_map(|environments| environments.secrets());
        self.masks.of(of_environments.chain(self.models.secrets()).collect())
    }

    pub(crate) fn model_for<'a>(&'a self, settings: &'a Settings) -> Result<&'a ModelId, Failure> {
        let model = settings.model.as_ref().or(self.default_model.as_ref());
        let model = model.ok_or_else(|| Failure::new("no_model", "no model is set for this conversation"))?;
        self.provider(model).map(|_| model)
    }

    pub(crate) fn fallbacks_for<'a>(&'a self, settings: &'a Settings) -> &'a [ModelId] {
        settings.fallback_models.as_ref().unwrap_or(&self.default_fallbacks)
    }

    pub(crate) fn provider(&self, model: &ModelId) -> Result<&dyn Model, Failure> {
        self.models.get(&model.provider).map(|provider| &**provider).ok_or_else(|| {
            let known = self.models.providers().collect::<Vec<_>>().join(", ");
            let known = if known.is_empty() { "none is set up".into() } else { format!("there is {known}") };
            Failure::new(
                "no_model",
                format!("the model {model} needs a provider named {:?}, and {known}", model.provider),
            )
        })
    }

    /// What this much of a model would cost, if its prices are known.
    pub(crate) fn cost(&self, model: &ModelId, usage: &Usage) -> Option<f64> {
        self.models.get(&model.provider)?.cost(&model.id, usage)
    }

    /// The usage to book for a request whose provider stated none.
    pub(crate) fn estimate(&self, model: &ModelId, input: u64, output: u64) -> Usage {
        let usage = Usage { input, output, ..Usage::default() };
        Usage { cost: self.cost(model, &usage).unwrap_or(0.0), ..usage }.storable()
    }

    /// Makes one request, unless a budget forbids it. It is dropped as soon as the harness closes, since it can simply
    /// be made again. The caller keeps `reservation` until it has booked the cost.
    pub(crate) async fn ask(
        &self,
        task: &TaskContext,
        invocation: &Invocation,
        request: &ModelRequest,
        reservation: &mut Option<budget::Reservation>,
        stream: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Result<Result<Reply, ModelError>, Failure>, Error> {
        let provider = match self.provider(&request.model) {
            Ok(provider) => provider,
            Err(failure) => return Ok(Err(failure)),
        };
        let admitted = tokio::select! {
            biased;
            admitted = Box::pin(budget::admit(task, invocation, request)) => admitted?,
            () = task.closing() => return Err(Error::Closed),
        };
        match admitted {
            Ok(made) => *reservation = made,
            Err(failure) => return Ok(Err(failure)),
        }
        let respond = async {
            crate::model::set_has_left(true);
            let (started, mut streamed) = (Instant::now(), 0);
            let mut count = |piece: Piece<'_>| {
                let (Piece::Text(text) | Piece::Thinking(text)) = piece;
                streamed += text.len();
                stream(piece);
            };
            let mut response = provider.respond(request, &mut count).await;
            self.fill_in_usage(request, &mut response, streamed);
            self.meters.count_request(&request.model.provider, &response, started.elapsed());
            Ok(response)
        };
        let span = tracing::debug_span!("model_request", model = %request.model, messages = request.messages.len());
        let response = tokio::select! {
            biased;
            response = contain(task.engine(), respond.instrument(span)) => response?,
            () = task.closing() => return Err(Error::Closed),
        };
        let broken = |why| ModelError::new(ModelErrorKind::Refused, format!("the adapter for {} {why}", request.model));
        Ok(Ok(match response {
            Ok(Ok(Reply { stop: Stop::Aborted | Stop::Error(_), .. })) => {
                Err(broken("gave an unfinished reply".into()))
            }
            Ok(Ok(reply)) => match check_readable(&reply) {
                Ok(()) => Ok(reply),
                Err(why) => Err(broken(format!("gave a reply that cannot be stored: {why}"))),
            },
            Ok(Err(error)) => Err(error),
            Err(panic) => Err(broken(panic)),
        }))
    }

    /// A server that does not count, or a stream that breaks off before its count, must not be a way round a budget.
    fn fill_in_usage(&self, request: &ModelRequest, response: &mut Result<Reply, ModelError>, streamed_bytes: usize) {
        let (usage, output) = match response {
            Ok(reply) if is_default(&reply.usage) => (&mut reply.usage, tokens::of_blocks(&reply.blocks).tokens()),
            Err(error) if is_default(&error.usage) && streamed_bytes > 0 => {
                (&mut error.usage, tokens::in_bytes(streamed_bytes))
            }
            _ => return,
        };
        *usage = self.estimate(&request.model, tokens::of_request(request), output);
    }
}

/// An entry that could not be read back would end its conversation.
fn check_readable(reply: &Reply) -> Result<(), Error> {
    reply.blocks.iter().try_for_each(|block| match block {
        Block::Thinking { opaque, .. } => check_depth("its reasoning data", opaque),
        _ => Ok(()),
    })
}
