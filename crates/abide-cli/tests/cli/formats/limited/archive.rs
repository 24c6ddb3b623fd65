//! The files of these fixtures. Each backend's store is packed with the notes that were taken as it was written.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use abide::{
    Harness, HarnessBuilder,
    storage::{Jsonl, Postgres, Sqlite},
};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{history, stage::Stage};
use crate::{
    formats::{
        agent::Life,
        stores::{SCHEMA, STORED, cluster, dump_postgres, restore_postgres},
    },
    world::BINARY,
};

const SUFFIX: &str = "-limited";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Backend {
    Sqlite,
    Jsonl,
    Postgres,
    /// The export of the SQLite store.
    Export,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Notes {
    pub(super) killed_at: i64,
    /// Each token's secret, by its name.
    pub(super) tokens: BTreeMap<String, String>,
    /// The ids or names of the conversations whose names the history could not choose.
    pub(super) labels: BTreeMap<String, String>,
    /// What the Slack workspace held.
    pub(super) slack: Vec<Value>,
    /// What the binary's API last replied, by path.
    pub(super) replies: BTreeMap<String, Value>,
}

impl Notes {
    /// What the API calls the conversation that has this label or name.
    pub(super) fn find<'a>(&'a self, label: &'a str) -> &'a str {
        self.labels.get(label).map_or(label, String::as_str)
    }
}

/// A copy of a store, for today's binary.
pub(super) struct Unpacked {
    pub(super) stage: Stage,
    pub(super) notes: Notes,
    backend: Backend,
}

impl Backend {
    fn archive(self) -> &'static str {
        match self {
            Self::Sqlite | Self::Export => "sqlite.tar.gz",
            Self::Jsonl => "jsonl.tar.gz",
            Self::Postgres => "postgres.tar.gz",
        }
    }
}

pub(super) fn folders() -> Vec<PathBuf> {
    let all = fs::read_dir(STORED).unwrap().map(|entry| entry.unwrap().path());
    let folders = Vec::from_iter(all.filter(|path| path.to_str().unwrap().ends_with(SUFFIX)));
    assert!(!folders.is_empty(), "there are no such fixtures in {STORED}");
    folders
}

fn path_in(stage: &Stage, name: &str) -> String {
    stage.world.path(name).to_str().unwrap().into()
}

fn tar(stage: &Stage, mode: &str, archive: &Path, files: &[&str]) {
    let output = Command::new("tar").arg(mode).arg(archive).args(files).current_dir(stage.world.path("")).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}

/// Has a binary live through the history on each backend, and keeps what it leaves.
pub(super) async fn write(format: &str, binary: &Path) {
    let folder = Path::new(STORED).join(format!("{format}{SUFFIX}"));
    fs::create_dir(&folder).expect("fixtures are never overwritten");
    for backend in [Backend::Sqlite, Backend::Jsonl, Backend::Postgres] {
        let mut stage = Stage::new(binary, Life::First).await;
        stage.store = match backend {
            Backend::Sqlite | Backend::Export => path_in(&stage, "sqlite.db"),
            Backend::Jsonl => format!("jsonl:{}", path_in(&stage, "jsonl")),
            Backend::Postgres => format!("{}&schema={SCHEMA}", cluster()),
        };
        let notes = history::live(&stage).await;
        stage.world.write("notes.json", &serde_json::to_string_pretty(&notes).unwrap());
        let files: &[&str] = match backend {
            Backend::Sqlite | Backend::Export => {
                stage.start(&["export", &path_in(&stage, "export.jsonl")]).end().await.ok();
                // The pages stay as the binary wrote them. Its log would be many times their size.
                Connection::open(&stage.store).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
                &["sqlite.db", "export.jsonl"]
            }
            Backend::Jsonl => &["jsonl"],
            Backend::Postgres => {
                stage.world.write("postgres.sql", &dump_postgres());
                &["postgres.sql"]
            }
        };
        tar(&stage, "-czf", &folder.join(backend.archive()), &[files, &["notes.json"]].concat());
    }
}

impl Unpacked {
    pub(super) async fn from(folder: &Path, backend: Backend) -> Self {
        let mut stage = Stage::new(BINARY.as_ref(), Life::Second).await;
        tar(&stage, "-xzof", &folder.join(backend.archive()), &[]);
        stage.store = match backend {
            Backend::Sqlite => path_in(&stage, "sqlite.db"),
            Backend::Jsonl => format!("jsonl:{}", path_in(&stage, "jsonl")),
            Backend::Postgres => restore_postgres(&stage.world.read("postgres.sql")).await,
            Backend::Export => path_in(&stage, "imported.db"),
        };
        if backend == Backend::Export {
            stage.start(&["import", &path_in(&stage, "export.jsonl")]).end().await.ok();
            stage.start(&["restored", "--original", "stopped"]).end().await.ok();
        }
        let notes: Notes = serde_json::from_str(&stage.world.read("notes.json")).unwrap();
        stage.slack.records().messages.clone_from(&notes.slack);
        Self { stage, notes, backend }
    }

    pub(super) async fn harness(&self) -> HarnessBuilder {
        let store = &self.stage.store;
        match self.backend {
            Backend::Sqlite | Backend::Export => Harness::builder(Sqlite::open(store).await.unwrap()),
            Backend::Jsonl => Harness::builder(Jsonl::open(self.stage.world.path("jsonl")).await.unwrap()),
            Backend::Postgres => Harness::builder(Postgres::open(&store.parse().unwrap()).await.unwrap()),
        }
    }
}
