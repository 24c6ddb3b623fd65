//! Asking a provider whether it takes our key, without spending tokens.

use abide_agent::ModelError;
use reqwest::header::{AUTHORIZATION, HeaderName};

use crate::{Api, ChatDialect, Provider, anthropic};

/// What a provider said to a [probe](Provider::probe).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probed {
    /// It let the request in.
    Accepted,
    /// It answered, but has no route on which a key can be tried for free.
    Reached,
}

impl Provider {
    /// Asks for the list of models, which is free. It fails if the server cannot be reached or refuses the key.
    pub async fn probe(&self) -> Result<Probed, ModelError> {
        let key = &self.endpoint.key;
        let (headers, sibling) = match self.api {
            Api::Anthropic => (anthropic::credentials(self)?, "models"),
            Api::Gemini => (key.header(HeaderName::from_static("x-goog-api-key"), "")?, "models"),
            Api::OpenAiResponses => (key.header(AUTHORIZATION, "Bearer ")?, "models"),
            // Its list of models is public.
            Api::OpenAiChat if self.dialect == ChatDialect::OpenRouter => {
                (key.header(AUTHORIZATION, "Bearer ")?, "../key")
            }
            Api::OpenAiChat => (key.header(AUTHORIZATION, "Bearer ")?, "../models"),
        };
        Ok(if self.endpoint.offers(sibling, headers).await? { Probed::Accepted } else { Probed::Reached })
    }
}
