//! The SQLite store's files.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use abide_core::{
    MailId,
    storage::{Batch, Claims, History, Holder, Load, MailState, Mailboxes, Refresh, TreeWrite, Trees},
};
use abide_storage::Sqlite;
use abide_testing::storage::{Fixture, Process, sample::*};
use rusqlite::{Connection, config::DbConfig};
use tokio::task::JoinSet;

use crate::support::{SqliteStore, assert_unusable, snapshot};

fn sidecar(store: &SqliteStore, suffix: &str) -> PathBuf {
    format!("{}{suffix}", store.path.display()).into()
}

async fn closed_store() -> SqliteStore {
    let store = SqliteStore::new();
    Process::start(&store).await.store([write(A, 0, |w| w.entries.push(entry(A.root(), 1, None)))]).await;
    store
}

async fn assert_refused_untouched(store: &SqliteStore, cause: &str) {
    let before = snapshot(store.home.path());
    assert_unusable(Sqlite::open(&store.path).await, &store.path, cause);
    assert_unusable(Sqlite::open_read_only(&store.path).await, &store.path, cause);
    assert!(snapshot(store.home.path()) == before, "{cause}: the files have changed");
}

#[tokio::test]
async fn a_file_that_is_not_a_database_is_refused_untouched() {
    for text in ["\n".to_owned(), "notes".to_owned(), "notes\n".repeat(5000)] {
        let store = SqliteStore::new();
        fs::write(&store.path, text).unwrap();
        assert_refused_untouched(&store, "not a SQLite database").await;
    }
}

#[tokio::test]
async fn another_applications_database_is_refused_untouched() {
    for sql in ["CREATE TABLE t (x)", "PRAGMA journal_mode = WAL; CREATE TABLE t (x)", "PRAGMA application_id = 7"] {
        let store = SqliteStore::new();
        Connection::open(&store.path).unwrap().execute_batch(sql).unwrap();
        assert_refused_untouched(&store, "another application's").await;
    }
}

#[tokio::test]
async fn a_newer_store_is_refused_untouched() {
    let store = closed_store().await;
    Connection::open(&store.path).unwrap().pragma_update(None, "user_version", 99).unwrap();
    assert_refused_untouched(&store, "newer Abide (format 99").await;
}

#[tokio::test]
async fn an_upgrade_that_is_only_in_the_wal_stops_running_and_new_processes() {
    let store = SqliteStore::new();
    let running = Process::start(&store).await;
    let newer = Connection::open(&store.path).unwrap();
    newer.pragma_update(None, "user_version", 99).unwrap();
    assert_unusable(running.write(running.number(Batch::default())).await, &store.path, "newer Abide");
    drop(running);

    newer.pragma_update(None, "user_version", 2).unwrap();
    newer.execute_batch("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA user_version = 99").unwrap();
    newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    drop(newer);
    let files = || ["", "-wal"].map(|suffix| fs::read(sidecar(&store, suffix)).unwrap());
    let before = files();
    assert_unusable(Sqlite::open(&store.path).await, &store.path, "newer Abide");
    assert!(files() == before);
}

#[tokio::test]
async fn a_path_that_cannot_be_a_store_is_explained() {
    let store = SqliteStore::new();
    assert_unusable(Sqlite::open_read_only(&store.path).await, &store.path, "there is no store");
    assert_unusable(Sqlite::open(store.path.join("store.db")).await, &store.path, "does not exist");
    assert!(snapshot(store.home.path()).is_empty());
    fs::create_dir(&store.path).unwrap();
    assert_refused_untouched(&store, "it is a directory").await;
}

#[tokio::test]
async fn a_truncated_store_is_called_damaged() {
    let store = closed_store().await;
    fs::File::options().write(true).open(&store.path).unwrap().set_len(10_000).unwrap();
    assert_refused_untouched(&store, "is damaged").await;
}

