//! Refusals that say how to ask instead. A gateway's address tells nothing of what is behind it, so these are learned.

use std::{collections::HashMap, fmt, sync::Arc};

use abide_agent::{ModelError, ModelErrorKind};
use parking_lot::Mutex;

use crate::{
    Api, Provider,
    quirks::{EagerInput, Quirks},
};

/// For each model that needed it, the provider as it has to be for that model.
#[derive(Default)]
pub(crate) struct Remedies(Mutex<HashMap<String, Arc<Provider>>>);

impl Remedies {
    pub(crate) fn get(&self, id: &str) -> Option<Arc<Provider>> {
        self.0.lock().get(id).cloned()
    }

    pub(crate) fn keep(&self, id: &str, provider: Arc<Provider>) {
        self.0.lock().insert(id.into(), provider);
    }
}

/// A clone may be given other settings, so it starts afresh.
impl Clone for Remedies {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for Remedies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.lock().keys()).finish()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Remedy {
    /// Recent GPT models take tools only in Responses, and some take nothing else.
    UseResponses,
    /// Bedrock refuses the field, also from behind a gateway.
    UseEagerBeta,
}

impl Remedy {
    pub(crate) fn of(error: &ModelError, provider: &Provider) -> Option<Self> {
        let is_refusal = matches!(error.kind, ModelErrorKind::Invalid | ModelErrorKind::Refused);
        let words = is_refusal.then(|| error.message.to_lowercase())?;
        match provider.api {
            Api::OpenAiChat if words.contains("v1/responses") || words.contains("responses api") => {
                Some(Self::UseResponses)
            }
            Api::Anthropic if words.contains("eager_input_streaming") => {
                (provider.quirks.eager_input == EagerInput::Field).then_some(Self::UseEagerBeta)
            }
            _ => None,
        }
    }

    /// The provider to ask instead, unless its settings rule that out.
    pub(crate) fn apply(self, provider: &Provider) -> Option<Provider> {
        let mut changed = provider.clone();
        match self {
            Self::UseResponses if !provider.is_api_guessed => return None,
            Self::UseResponses => {
                changed.api = Api::OpenAiResponses;
                changed.endpoint.replace_path(Api::OpenAiChat.path(), Api::OpenAiResponses.path());
            }
            Self::UseEagerBeta => changed.quirks = Quirks { eager_input: EagerInput::Beta, ..provider.quirks },
        }
        Some(changed)
    }

    /// The error for when the settings rule it out. No change to the context would help.
    pub(crate) fn advise(self, refusal: &ModelError) -> ModelError {
        self.explain(ModelError::new(ModelErrorKind::Refused, &refusal.message))
    }

    /// Names the setting in an error that may mean that the server lacks the format.
    pub(crate) fn explain(self, mut error: ModelError) -> ModelError {
        if matches!((self, error.kind), (Self::UseResponses, ModelErrorKind::Refused)) {
            error.message += r#"; this model needs `api = "openai-responses"`, and a server that speaks it"#;
        }
        error
    }
}
