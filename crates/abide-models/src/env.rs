//! Providers that need no configuration beyond a key in the environment.

use abide_agent::{Model, ModelError, ModelErrorKind, ModelId, ModelRequest, Models, Piece, Reply};
use async_trait::async_trait;

use crate::OpenAiChat;

/// The variables that well-known providers keep their keys in, with or without an adapter here. Child processes
/// should not inherit them.
pub const KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    OPENAI_KEY,
    "OPENROUTER_API_KEY",
];

const OPENAI_KEY: &str = "OPENAI_API_KEY";
const OPENAI_BASE_URL: &str = "OPENAI_BASE_URL";

/// The providers whose keys are in the process's environment: `openai` if `OPENAI_API_KEY` is set, at
/// `OPENAI_BASE_URL` if that is set too. A blank variable counts as unset.
///
/// If the URL is invalid, the provider fails every request with the reason, and the key is sent nowhere.
pub fn from_env() -> Models {
    from_lookup(|name| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned()))
}

/// Like [`from_env`], with the variables that `lookup` gives.
pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Models {
    let variable = |name| lookup(name).filter(|value| !value.trim().is_empty());
    let models = Models::new();
    let Some(key) = variable(OPENAI_KEY) else { return models };
    match OpenAiChat::new(variable(OPENAI_BASE_URL).as_deref().unwrap_or("https://api.openai.com/v1")) {
        Ok(openai) => models.with("openai", openai.key(key).key_variable(OPENAI_KEY)),
        Err(error) => models.with("openai", Misconfigured(format!("{OPENAI_BASE_URL}: {error}"))),
    }
}

/// The model to use when none is chosen, among the providers that [`from_lookup`] finds with the same `lookup`.
pub fn default_model(lookup: impl Fn(&str) -> Option<String>) -> Option<ModelId> {
    from_lookup(lookup).get("openai").map(|_| ModelId { provider: "openai".into(), id: "gpt-6.2-sol".into() })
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