#[tokio::test]
async fn a_damaged_record_is_an_error() {
    let store = closed_store().await;
    Connection::open(&store.path).unwrap().execute("UPDATE entries SET content = '{'", []).unwrap();
    assert_unusable(store.connect().await.entries(all_entries(A.root())).await, &store.path, "is damaged");
}

#[tokio::test]
async fn closing_leaves_no_wal_and_looking_leaves_nothing() {
    let store = closed_store().await;
    assert!(!sidecar(&store, "-wal").exists() && !sidecar(&store, "-shm").exists());
    fs::remove_dir_all(sidecar(&store, "-locks")).unwrap();
    let before = snapshot(store.home.path());
    assert_eq!(store.connect_read_only().await.versions(vec![A]).await.unwrap(), [1]);
    assert!(snapshot(store.home.path()) == before);
}

#[tokio::test]
async fn its_files_are_private() {
    let store = SqliteStore::new();
    let _open = store.connect().await;
    for suffix in ["", "-wal", "-shm", "-locks"] {
        assert_eq!(fs::metadata(sidecar(&store, suffix)).unwrap().permissions().mode() & 0o077, 0, "{suffix}");
    }
}

#[tokio::test]
async fn processes_that_race_to_create_a_store_all_get_it_and_stay_alive() {
    for _ in 0..10 {
        let store = SqliteStore::new();
        let opening: JoinSet<_> = (0..6).map(|_| Sqlite::open(store.path.clone())).collect();
        let processes: Vec<_> = opening.join_all().await.into_iter().map(|open| Process::new(open.unwrap())).collect();
        let observer = Process::start(&store).await;
        for (process, version) in processes.iter().zip(0..) {
            process.store([write(A, version, |w| w.held = true)]).await;
            assert_eq!(observer.holder(A).await, Holder::Other);
        }
    }
}

#[tokio::test]
async fn a_holder_is_seen_alive_through_a_link_to_the_store() {
    let store = SqliteStore::new();
    let holder = Process::start(&store).await;
    holder.store([write(A, 0, |w| w.held = true)]).await;
    let link = store.home.path().join("link");
    symlink(&store.path, &link).unwrap();
    assert_eq!(Process::new(Sqlite::open(link).await.unwrap()).holder(A).await, Holder::Other);
}

#[tokio::test]
async fn a_probe_that_fails_is_an_error_and_not_a_death() {
    let store = SqliteStore::new();
    let (holder, other) = (Process::start(&store).await, store.connect().await);
    holder.store([write(A, 0, |w| w.held = true)]).await;
    fs::rename(sidecar(&store, "-locks"), sidecar(&store, "-moved")).unwrap();
    fs::write(sidecar(&store, "-locks"), "").unwrap();
    assert!(other.load(Load { tree: A, refresh: Refresh::Never, keys: Vec::new() }).await.is_err());
}

#[tokio::test]
async fn opening_clears_away_dead_processes() {
    let store = SqliteStore::new();
    let dead = Process::start(&store).await;
    dead.store([write(A, 0, |w| w.posts.push(mail(A, 1, true)))]).await;
    dead.store([write(A, 1, |w| (w.held, w.verdicts) = (true, vec![(MailId(1), json("yes"))]))]).await;
    // A lock that outlasts the close leaves its file behind, as a kill does.
    let lock = dead.process_lock();
    drop((dead, lock));
    Process::new(store.connect_read_only().await).until_dead(A).await;

    let next = store.connect().await;
    assert_eq!(next.mail_state(A, MailId(1)).await.unwrap(), MailState::Gone);
    assert_eq!(fs::read_dir(sidecar(&store, "-locks")).unwrap().count(), 1);
    assert!(!Connection::open(&store.path).unwrap().prepare("SELECT * FROM processes").unwrap().exists([]).unwrap());
}

#[tokio::test]
async fn reads_go_on_while_a_write_waits() {
    let store = SqliteStore::new();
    let process = Process::start(&store).await;
    let rival = Connection::open(&store.path).unwrap();
    rival.execute_batch("BEGIN IMMEDIATE").unwrap();
    let read = async {
        assert_eq!(process.versions(vec![A]).await.unwrap(), [0]);
        rival.execute_batch("COMMIT").unwrap();
    };
    tokio::join!(biased; process.store([TreeWrite::following(A, 0)]), read);
}

