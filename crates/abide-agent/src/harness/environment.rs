//! Opening the place where a conversation's tools work.

use std::{path::PathBuf, sync::Arc};

use abide_core::Result;

use super::Conversation;
use crate::{
    Settings, Sharing,
    environment::{Attachments, Confined, Environment, Site},
};

/// Where a conversation's tools work.
#[derive(Clone)]
pub(crate) struct Workplace {
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) environment: Option<String>,
    pub(crate) shared: bool,
}

impl Workplace {
    pub(crate) fn of(settings: &Settings, sharing: Option<&Sharing>) -> Self {
        let cwd = sharing.map_or(&settings.cwd, |sharing| &sharing.cwd).clone();
        Self { cwd, environment: settings.environment.clone(), shared: sharing.is_some() }
    }
}

impl Conversation {
    /// The files and the shell that its tools would get now, for example to put a file where they find it.
    pub async fn environment(&self) -> Result<Arc<dyn Environment>> {
        let (settings, sharing) = self.read(|reader| Ok((Settings::of(reader)?, Sharing::of(reader)?))).await?;
        self.open_environment(Workplace::of(&settings, sharing.as_deref())).await
    }

    /// Fails if its tools could not work with these settings and this sharing, as when the directory or the environment
    /// does not exist. A harness without environments has nothing to check.
    pub async fn check_environment(&self, settings: &Settings, sharing: Option<&Sharing>) -> Result<()> {
        if self.harness().agent.environments.is_none() {
            return Ok(());
        }
        self.open_environment(Workplace::of(settings, sharing)).await.map(drop)
    }

    pub(crate) async fn open_environment(&self, workplace: Workplace) -> Result<Arc<dyn Environment>> {
        let Workplace { cwd, environment, shared } = workplace;
        let Some(environments) = &self.harness().agent.environments else {
            anyhow::bail!("the harness has no environment; give its builder one with `environments`");
        };
        let attachments = if shared && cwd.is_some() { Some(self.read(Attachments::of).await?) } else { None };
        let process_lock = self.engine().process_lock();
        let opened =
            environments.open(Site { conversation: self.id(), cwd, shared, environment, process_lock }).await?;
        Ok(if shared { Arc::new(Confined::new(opened, attachments).await?) } else { opened })
    }
}
