//! OpenAI's Chat Completions format, which most other servers speak too.

mod calls;
mod chunk;
mod messages;
mod reply;
mod request;

use std::time::Duration;

use abide_agent::{Error, Model, ModelError, ModelLimits, ModelRequest, Piece, Reply};
use async_trait::async_trait;
use reqwest::header::AUTHORIZATION;

use self::reply::PartialReply;
use crate::{catalog, http::Endpoint};

/// A provider that speaks Chat Completions: OpenAI, llama.cpp, Ollama, vLLM and many more.
///
/// Creating one does no I/O.
///
/// ```
/// let provider = abide_models::OpenAiChat::new("https://models.example.com/v1")?
///     .key(std::env::var("EXAMPLE_KEY").unwrap_or_default())
///     .key_variable("EXAMPLE_KEY")
///     .context_window(32_768);
/// # Ok::<(), abide_agent::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OpenAiChat {
    endpoint: Endpoint,
    dialect: ChatDialect,
    context_window: Option<u64>,
    text_only: bool,
}

/// The fields and roles that a Chat Completions server expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChatDialect {
    /// What nearly every server accepts: the `system` role and `max_tokens`.
    Common,
    /// OpenAI's own: the `developer` role, `max_completion_tokens`, `prompt_cache_key` and `store: false`.
    OpenAi,
}

impl OpenAiChat {
    /// The name of this format, as [`Reply::api`] records it.
    pub const API: &str = "openai-chat";

    /// A provider at `base_url`, such as `http://127.0.0.1:8080/v1`.
    ///
    /// # Errors
    ///
    /// If that is not an HTTP or HTTPS URL, or holds a user name or password.
    pub fn new(base_url: &str) -> Result<Self, Error> {
        let endpoint = Endpoint::new(base_url, "/chat/completions")?;
        let is_openai = endpoint.host() == "api.openai.com" || endpoint.host().ends_with(".api.openai.com");
        let dialect = if is_openai { ChatDialect::OpenAi } else { ChatDialect::Common };
        Ok(Self { endpoint, dialect, context_window: None, text_only: false })
    }

    /// Sets the key. Whitespace around it is dropped, and a blank key is no key. It never appears in errors or in
    /// `Debug` output.
    pub fn key(mut self, key: impl AsRef<str>) -> Self {
        self.endpoint.key.set(key.as_ref());
        self
    }

    /// Names the variable that the key comes from, so that errors can say what to fix. The variable is not read.
    pub fn key_variable(mut self, name: impl Into<String>) -> Self {
        self.endpoint.key.variable = Some(name.into());
        self
    }

    /// Sets the context window of all this provider's models, in tokens.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.context_window = Some(tokens);
        self
    }

    /// Sets how long the model may produce nothing before the request fails; pings do not count as output. The first
    /// token may take three times as long. The default is five minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.endpoint.idle_timeout = timeout;
        self
    }

    /// Overrides the dialect, which is OpenAI's for `api.openai.com` and the common one elsewhere.
    pub fn dialect(mut self, dialect: ChatDialect) -> Self {
        self.dialect = dialect;
        self
    }

    /// Sends a note in place of each image, for models that cannot see.
    pub fn text_only(mut self) -> Self {
        self.text_only = true;
        self
    }
}

#[async_trait]
impl Model for OpenAiChat {
    fn limits(&self, id: &str) -> ModelLimits {
        catalog::limits(id, self.context_window)
    }

    async fn respond(
        &self,
        request: &ModelRequest,
        stream: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Reply, ModelError> {
        let headers = self.endpoint.key.header(AUTHORIZATION, "Bearer ")?;
        let body = serde_json::to_vec(&request::Body::new(self, request))
            .map_err(|error| self.endpoint.refused(format_args!("was not asked: {error}")))?;
        let events = self.endpoint.post(headers, body).await?;

        let mut reply = PartialReply::new(&self.endpoint);
        let stop = reply.read(events, stream).await;
        // List prices are OpenAI's, and say nothing about another server's model of the same name.
        let usage = reply.usage(catalog::find(&request.model.id).filter(|_| self.dialect == ChatDialect::OpenAi));
        let stop = stop.map_err(|error| ModelError { usage, ..error })?;
        let blocks = reply.into_blocks(&request.prompt.tools);
        Ok(Reply { model: request.model.clone(), api: Self::API.into(), blocks, stop, usage })
    }
}
