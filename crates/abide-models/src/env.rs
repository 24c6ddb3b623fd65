//! Providers that need no configuration beyond a key in the environment, and their union with configured ones.

use std::collections::BTreeMap;

use abide_agent::{Error, Model, ModelError, ModelErrorKind, ModelId, ModelRequest, Models, Piece, Reply};
use async_trait::async_trait;

use crate::{Api, ChatDialect, ProviderConfig};

/// The variables that well-known providers keep their keys in. Child processes should not inherit them.
pub const KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    ANTHROPIC_TOKEN,
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
];

pub(crate) const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

pub(crate) struct WellKnown {
    name: &'static str,
    pub(crate) api: Api,
    pub(crate) dialect: Option<ChatDialect>,
    /// The first that is set wins, as in the provider's own libraries.
    key_variables: &'static [&'static str],
    /// The one to suggest when none is set.
    usual_key_variable: &'static str,
    pub(crate) url_variable: &'static str,
    pub(crate) url: &'static str,
    default_model: &'static str,
}

/// In the order in which they supply the default model.
const WELL_KNOWN: &[WellKnown] = &[
    WellKnown {
        name: "anthropic",
        api: Api::Anthropic,
        dialect: None,
        key_variables: &["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN],
        usual_key_variable: "ANTHROPIC_API_KEY",
        url_variable: "ANTHROPIC_BASE_URL",
        url: "https://api.anthropic.com",
        default_model: "claude-sonnet-5-6",
    },
    WellKnown {
        name: "openai",
        api: Api::OpenAiResponses,
        dialect: None,
        key_variables: &["OPENAI_API_KEY"],
        usual_key_variable: "OPENAI_API_KEY",
        url_variable: "OPENAI_BASE_URL",
        url: "https://api.openai.com/v1",
        default_model: "gpt-6.2-sol",
    },
    WellKnown {
        name: "gemini",
        api: Api::Gemini,
        dialect: None,
        key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        usual_key_variable: "GEMINI_API_KEY",
        url_variable: "GOOGLE_GEMINI_BASE_URL",
        url: "https://generativelanguage.googleapis.com",
        default_model: "gemini-3.8-flash",
    },
    WellKnown {
        name: "openrouter",
        api: Api::OpenAiChat,
        dialect: Some(ChatDialect::OpenRouter),
        key_variables: &["OPENROUTER_API_KEY"],
        usual_key_variable: "OPENROUTER_API_KEY",
        url_variable: "OPENROUTER_BASE_URL",
        url: "https://openrouter.ai/api/v1",
        default_model: "anthropic/claude-sonnet-5.6",
    },
    WellKnown {
        name: "deepseek",
        api: Api::OpenAiChat,
        dialect: Some(ChatDialect::DeepSeek),
        key_variables: &["DEEPSEEK_API_KEY"],
        usual_key_variable: "DEEPSEEK_API_KEY",
        url_variable: "DEEPSEEK_BASE_URL",
        url: "https://api.deepseek.com",
        default_model: "deepseek-flash",
    },
];

impl WellKnown {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        WELL_KNOWN.iter().find(|known| known.name == name)
    }

    pub(crate) fn key_variable(&self, variables: &Variables<'_>) -> &'static str {
        self.key_variables.iter().copied().find(|name| variables.get(name).is_some()).unwrap_or(self.usual_key_variable)
    }

    fn with_keys(variables: &Variables<'_>) -> impl Iterator<Item = &'static Self> {
        WELL_KNOWN.iter().filter(|known| variables.get(known.key_variable(variables)).is_some())
    }
}

/// Variables, of which a blank one counts as unset.
pub(crate) struct Variables<'a>(pub(crate) &'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.0(name).filter(|value| !value.trim().is_empty())
    }
}

/// The providers whose keys are in the process's environment. A blank variable counts as unset.
///
/// | Provider | Key | Base URL |
/// |---|---|---|
/// | `anthropic` | `ANTHROPIC_API_KEY` or `ANTHROPIC_AUTH_TOKEN` | `ANTHROPIC_BASE_URL` |
/// | `openai` | `OPENAI_API_KEY` | `OPENAI_BASE_URL` |
/// | `gemini` | `GOOGLE_API_KEY` or `GEMINI_API_KEY` | `GOOGLE_GEMINI_BASE_URL` |
/// | `openrouter` | `OPENROUTER_API_KEY` | `OPENROUTER_BASE_URL` |
/// | `deepseek` | `DEEPSEEK_API_KEY` | `DEEPSEEK_BASE_URL` |
///
/// `openai` speaks Responses to OpenAI's own host, and Chat Completions to any other. If a URL is invalid, that
/// provider fails every request with the reason, and its key is sent nowhere.
pub fn from_env() -> Models {
    from_lookup(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
}

/// Like [`from_env`], with the variables that `lookup` gives.
pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Models {
    WellKnown::with_keys(&Variables(&lookup)).fold(Models::new(), |models, WellKnown { name, .. }| {
        match ProviderConfig::default().build(name, &lookup) {
            Ok(provider) => models.with(*name, provider),
            Err(error) => models.with(*name, Misconfigured(error.to_string())),
        }
    })
}

/// The providers of [`from_lookup`], and the configured ones, which replace their namesakes.
///
/// # Errors
///
/// As [`ProviderConfig::build`].
pub fn from_config(
    configs: &BTreeMap<String, ProviderConfig>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<Models, Error> {
    configs
        .iter()
        .try_fold(from_lookup(&lookup), |models, (name, config)| Ok(models.with(name, config.build(name, &lookup)?)))
}

/// The model to use when none is chosen: that of the first provider in the table of [`from_env`] that has a key.
pub fn default_model(lookup: impl Fn(&str) -> Option<String>) -> Option<ModelId> {
    let known = WellKnown::with_keys(&Variables(&lookup)).next()?;
    Some(ModelId { provider: known.name.into(), id: known.default_model.into() })
}

/// The name of each provider in the table of [`from_env`], and the variable that people usually put its key in.
pub fn well_known_providers() -> impl Iterator<Item = (&'static str, &'static str)> {
    WELL_KNOWN.iter().map(|known| (known.name, known.usual_key_variable))
}

/// Stands in for a provider whose settings are wrong, so that only those who use it are stopped.
struct Misconfigured(String);

#[async_trait]
impl Model for Misconfigured {
    async fn respond(
        &self,
        _request: &ModelRequest,
        _stream: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Reply, ModelError> {
        Err(ModelError::new(ModelErrorKind::Refused, &self.0))
    }
}
