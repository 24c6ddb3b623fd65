//! What the host has given the agent.

use std::sync::Arc;

use abide_core::{ConversationId, Engine, Error, Result};
use abide_vocabulary::{
    Limits, Place, Settings,
    environment::{Confined, Environment, Environments, Mask, MaskCache, Site},
};
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Extensions;
use crate::{
    context::{StatedWindows, Window},
    notes::Note,
    policy::{Chain, Folders, HostPolicy, Permissions, Version},
    providers::Providers,
};

/// The models, extensions, environments and limits that all conversations of a process share.
pub struct Agent {
    /// The models.
    pub providers: Providers,
    /// The application's code.
    pub extensions: Arc<dyn Extensions>,
    /// Where tools find files and a shell, if they have any.
    pub environments: Option<Arc<dyn Environments>>,
    /// What the host requires of all conversations.
    pub policy: HostPolicy,
    /// The bounds on them.
    pub limits: Limits,
    /// It starts empty.
    pub masks: MaskCache,
}

impl Agent {
    /// The mask of the secrets as they are now.
    pub fn mask(&self) -> Mask {
        let of_environments = self.environments.iter().flat_map(|environments| environments.secrets());
        self.masks.of(of_environments.chain(self.providers.models.secrets()).collect())
    }

    /// The files and the shell that a conversation has in a place. A shared or sandboxed one is confined there.
    pub fn open_environment<'a>(
        &'a self,
        engine: &'a Engine,
        conversation: ConversationId,
        place: Place,
    ) -> BoxFuture<'a, Result<Arc<dyn Environment>>> {
        Box::pin(async move {
            let Place { cwd, environment, shared, sandbox } = place;
            let Some(environments) = &self.environments else {
                anyhow::bail!("the harness has no environment; give its builder one with `environments`");
            };
            let mut attachments = None;
            if shared && cwd.is_some() {
                attachments = Some(engine.read(conversation, Folders::of).await?.attachments());
            }
            let conversation = engine.read(conversation, Version::owner_of_files).await?;
            let process_lock = engine.process_lock();
            let site = Site { conversation, cwd, shared, sandbox, attachments, environment, process_lock };
            if !shared && sandbox.is_none() {
                return Ok(environments.open(site).await?);
            }
            Ok(Arc::new(Confined::new(environments.open(site.clone()).await?, site).await?) as _)
        })
    }

    /// Why the sandbox of a place cannot be enforced, if it has one. Where the place cannot be reached, a call fails by
    /// itself, and nobody should be asked to let it out.
    pub(crate) async fn sandbox_fault(
        &self,
        engine: &Engine,
        conversation: ConversationId,
        place: &Place,
    ) -> Option<String> {
        place.sandbox?;
        self.open_environment(engine, conversation, place.clone()).await.ok()?.sandbox_fault().await.ok()?
    }

    /// What a conversation may do now.
    pub async fn permissions(&self, engine: &Engine, conversation: ConversationId) -> Result<Permissions, Error> {
        let chain = Chain::of(engine, conversation).await?;
        let record = engine.read(conversation, |reader| reader.record(conversation).cloned()).await?;
        let with_all_tools = Settings { tools: None, ..Settings::clone(&chain.settings()) };
        let selection = self.extensions.select(conversation.tree, &with_all_tools, engine);
        let sandbox_holds = self.sandbox_fault(engine, conversation, &chain.place(&self.policy)).await.is_none();
        let tools: Vec<_> = selection.tools.iter().map(|tool| tool.facts(&Value::Null, sandbox_holds)).collect();
        Ok(Permissions::of(&chain, &self.policy, &tools, record.owner.as_ref().map(|owner| owner.conversation)))
    }

    /// How many tokens a conversation's window is taken to hold, unless it has no model that can be asked.
    pub async fn window_size(&self, engine: &Engine, conversation: ConversationId) -> Result<Option<u64>, Error> {
        let (settings, stated) =
            engine.read(conversation, |reader| Ok((Settings::of(reader)?, StatedWindows::of(reader)?))).await?;
        let model = self.providers.model_for(&settings);
        let window = model.and_then(|model| Window::of(&self.providers, &self.limits, model, &stated, engine.now()));
        Ok(window.ok().map(|window| window.size))
    }
}
