//! The well-known providers: where each is, what it speaks and where people keep its key.

mod address;

use self::address::Address;
use crate::{Api, ChatDialect, catalog::Vendor, env::Variables, http::Endpoint, quirks::Quirks};

/// The variables that well-known providers keep their keys in. Child processes should not inherit them.
pub const KEY_VARIABLES: &[&str] = &[
    "ANTHROPIC_API_KEY",
    ANTHROPIC_TOKEN,
    "AWS_BEARER_TOKEN_BEDROCK",
    "AZURE_OPENAI_AD_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "CEREBRAS_API_KEY",
    "DEEPSEEK_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_API_KEY",
    "GROQ_API_KEY",
    "MISTRAL_API_KEY",
    "OPENAI_API_KEY",
    "OPENROUTER_API_KEY",
    "TOGETHER_API_KEY",
    "VERTEX_ACCESS_TOKEN",
    "XAI_API_KEY",
];

pub(crate) const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

const OLLAMA_PORT: u16 = 11434;

pub(crate) struct Preset {
    pub(crate) name: &'static str,
    pub(crate) api: Api,
    /// Where it speaks `api`. A server that stands in for it elsewhere is spoken to in Chat Completions.
    reach: Reach,
    pub(crate) dialect: ChatDialect,
    pub(crate) quirks: Quirks,
    /// The first that is set wins, as in the provider's own libraries.
    key_variables: &'static [&'static str],
    /// The one to suggest when none is set.
    pub(crate) usual_key_variable: &'static str,
    pub(crate) address: Address,
    /// There is none where people name their own deployments.
    pub(crate) default_model: Option<&'static str>,
}

