//! What a service needs in order to come to the same setup as this command.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    env,
    ffi::OsString,
};

use abide::models;
use anyhow::Result;

use super::{Setup, StoreAddress};
use crate::{args::Places, exit::misuse};

impl Setup {
    /// Checks what `abide serve` would fail on, which is easier to see here than in the log of a service.
    pub(crate) async fn check_service(&self) -> Result<()> {
        self.check_model(&self.default_model()?)?;
        self.check_agent().await?;
        self.imessage()?;
        self.slack().map(drop)
    }

    /// The flags that name this configuration and store from any directory. They never hold a URL, or its password.
    pub(crate) fn service_flags(&self, places: &Places) -> Result<Vec<OsString>> {
        if self.store == StoreAddress::Memory {
            return Err(misuse("a service would lose a memory: store at each restart; name another store"));
        }
        let is_inherited = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
        let mut flags = Vec::new();
        if places.config.is_some() || is_inherited("ABIDE_CONFIG") {
            flags.extend(["--config".into(), self.config.path.clone().into()]);
        }
        if let Some(store) = self.store_on_disk().filter(|_| places.store.is_some() || is_inherited("ABIDE_STORE")) {
            flags.extend(["--store".into(), store]);
        }
        Ok(flags)
    }

    fn store_on_disk(&self) -> Option<OsString> {
        match &self.store {
            StoreAddress::Sqlite(path) => Some(path.into()),
            StoreAddress::Jsonl(directory) => Some(OsString::from_iter(["jsonl:".as_ref(), directory.as_os_str()])),
            _ => None,
        }
    }

    /// The variables in use. A provider's address is among them, or its key would go to another server.
    pub(crate) fn service_variables(&self) -> BTreeMap<String, String> {
        let names = self.secret_variables().chain(["ABIDE_MODEL", "ABIDE_TOKEN", super::web::BRAVE_KEY]);
        let names = names.chain(abide::traces::Otlp::VARIABLES);
        let names = RefCell::new(names.map(String::from).collect::<BTreeSet<_>>());
        // Only what it looks up matters. Its errors were reported when the providers were built.
        let _ = models::from_config(&self.config.providers, |name| {
            names.borrow_mut().insert(name.into());
            self.variables.get(name)
        });
        names.into_inner().into_iter().filter_map(|name| self.variables.get(&name).map(|value| (name, value))).collect()
    }

    /// Those that `secrets.env` lacks, or has with another value.
    pub(crate) fn unsaved_variables(&self, places: &Places) -> BTreeMap<String, String> {
        let mut variables = self.service_variables();
        let inherited = variables.remove("ABIDE_STORE");
        let url = places.store.clone().or(inherited).filter(|_| self.store_on_disk().is_none());
        variables.extend(url.map(|url| ("ABIDE_STORE".into(), url)));
        variables.retain(|name, value| self.variables.saved(name) != Some(value));
        variables
    }
}
