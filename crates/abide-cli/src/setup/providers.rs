//! Model providers: the well-known ones, and those in the configuration.

use std::{collections::BTreeMap, path::Path};

use abide::models::{self, ModelId, ModelInfo, Models, Provider, ProviderConfig};
use abide::traces::Otlp;
use anyhow::Result;

use super::{Setup, config::Config, variables::Variables};
use crate::{
    demo::{self, Planner},
    exit::{misuse, nearest},
    terminal,
};

/// How much of a larger window is used unless `context_window` says otherwise. More is slow and dear.
const DEFAULT_MAX_WINDOW: u64 = 200_000;

/// How many of the well-known providers have their variables spelled out in advice.
const USUAL: usize = 5;

/// Every provider by name, or what it needs before it can be used.
pub(super) struct Providers(BTreeMap<String, Result<Provider, String>>);

impl Providers {
    pub(super) fn new(config: &Config, variables: &Variables, secrets: &Path) -> Result<Self> {
        let build = |name: &str, settings: &ProviderConfig| {
            let provider = settings.build(name, |variable| variables.get(variable))?;
            Ok::<_, abide::Error>(with_key(provider.max_default_window(DEFAULT_MAX_WINDOW), settings, secrets))
        };
        let mut providers = BTreeMap::new();
        for (name, _) in models::well_known_providers() {
            // A stray variable must stop only those who use its provider.
            let provider = build(name, &ProviderConfig::default());
            providers.insert(name.into(), provider.unwrap_or_else(|error| Err(format!("other settings: {error}"))));
        }
        for (name, settings) in &config.providers {
            let provider = build(name, settings).map_err(|error| locate(config, name, settings, &error.to_string()))?;
            providers.insert(name.clone(), provider);
        }
        Ok(Self(providers))
    }

    /// Those that lack something, with what that is.
    pub(super) fn unusable(&self) -> impl Iterator<Item = (&str, &String)> {
        self.0.iter().filter_map(|(name, provider)| Some((name.as_str(), provider.as_ref().err()?)))
    }

    pub(super) fn usable(&self) -> impl Iterator<Item = (&str, &Provider)> {
        self.0.iter().filter_map(|(name, provider)| Some((name.as_str(), provider.as_ref().ok()?)))
    }

    pub(super) fn models(&self) -> Models {
        let built_in = Models::new().with(demo::PROVIDER, Planner::guest().model());
        self.usable().fold(built_in, |models, (name, provider)| models.with(name, provider.clone()))
    }
}

/// The provider, unless it lacks a key that it needs. A server that stands in for a well-known one may need none.
fn with_key(provider: Provider, settings: &ProviderConfig, secrets: &Path) -> Result<Provider, String> {
    let may_do_without = settings.base_url.is_some() && settings.api_key_env.is_none();
    match provider.missing_key().filter(|_| !may_do_without) {
        Some(variable) => {
            Err(format!("a key in {variable}, which is not set; export it, or add it to {}", secrets.display()))
        }
        None => Ok(provider),
    }
}

/// Gives a provider's fault the line of the model and the setting that it names.
fn locate(config: &Config, name: &str, settings: &ProviderConfig, fault: &str) -> anyhow::Error {
    let model = settings.models.keys().find(|id| fault.contains(&format!("model {id:?}")));
    let model = model.into_iter().flat_map(|id| ["models", id]);
    config.error_at(["providers", name].into_iter().chain(model).chain(fault.split('`').nth(1)), fault)
}

impl Setup {
    pub(crate) fn models(&self) -> Models {
        self.providers.models()
    }

    /// The model's provider, unless that is built in or of no use.
    pub(crate) fn provider(&self, model: &ModelId) -> Option<&Provider> {
        self.providers.0.get(&model.provider)?.as_ref().ok()
    }

    /// The model of a new conversation that names none.
    pub(crate) fn default_model(&self) -> Result<ModelId> {
        if let Some(model) = self.variables.get("ABIDE_MODEL") {
            return model.trim().parse().map_err(|error| misuse(format_args!("ABIDE_MODEL: {error}")));
        }
        let configured = self.config.model.as_ref().map(|model| model.get_ref().clone());
        let model = configured.or_else(|| models::default_model(|name| self.variables.get(name)));
        model.ok_or_else(|| misuse(self.how_to_get_a_model()))
    }

