//! A request's way through any format: wait for a turn, encode, post, decode and price.

use std::{collections::BTreeMap, fmt};

use abide_agent::{Error, Model, ModelError, ModelLimits, ModelRequest, Piece, Reply, Usage};
use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use crate::{
    Changes, ChatDialect, ModelConfig, ModelInfo, anthropic,
    catalog::{self, Family, Vendor},
    chat, gemini,
    http::{Endpoint, Post},
    reply::{Decoder, Draft},
    responses,
    transcript::Transcript,
};

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Api {
    /// OpenAI's Chat Completions, which most other servers speak too.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI's Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Anthropic's Messages.
    #[serde(rename = "anthropic")]
    Anthropic,
    /// Google's Gemini API.
    #[serde(rename = "gemini")]
    Gemini,
}

impl Api {
    /// Every format.
    pub const ALL: [Self; 4] = [Self::OpenAiChat, Self::OpenAiResponses, Self::Anthropic, Self::Gemini];

    /// Its name in configuration and in [`Reply::api`].
    pub const fn name(self) -> &'static str {
        match self {
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
        }
    }

    fn path(self) -> &'static str {
        match self {
            Self::OpenAiChat => "/chat/completions",
            Self::OpenAiResponses => "/responses",
            Self::Anthropic => "/v1/messages",
            Self::Gemini => "/v1beta/models",
        }
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An adapter whose format is chosen at run time. Creating one does no I/O, and clones share one cap on requests.
#[derive(Clone, Debug)]
pub struct Provider {
    pub(crate) api: Api,
    pub(crate) endpoint: Endpoint,
    pub(crate) dialect: ChatDialect,
    pub(crate) context_window: Option<u64>,
    pub(crate) max_default_window: u64,
    pub(crate) text_only: bool,
    pub(crate) long_cache: bool,
    /// Whether Anthropic's format carries the key as a bearer token.
    pub(crate) bearer: bool,
    pub(crate) overrides: BTreeMap<String, ModelConfig>,
}

impl Provider {
    /// A provider that speaks `api` at `base_url`.
    ///
    /// # Errors
    ///
    /// If that is not an HTTP or HTTPS URL, or holds a user name or password.
    pub fn new(api: Api, base_url: &str) -> Result<Self, Error> {
        let endpoint = Endpoint::new(base_url, api.path())?;
        Ok(Self {
            api,
            dialect: ChatDialect::of(&endpoint),
            endpoint,
            context_window: None,
            max_default_window: u64::MAX,
            text_only: false,
            long_cache: false,
            bearer: false,
            overrides: BTreeMap::new(),
        })
    }

    /// The format that it speaks.
    pub fn api(&self) -> Api {
        self.api
    }

    /// The variable that its key should come from, if it has no key.
    pub fn missing_key(&self) -> Option<&str> {
        self.endpoint.key.missing()
    }

    /// What it assumes of the model with this id, which may be any.
    pub fn info(&self, id: &str) -> ModelInfo {
        let vendor = self.vendor();
        let mut info = catalog::info(id, vendor);
        // Only a model's own format can carry changes, whatever else may serve it.
        info.changes = match (self.api, Family::of(id)) {
            (Api::Anthropic, Family::Claude { .. }) | (Api::OpenAiResponses, Family::Gpt { .. }) => info.changes,
            (Api::OpenAiChat, Family::Gpt { .. }) if vendor == Some(Vendor::OpenAi) => Changes::Instructions,
            _ => Changes::Rebuilt,
        };
        info.images &= !self.text_only;
        info.context_window = info.context_window.min(self.max_default_window);
        if let Some(price) = info.price.as_mut().filter(|_| self.long_cache && self.api == Api::Anthropic) {
            price.cache_write = Some(2.0 * price.input);
        }
        ModelConfig { context_window: self.context_window, ..ModelConfig::default() }.apply(&mut info);
        if let Some(config) = self.overrides.get(id) {
            config.apply(&mut info);
        }
        info
    }

