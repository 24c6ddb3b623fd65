//! Files and a shell on another machine, reached through the standard input and output of any command.
//!
//! The far end runs [`serve`], which is what `abide env serve` does.
//!
//! ```
//! use abide_tools::{Local, remote::{Machines, Remote}};
//!
//! let local = Local::new();
//! let build = Remote::new(local.program(["ssh", "build", "abide", "env", "serve"])).cwd("~/work");
//! // For `HarnessBuilder::environments`. A conversation chooses with `Settings::environment`.
//! let machines = Machines::new(local).with("build", build);
//! ```

mod client;
mod frame;
mod link;
mod message;
mod server;

use std::{
    collections::BTreeMap,
    io::{self, ErrorKind},
    sync::Arc,
};

use abide_harness::environment::{Environment, Environments, Secret, Site};
use async_trait::async_trait;

pub use abide_harness::environment::LOCAL;

pub use self::{client::Remote, server::serve};

/// Environments that conversations choose among by [name](abide_harness::Settings::environment). A name that is not
/// here is an error: a command meant for one machine must never run on another.
#[derive(Clone)]
pub struct Machines(BTreeMap<String, Arc<dyn Environments>>);

impl Machines {
    /// Only the environment of conversations that name none, or name [`LOCAL`].
    pub fn new(usual: impl Environments) -> Self {
        Self(BTreeMap::new()).with(LOCAL, usual)
    }

    /// Adds or replaces one.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, environments: impl Environments) -> Self {
        self.0.insert(name.into(), Arc::new(environments));
        self
    }
}

#[async_trait]
impl Environments for Machines {
    async fn open(&self, mut site: Site) -> io::Result<Arc<dyn Environment>> {
        let name = site.environment.take().unwrap_or_else(|| LOCAL.into());
        let Some(environments) = self.0.get(&name) else {
            let known = self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let why = format!("there is no environment named {name:?}; configure it, or choose one of: {known}");
            return Err(io::Error::new(ErrorKind::InvalidInput, why));
        };
        environments.open(site).await
    }

    fn secrets(&self) -> Vec<Secret> {
        self.0.values().flat_map(|environments| environments.secrets()).collect()
    }

    fn is_common(&self, name: Option<&str>) -> bool {
        self.0.get(name.unwrap_or(LOCAL)).is_some_and(|environments| environments.is_common(None))
    }

    async fn forget(&self, tree: abide_harness::TreeId) -> io::Result<()> {
        for environments in self.0.values() {
            environments.forget(tree).await?;
        }
        Ok(())
    }
}
