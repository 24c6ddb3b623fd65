//! A PostgreSQL server that a test may crash.

use std::{path::Path, process::Command};

pub(super) struct Database(String);

impl Database {
    pub(super) async fn create() -> Self {
        Self(Self::script(&["create"]).await)
    }

    fn command(args: &[&str]) -> Command {
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/postgres"));
        command.args(args);
        command
    }

    async fn script(args: &[&str]) -> String {
        let mut command = Self::command(args);
        let output = tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    pub(super) fn url(&self) -> String {
        std::fs::read_to_string(Path::new(&self.0).join("url")).unwrap().trim().into()
    }

    pub(super) async fn crash(&self) {
        Self::script(&["crash", &self.0]).await;
    }

    pub(super) async fn start(&self) {
        Self::script(&["start", &self.0]).await;
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = Self::command(&["remove", &self.0]).status();
    }
}