    /// The ids of the models that it is known to have: its vendor's in the built-in table, then the configured ones.
    pub fn known_models(&self) -> Vec<&str> {
        let listed: Vec<_> = self.vendor().into_iter().flat_map(catalog::ids).collect();
        let configured = self.overrides.keys().map(String::as_str).filter(|id| !listed.contains(id));
        listed.iter().copied().chain(configured).collect()
    }

    /// The headers that every request needs.
    pub(crate) fn headers(&self) -> Result<HeaderMap, ModelError> {
        let key = &self.endpoint.key;
        let mut headers = match self.api {
            Api::Anthropic if !self.bearer => key.header(HeaderName::from_static("x-api-key"), "")?,
            Api::Gemini => key.header(HeaderName::from_static("x-goog-api-key"), "")?,
            _ => key.header(AUTHORIZATION, "Bearer ")?,
        };
        if self.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(anthropic::VERSION));
        }
        self.endpoint.extras.add_headers(&mut headers)?;
        Ok(headers)
    }

    /// Whose price list applies.
    fn vendor(&self) -> Option<Vendor> {
        match (self.api, self.dialect) {
            (Api::Anthropic, _) => Some(Vendor::Anthropic),
            (Api::Gemini, _) => Some(Vendor::Google),
            (Api::OpenAiResponses, _) | (_, ChatDialect::OpenAi) => Some(Vendor::OpenAi),
            (_, ChatDialect::OpenRouter) => Some(Vendor::OpenRouter),
            (_, ChatDialect::DeepSeek) => Some(Vendor::DeepSeek),
            _ => None,
        }
    }
}

/// What a format needs to write one request.
pub(crate) struct Exchange<'a> {
    pub(crate) provider: &'a Provider,
    pub(crate) request: &'a ModelRequest,
    pub(crate) model: ModelInfo,
    pub(crate) family: Family,
}

impl Exchange<'_> {
    fn encode(&self) -> Result<(Post, Box<dyn Decoder>), ModelError> {
        let transcript = Transcript::new(self);
        Ok(match self.provider.api {
            Api::OpenAiChat => (chat::post(self, &transcript)?, Box::new(chat::Reader::default())),
            Api::OpenAiResponses => (responses::post(self, &transcript)?, Box::new(responses::Reader::new(self))),
            Api::Anthropic => (anthropic::post(self, &transcript)?, Box::new(anthropic::Reader::default())),
            Api::Gemini => (gemini::post(self, &transcript)?, Box::new(gemini::Reader::default())),
        })
    }
}

#[async_trait]
impl Model for Provider {
    fn limits(&self, id: &str) -> ModelLimits {
        let ModelInfo { context_window, max_output, .. } = self.info(id);
        ModelLimits { context_window, max_output }
    }

    fn cost(&self, id: &str, usage: &Usage) -> Option<f64> {
        // OpenRouter states the cost of each reply.
        let stated = (self.vendor() == Some(Vendor::OpenRouter)).then_some(0.0);
        self.info(id).price.map(|price| price.cost(usage)).or(stated)
    }

    async fn respond(
        &self,
        request: &ModelRequest,
        stream: &mut (dyn for<'a> FnMut(Piece<'a>) + Send),
    ) -> Result<Reply, ModelError> {
        // Waiting comes first, so that a long queue holds no encoded bodies.
        let _turn = abide_agent::before_sending(self.endpoint.throttle.turn(request.person.name())).await;
        let id = &request.model.id;
        let exchange = Exchange { provider: self, request, model: self.info(id), family: Family::of(id) };
        let (post, mut decoder) = exchange.encode()?;
        let events = self.endpoint.send(post).await?;

        let mut draft = Draft::new(&self.endpoint, stream);
        let stop = draft.read(events, &mut *decoder).await;
        let usage = draft.counters.usage(exchange.model.price.as_ref());
        let stop = stop.map_err(|error| ModelError { usage, ..error })?;
        let blocks = draft.into_blocks(&request.prompt.tools);
        Ok(Reply { model: request.model.clone(), api: self.api.name().into(), blocks, stop, usage })
    }
}
