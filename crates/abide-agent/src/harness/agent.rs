//! What the built-in tasks share: models, extensions and limits.

use std::sync::Arc;

use abide_core::{Error, Failure, TaskContext};
use parking_lot::RwLock;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    Block, Conversation, Erasing, Limits, Model, ModelError, ModelErrorKind, ModelId, ModelRequest, Models, Piece,
    Reply, Settings, Stop,
    entry::check_depth,
    environment::{Environments, Mask, MaskCache},
    extension::{Callback, Registry, contain},
    meters::Meters,
};

pub(crate) struct Agent {
    pub(super) models: Models,
    pub(super) default_model: Option<ModelId>,
    pub(super) default_fallbacks: Vec<ModelId>,
    pub(super) registry: RwLock<Arc<Registry>>,
    /// The kinds of task that belong to no extension.
    pub(super) reserved_tasks: Vec<&'static str>,
    pub(crate) environments: Option<Arc<dyn Environments>>,
    pub(crate) allowed_when_shared: Vec<String>,
    pub(crate) erasure_hooks: Vec<Callback<Erasing, Conversation, ()>>,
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
        self.environments.as_ref().map_or_else(Mask::default, |environments| self.masks.of(environments.secrets()))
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

    /// Makes one request. It is dropped as soon as the harness closes, since it can simply be made again.
    pub(crate) async fn ask(
        &self,
        task: &TaskContext,
        request: &ModelRequest,
        stream: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Result<Result<Reply, ModelError>, Failure>, Error> {
        let provider = match self.provider(&request.model) {
            Ok(provider) => provider,
            Err(failure) => return Ok(Err(failure)),
        };
        let respond = async {
            let started = Instant::now();
            let response = provider.respond(request, stream).await;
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
}

/// An entry that could not be read back would end its conversation.
fn check_readable(reply: &Reply) -> Result<(), Error> {
    reply.blocks.iter().try_for_each(|block| match block {
        Block::Thinking { opaque, .. } => check_depth("its reasoning data", opaque),
        _ => Ok(()),
    })
}
