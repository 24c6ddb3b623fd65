//! What a released binary stored under limits must open whole, finish its work, and keep each of those limits.
//!
//! Each folder `stored/N-limited` has what one binary of format N left behind when it was killed, on each backend.
//! `scripts/write-fixtures N BINARY` writes one. Never edit or replace it.

mod archive;
mod client;
mod history;
mod limits;
mod model;
mod stage;
mod unfinished;

use std::{env, path::PathBuf};

use self::archive::{Backend, Unpacked};

macro_rules! on_each_backend {
    ($($name:ident: $check:path,)*) => {$(
        mod $name {
            use super::*;

            async fn on(backend: Backend) {
                for folder in archive::folders() {
                    $check(Unpacked::from(&folder, backend).await).await;
                }
            }

            #[tokio::test]
            async fn on_sqlite() {
                on(Backend::Sqlite).await;
            }

            #[tokio::test]
            async fn on_jsonl() {
                on(Backend::Jsonl).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL"]
            async fn on_postgres() {
                on(Backend::Postgres).await;
            }

            #[tokio::test]
            async fn after_an_import() {
                on(Backend::Export).await;
            }
        }
    )*};
}

on_each_backend! {
    it_opens_whole_and_its_work_finishes: unfinished::opens_whole_and_finishes,
    each_limit_holds: limits::hold_without_their_configuration,
    what_the_operator_set_on_a_chat_holds: limits::hold_in_running_channels,
}

#[tokio::test]
#[ignore = "scripts/write-fixtures runs it"]
async fn have_a_binary_write_the_next_fixtures() {
    let variable = |name| env::var(name).expect("run scripts/write-fixtures");
    archive::write(&variable("ABIDE_FORMAT"), &PathBuf::from(variable("ABIDE_WRITER"))).await;
}