#[derive(Clone, Copy)]
enum Reach {
    Anywhere,
    OwnHost,
    /// At any URL whose path has this in it.
    Path(&'static str),
}

/// In the order in which they supply the default model.
pub(crate) const PRESETS: &[Preset] = &[
    Preset {
        api: Api::Anthropic,
        ..Preset::new(
            "anthropic",
            Address::at("https://api.anthropic.com", "", "ANTHROPIC_BASE_URL"),
            &["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN],
            Some("claude-sonnet-5-6"),
        )
    },
    Preset {
        api: Api::OpenAiResponses,
        reach: Reach::OwnHost,
        ..Preset::new(
            "openai",
            Address::at("https://api.openai.com/v1", "", "OPENAI_BASE_URL"),
            &["OPENAI_API_KEY"],
            Some("gpt-6.2-sol"),
        )
        .speaking(ChatDialect::OpenAi)
    },
    Preset {
        api: Api::Gemini,
        usual_key_variable: "GEMINI_API_KEY",
        ..Preset::new(
            "gemini",
            Address::at("https://generativelanguage.googleapis.com", "", "GOOGLE_GEMINI_BASE_URL"),
            &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
            Some("gemini-3.8-flash"),
        )
    },
    Preset::new(
        "openrouter",
        Address::at("https://openrouter.ai/api/v1", "", "OPENROUTER_BASE_URL"),
        &["OPENROUTER_API_KEY"],
        Some("anthropic/claude-sonnet-5.6"),
    )
    .speaking(ChatDialect::OpenRouter),
    Preset::new(
        "deepseek",
        Address::at("https://api.deepseek.com", "", "DEEPSEEK_BASE_URL"),
        &["DEEPSEEK_API_KEY"],
        Some("deepseek-flash"),
    )
    .speaking(ChatDialect::DeepSeek),
    Preset {
        api: Api::OpenAiResponses,
        reach: Reach::OwnHost,
        quirks: Quirks::sold_by(Vendor::XAi),
        ..Preset::new("xai", Address::at("https://api.x.ai", "/v1", "XAI_BASE_URL"), &["XAI_API_KEY"], Some("grok-4.7"))
    },
    Preset::new(
        "mistral",
        Address::at("https://api.mistral.ai", "/v1", "MISTRAL_BASE_URL"),
        &["MISTRAL_API_KEY"],
        Some("mistral-large-latest"),
    )
    .speaking(ChatDialect::Mistral),
    Preset::new(
        "groq",
        Address::at("https://api.groq.com", "/openai/v1", "GROQ_BASE_URL"),
        &["GROQ_API_KEY"],
        Some("openai/gpt-oss-120b"),
    )
    .speaking(ChatDialect::Groq),
    Preset::new(
        "together",
        Address::at("https://api.together.ai", "/v1", "TOGETHER_BASE_URL"),
        &["TOGETHER_API_KEY"],
        Some("moonshotai/Kimi-K3.1-Pro"),
    )
    .speaking(ChatDialect::Together),
    Preset::new(
        "cerebras",
        Address::at("https://api.cerebras.ai", "/v1", "CEREBRAS_BASE_URL"),
        &["CEREBRAS_API_KEY"],
        Some("gpt-oss-120b"),
    )
    .speaking(ChatDialect::Cerebras),
    Preset {
        api: Api::OpenAiResponses,
        reach: Reach::Path("/openai/v1/"),
        quirks: Quirks::AZURE,
        ..Preset::new("azure", Address::Azure, &["AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"], None)
    },
    Preset {
        api: Api::Anthropic,
        reach: Reach::Path("/anthropic/"),
        quirks: Quirks::BEDROCK,
        ..Preset::new(
            "bedrock",
            Address::Bedrock("/anthropic"),
            &["AWS_BEARER_TOKEN_BEDROCK"],
            Some("global.anthropic.claude-sonnet-5-5"),
        )
    },
    Preset {
        api: Api::OpenAiResponses,
        quirks: Quirks::BEDROCK,
        ..Preset::new(
            "bedrock-openai",
            Address::Bedrock("/openai/v1"),
            &["AWS_BEARER_TOKEN_BEDROCK"],
            Some("global.openai.gpt-6.2-sol"),
        )
    },
    Preset {
        api: Api::Gemini,
        reach: Reach::Path("/publishers/"),
        quirks: Quirks::VERTEX,
        ..Preset::new("vertex", Address::Vertex("google"), &["VERTEX_ACCESS_TOKEN"], Some("gemini-3.8-flash"))
    },
    Preset {
        api: Api::Anthropic,
        reach: Reach::Path("/publishers/"),
        quirks: Quirks::VERTEX,
        ..Preset::new(
            "vertex-anthropic",
            Address::Vertex("anthropic"),
            &["VERTEX_ACCESS_TOKEN"],
            Some("claude-sonnet-5-6"),
        )
    },
];

impl Preset {
    const fn new(
        name: &'static str,
        address: Address,
        key_variables: &'static [&'static str],
        default_model: Option<&'static str>,
    ) -> Self {
        Self {
            name,
            api: Api::OpenAiChat,
            reach: Reach::Anywhere,
            dialect: ChatDialect::Common,
            quirks: Quirks::COMMON,
            key_variables,
            usual_key_variable: key_variables[0],
            address,
            default_model,
        }
    }

    const fn speaking(self, dialect: ChatDialect) -> Self {
        Self { dialect, quirks: dialect.quirks(), ..self }
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    pub(crate) fn key_variable(&self, variables: &Variables<'_>) -> &'static str {
        self.key_variables.iter().copied().find(|name| variables.get(name).is_some()).unwrap_or(self.usual_key_variable)
    }

    pub(crate) fn with_keys(variables: &Variables<'_>) -> impl Iterator<Item = &'static Self> {
        PRESETS.iter().filter(|preset| variables.get(preset.key_variable(variables)).is_some())
    }

    /// Whether the server there can be expected to behave as the provider's own does.
    pub(crate) fn reaches(&self, endpoint: &Endpoint) -> bool {
        match self.reach {
            Reach::Anywhere => true,
            Reach::OwnHost => self.address.has_host(endpoint.host()),
            Reach::Path(part) => endpoint.path().contains(part),
        }
    }
}

/// The dialect and the quirks that a server's address suggests.
pub(crate) fn guess(endpoint: &Endpoint) -> (ChatDialect, Quirks) {
    let is_there = |preset: &&Preset| preset.address.has_host(endpoint.host()) && preset.reaches(endpoint);
    match PRESETS.iter().find(is_there) {
        Some(preset) => (preset.dialect, preset.quirks),
        None if endpoint.port() == Some(OLLAMA_PORT) => (ChatDialect::Ollama, ChatDialect::Ollama.quirks()),
        None => (ChatDialect::Common, Quirks::COMMON),
    }
}
