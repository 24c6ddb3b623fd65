//! Naming and opening a store.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use abide::{
    Harness, HarnessBuilder,
    storage::{Jsonl, Memory, Sqlite, StorageError},
};

use super::absolute;
use crate::exit::misuse;

#[derive(PartialEq)]
pub(crate) enum StoreAddress {
    Sqlite(PathBuf),
    Jsonl(PathBuf),
    Memory,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

impl FromStr for StoreAddress {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        // A URL may hold a password, so only its scheme is repeated.
        let refuse = |why: &str| Err(misuse(format_args!("{why}; use a SQLite path, jsonl:DIR or memory:")));
        match text.split_once(':') {
            Some(("memory", "") | ("", "memory:")) => Ok(Self::Memory),
            Some(("jsonl", "")) => refuse("jsonl: needs a directory"),
            Some(("jsonl", directory)) => absolute(Path::new(directory)).map(Self::Jsonl),
            Some(("postgres" | "postgresql", _)) => refuse("PostgreSQL stores are not supported yet"),
            Some((scheme, rest)) if rest.starts_with("//") || ["memory", "sqlite"].contains(&scheme) => {
                refuse(&format!("a store cannot be named {scheme}:…"))
            }
            _ => absolute(Path::new(text)).map(Self::Sqlite),
        }
    }
}

impl StoreAddress {
    /// The path at which there is no store, if that is so. Where that cannot be told, opening gives the reason.
    pub(crate) fn missing(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(path) | Self::Jsonl(path) => matches!(path.try_exists(), Ok(false)).then_some(path),
            Self::Memory => None,
        }
    }

    /// The files and directories that make it up.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        match self {
            Self::Sqlite(path) => {
                let database = path.canonicalize().unwrap_or_else(|_| path.clone()).into_os_string();
                let beside = |suffix: &str| std::ffi::OsString::from_iter([&*database, suffix.as_ref()]).into();
                ["", "-wal", "-shm", "-journal", "-locks"].map(beside).into()
            }
            Self::Jsonl(directory) => vec![directory.clone()],
            Self::Memory => Vec::new(),
        }
    }

    pub(crate) async fn open(&self, access: Access) -> Result<HarnessBuilder, StorageError> {
        Ok(match (self, access) {
            (Self::Sqlite(path), Access::Read) => Harness::builder(Sqlite::open_read_only(path).await?),
            (Self::Sqlite(path), Access::Write) => Harness::builder(Sqlite::open(path).await?),
            (Self::Jsonl(directory), Access::Read) => Harness::builder(Jsonl::open_read_only(directory).await?),
            (Self::Jsonl(directory), Access::Write) => Harness::builder(Jsonl::open(directory).await?),
            (Self::Memory, _) => Harness::builder(Memory::new()),
        })
    }
}