#[tokio::test]
async fn a_wal_that_a_long_reader_made_grow_shrinks_again() {
    let store = SqliteStore::new();
    let process = Process::start(&store).await;
    let wal_mib = || fs::metadata(sidecar(&store, "-wal")).unwrap().len() >> 20;
    let backup = Connection::open(&store.path).unwrap();
    backup.execute_batch("BEGIN; SELECT * FROM trees").unwrap();
    let mut large = blob(b"");
    large.bytes = vec![7; 56 << 20].into();
    process.store([write(A, 0, |w| w.blobs.push(large))]).await;
    assert!(wal_mib() >= 56);

    backup.execute_batch("COMMIT").unwrap();
    for version in 1..3 {
        process.store([TreeWrite::following(A, version)]).await;
    }
    assert!(wal_mib() <= 48);
}

#[tokio::test]
async fn a_write_is_refused_while_any_of_the_files_is_not_in_its_place() {
    for suffix in ["", "-wal", "-shm"] {
        let store = SqliteStore::new();
        let process = Process::start(&store).await;
        let (file, away) = (sidecar(&store, suffix), sidecar(&store, "-away"));
        let batch = process.number(Batch { writes: vec![TreeWrite::following(A, 0)], ..Batch::default() });
        let refusal = async || process.write(batch.clone()).await.unwrap_err().to_string();
        fs::rename(&file, &away).unwrap();
        assert!(refusal().await.contains("deleted or moved"));
        fs::write(&file, "another").unwrap();
        assert!(refusal().await.contains("replaced"));
        fs::rename(&away, &file).unwrap();
        process.write(batch).await.unwrap();
    }
}

#[tokio::test]
async fn a_process_whose_store_was_deleted_leaves_the_next_one_alone() {
    let store = SqliteStore::new();
    let old = Process::start(&store).await;
    old.store([TreeWrite::following(A, 0)]).await;
    ["", "-wal", "-shm"].into_iter().for_each(|suffix| fs::remove_file(sidecar(&store, suffix)).unwrap());
    let new = Process::start(&store).await;
    new.store([TreeWrite::following(B, 0)]).await;
    assert!(old.write(old.number(Batch::default())).await.is_err());
    drop(old);
    new.store([TreeWrite::following(B, 1)]).await;
    assert_eq!(store.connect().await.versions(vec![A, B]).await.unwrap(), [0, 2]);
}

#[tokio::test]
async fn a_store_that_has_lost_its_content_is_not_begun_anew() {
    let store = closed_store().await;
    fs::write(&store.path, "").unwrap();
    assert_refused_untouched(&store, "its file is empty").await;

    fs::write(sidecar(&store, "-wal"), "commits").unwrap();
    fs::remove_dir_all(sidecar(&store, "-locks")).unwrap();
    assert_refused_untouched(&store, "its file is empty").await;
    fs::remove_file(&store.path).unwrap();
    assert_refused_untouched(&store, "its file is gone").await;

    // As `mktemp` leaves it.
    fs::remove_file(sidecar(&store, "-wal")).unwrap();
    fs::write(&store.path, "").unwrap();
    store.connect().await;
}

#[tokio::test]
async fn an_empty_batch_needs_the_room_of_a_small_commit_and_can_be_retried() {
    let store = SqliteStore::new();
    let process = Process::start(&store).await;
    let wal_bytes = || fs::metadata(sidecar(&store, "-wal")).unwrap().len();
    for _ in 0..3 {
        let (before, batch) = (wal_bytes(), process.number(Batch::default()));
        process.write(batch.clone()).await.unwrap();
        assert!(wal_bytes() > before + 8192, "{before} to {}", wal_bytes());
        assert_eq!(process.write(batch).await.unwrap(), []);
    }
}