    fn how_to_get_a_model(&self) -> String {
        let path = self.config.path.display();
        match self.config.providers.keys().next() {
            Some(name) => format!(
                "no model is chosen; pass --model {name}/MODEL, or put model = \"{name}/MODEL\" at the top of {path}"
            ),
            None => format!(
                "no model is configured; `abide demo` needs none.\n\
                 Set one of {},\n\
                 set the key of one of {},\n\
                 or name a server of your own in {path}:\n\n\
                 model = \"local/MODEL\"\n\n\
                 [providers.local]\n\
                 api = \"openai-chat\"\n\
                 base_url = \"http://127.0.0.1:8080/v1\"",
                models::well_known_providers().take(USUAL).map(|(_, variable)| variable).collect::<Vec<_>>().join(", "),
                models::well_known_providers().skip(USUAL).map(|(name, _)| name).collect::<Vec<_>>().join(", "),
            ),
        }
    }

    /// What is assumed of a model. Fails if a request to it could only be refused.
    pub(crate) fn check_model(&self, model: &ModelId) -> Result<ModelInfo> {
        let name = &model.provider;
        let need = match self.providers.0.get(name) {
            Some(Ok(provider)) => return Ok(provider.info(&model.id)),
            Some(Err(need)) => need.clone(),
            None if name == demo::PROVIDER => return Ok(ModelInfo::default()),
            None => {
                let nearest = nearest(name, self.providers.0.keys().map(String::as_str)).unwrap_or_default();
                let path = self.config.path.display();
                format!(
                    "the unknown provider `{name}`; the nearest is `{nearest}`, or add [providers.{name}] to {path}"
                )
            }
        };
        let message = format!("the model {model} needs {need}");
        let mut configured = self.config.model.iter().chain(&self.config.fallback_models);
        Err(match configured.find(|configured| configured.get_ref() == model) {
            Some(configured) => self.config.error(configured, message),
            None => misuse(message),
        })
    }

    pub(crate) fn fallback_models(&self) -> impl Iterator<Item = &ModelId> {
        self.config.fallback_models.iter().map(|model| model.get_ref())
    }

    /// An outage is too late to learn that a fallback is of no use. One that only lacks its key stops nothing.
    pub(super) fn check_fallbacks(&self) -> Result<()> {
        for model in self.fallback_models() {
            match self.check_model(model) {
                Ok(_) => {}
                Err(error) if !self.providers.0.contains_key(&model.provider) => return Err(error),
                Err(error) => terminal::warning(format_args!("A fallback is left out: {error}")),
            }
        }
        Ok(())
    }

    /// The models that the table, a provider's section or a setting names. Some may be of no use.
    pub(crate) fn named_models(&self) -> impl Iterator<Item = ModelId> {
        let known = self.providers.usable().flat_map(|(name, provider)| {
            provider.known_models().into_iter().map(|id| ModelId { provider: name.into(), id: id.into() })
        });
        known.chain(self.default_model().ok()).chain(self.fallback_models().cloned())
    }

    /// The variables that commands must not inherit.
    pub(super) fn secret_variables(&self) -> impl Iterator<Item = &str> {
        let configured = self.config.providers.values().flat_map(ProviderConfig::secret_variables);
        let configured = configured.chain(self.config.mcp.values().flat_map(super::mcp::Section::secret_variables));
        let configured = configured.chain(self.config.slack.iter().flat_map(super::slack::Section::variables));
        let configured = configured.chain(self.config.webhooks.values().map(|webhook| &*webhook.secret_env));
        let configured = configured.chain(Otlp::VARIABLES.into_iter().filter(|name| name.ends_with("HEADERS")));
        // Either may hold the password of a store, whichever store this command uses.
        let is_url = self.variables.get("ABIDE_STORE").is_some_and(|store| store.contains("://"));
        let store = is_url.then_some("ABIDE_STORE").into_iter().chain(["PGPASSWORD"]);
        configured.chain(models::KEY_VARIABLES.iter().copied()).chain(self.variables.secret_names()).chain(store)
    }
}
