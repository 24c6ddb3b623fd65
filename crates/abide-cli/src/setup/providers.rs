//! Model providers: those that a well-known key brings, and those in the configuration.

use std::sync::Arc;

use abide::{
    Model, ModelError, ModelId, ModelLimits, ModelRequest, Models, Piece, Reply,
    models::{self, ProviderConfig},
};
use anyhow::Result;
use async_trait::async_trait;
use toml::Spanned;

use super::{
    config::{Config, Provider},
    variables::Variables,
};
use crate::exit::misuse;

/// The providers that need only a key, and its variable.
const WELL_KNOWN: &[(&str, &str)] = &[
    ("anthropic", "ANTHROPIC_API_KEY"),
    ("openai", "OPENAI_API_KEY"),
    ("gemini", "GEMINI_API_KEY"),
    ("openrouter", "OPENROUTER_API_KEY"),
    ("deepseek", "DEEPSEEK_API_KEY"),
];

/// How much of a larger window is used unless `context_window` says otherwise. More is slow and dear.
const DEFAULT_MAX_WINDOW: u64 = 200_000;

pub(super) struct Providers {
    pub(super) models: Models,
    suggested: Option<ModelId>,
}

/// The adapter for one `[providers.NAME]` section.
fn adapter(name: &str, provider: &Provider, config: &Config, variables: &Variables) -> Result<Arc<dyn Model>> {
    let settings = ProviderConfig {
        api: Some(provider.api),
        base_url: Some(provider.base_url.get_ref().clone()),
        api_key_env: provider.api_key_env.clone().map(Spanned::into_inner),
        context_window: provider.context_window.map(Into::into),
        ..ProviderConfig::default()
    };
    // The other values have been checked where they stand.
    let model = settings.build(name, |variable| variables.get(variable));
    Ok(Arc::new(model.map_err(|error| config.error(&provider.base_url, error))?))
}

impl Providers {
    pub(super) fn new(config: &Config, variables: &Variables) -> Result<Self> {
        let mut models = Models::new();
        let well_known = models::from_lookup(|name| variables.get(name));
        for (name, model) in well_known.providers().filter_map(|name| Some((name, well_known.get(name)?))) {
            models = models.with(name, Capped { model: model.clone(), max_window: DEFAULT_MAX_WINDOW });
        }
        for (name, provider) in &config.providers {
            if let Some(variable) = provider.api_key_env.as_ref().filter(|name| !is_variable_name(name.get_ref())) {
                let advice = "`api_key_env` takes the name of a variable that holds the key, such as LOCAL_KEY";
                return Err(config.error(variable, advice));
            }
            let max_window = provider.context_window.map_or(DEFAULT_MAX_WINDOW, Into::into);
            models = models.with(name, Capped { model: adapter(name, provider, config, variables)?, max_window });
        }
        Ok(Self { models, suggested: models::default_model(|name| variables.get(name)) })
    }

    /// The model for the keys at hand, or else what to set.
    pub(super) fn suggested_model(&self, config: &Config) -> Result<ModelId> {
        let path = config.path.display();
        self.suggested.clone().ok_or_else(|| match config.providers.keys().next() {
            Some(name) => misuse(format_args!(
                "no model is chosen; pass --model {name}/MODEL, or put model = \"{name}/MODEL\" at the top of {path}"
            )),
            None => misuse(format_args!(
                "no model is configured. Set one of {},\n\
                 or name a server of your own in {path}:\n\n\
                 model = \"local/MODEL\"\n\n\
                 [providers.local]\n\
                 api = \"openai-chat\"\n\
                 base_url = \"http://127.0.0.1:8080/v1\"",
                WELL_KNOWN.iter().map(|(_, variable)| *variable).collect::<Vec<_>>().join(", "),
            )),
        })
    }

    pub(super) fn check(&self, model: &ModelId, config: &Config, variables: &Variables) -> Result<()> {
        let name = model.provider.as_str();
        let key_variable = match config.providers.get(name) {
            Some(provider) => provider.api_key_env.as_ref().map(|variable| variable.get_ref().as_str()),
            None if self.models.get(name).is_some() => None,
            None => WELL_KNOWN.iter().find(|(known, _)| *known == name).map(|(_, variable)| *variable),
        };
        let problem = match key_variable {
            Some(variable) if variables.get(variable).is_none() => {
                format!("a key in {variable}, which is not set; export it, or add it to secrets.env in Abide's home")
            }
            _ if self.models.get(name).is_some() => return Ok(()),
            _ => {
                let known = self.models.providers().collect::<Vec<_>>().join(", ");
                let known = if known.is_empty() { known } else { format!(", or use one of: {known}") };
                format!("the unknown provider {name:?}; add [providers.{name}] to {}{known}", config.path.display())
            }
        };
        let message = format!("the model {model} needs {problem}");
        Err(match config.model.as_ref().filter(|configured| configured.get_ref() == model) {
            Some(configured) => config.error(configured, message),
            None => misuse(message),
        })
    }
}

/// The variables that commands must not inherit.
pub(super) fn key_variables(config: &Config) -> impl Iterator<Item = &str> {
    let configured = config.providers.values().filter_map(|provider| provider.api_key_env.as_ref());
    configured.map(|name| name.get_ref().as_str()).chain(models::KEY_VARIABLES.iter().copied())
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Bounds one provider's windows, which the harness's own limit could do only for all of them together.
struct Capped {
    model: Arc<dyn Model>,
    max_window: u64,
}

#[async_trait]
impl Model for Capped {
    fn limits(&self, id: &str) -> ModelLimits {
        let limits = self.model.limits(id);
        ModelLimits { context_window: limits.context_window.min(self.max_window), ..limits }
    }

    async fn respond(
        &self,
        request: &ModelRequest,
        stream: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Reply, ModelError> {
        self.model.respond(request, stream).await
    }
}
