//! The sections `[webhooks.NAME]`.

use abide::{
    Harness, HarnessBuilder,
    channels::{Events, Outbox, Running, Webhook},
};
use anyhow::Result;
use serde::Deserialize;

use super::Setup;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a section such as [webhooks.NAME], with `url` and `secret_env`")]
pub(super) struct Section {
    url: String,
    pub(super) secret_env: String,
}

/// Its name in the outbox, where a channel's cannot be the same.
fn destination(name: &str) -> String {
    format!("webhooks.{name}")
}

impl Setup {
    /// Every command stores the events of the runs that it ends, as an abort does. That needs no secret.
    pub(super) fn subscribe_webhooks(&self, builder: HarnessBuilder) -> HarnessBuilder {
        self.config.webhooks.keys().fold(builder, |builder, name| Events::subscribe(builder, &destination(name)))
    }

    pub(super) fn webhooks(&self) -> Result<Vec<(String, Events)>> {
        let webhook = |(name, Section { url, secret_env }): (&String, &Section)| {
            let error = |key, why: String| self.config.error_at(["webhooks", name, key], why);
            // Someone may have pasted the secret itself here, and it must not be repeated.
            if secret_env.starts_with("whsec_") || !secret_env.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(error(
                    "secret_env",
                    "`secret_env` takes the name of a variable that holds the secret".into(),
                ));
            }
            let secret = self.variables.get(secret_env).ok_or_else(|| {
                let secrets = self.home.secrets();
                error(
                    "secret_env",
                    format!("this webhook needs {secret_env}; set it, or add it to {}", secrets.display()),
                )
            })?;
            let webhook = Webhook::new(url, &secret).map_err(|why| self.config.error_at(["webhooks", name], why))?;
            Ok((destination(name), Events(webhook)))
        };
        self.config.webhooks.iter().map(webhook).collect()
    }

    /// Has a command that runs the agent send them, until what this gives is dropped.
    pub(crate) fn start_webhooks(&self, harness: &Harness) -> Result<Vec<Running>> {
        let webhooks = if self.runs_agent { self.webhooks()? } else { Vec::new() };
        webhooks.into_iter().map(|(name, events)| Ok(Outbox::new(harness).attach(&name, events)?)).collect()
    }
}
