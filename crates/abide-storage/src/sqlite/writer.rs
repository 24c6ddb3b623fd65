//! The one connection that writes: its transactions, and the size of the WAL.

use std::{
    fs::File,
    sync::Weak,
    thread,
    time::{Duration, Instant},
};

use abide_records::storage::{Batch, WriteOutcome};
use rusqlite::{Connection, TransactionBehavior::Immediate};

use super::{
    connect::{BUSY_TIMEOUT, Database, Wal},
    processes::{ProcessLock, Processes},
    schema::SCHEMA,
    search,
    write::write_batch,
};
use crate::{Words, anchor::Anchor, fault::Result};

/// SQLite checkpoints at this many pages of WAL (8 MiB). A longer WAL means fewer pages to copy, but a flush that
/// makes the file grow is slower than one that overwrites it.
const CHECKPOINT_PAGES: i64 = 4096;

/// SQLite's own checkpoints never wait, so readers that overlap can keep the WAL growing. Past this size we wait.
const WAL_LIMIT_BYTES: u64 = 48 << 20;

/// How long a checkpoint waits for readers. Writes wait meanwhile.
const CHECKPOINT_PATIENCE: Duration = Duration::from_millis(250);

/// How often to ask for a lock that another process has.
const LOCK_RETRY: Duration = Duration::from_micros(500);

/// Holds the pages that a full batch touches.
const CACHE_KIB: i64 = 4 << 10;

pub(super) struct Writer {
    db: Connection,
    database: Database,
    wal: Wal,
    anchors: [Anchor; 3],
    me: i64,
    /// The size of the WAL at which to empty it by force.
    wal_limit_bytes: u64,
    /// After `db`, so that the process is alive for as long as it can write.
    lock: ProcessLock,
}

impl Writer {
    /// Creates or migrates the schema, and joins the store's processes.
    pub(super) fn open(database: &Database, processes: &Processes) -> Result<Self> {
        let mut db = database.connect_writer()?;
        wait_for_locks(&mut db, BUSY_TIMEOUT)?;
        db.pragma_update(None, "wal_autocheckpoint", CHECKPOINT_PAGES)?;
        db.pragma_update(None, "journal_size_limit", WAL_LIMIT_BYTES.cast_signed())?;
        db.pragma_update(None, "cache_size", -CACHE_KIB)?;
        db.pragma_update(None, "temp_store", "MEMORY")?;

        let transaction = db.transaction_with_behavior(Immediate)?;
        SCHEMA.migrate(&transaction)?;
        let lock = processes.join(&transaction)?;
        transaction.commit()?;
        let wal = database.wal()?;
        let anchors = database.anchors()?;
        Ok(Self {
            db,
            database: database.clone(),
            wal,
            anchors,
            me: processes.me,
            wal_limit_bytes: WAL_LIMIT_BYTES,
            lock,
        })
    }

    pub(super) fn lock_file(&self) -> Weak<File> {
        self.lock.file()
    }

    pub(super) fn write(&mut self, batch: &Batch) -> Result<Vec<WriteOutcome>> {
        self.check_files()?;
        let transaction = self.db.transaction_with_behavior(Immediate)?;
        // A newer Abide may have migrated the store since we opened it.
        SCHEMA.check_current(&transaction)?;
        let verdicts = write_batch(&transaction, self.me, batch)?;
        transaction.commit()?;
        self.bound_wal();
        Ok(verdicts)
    }

    pub(super) fn index(&mut self, words: Words) -> Result<usize> {
        if !search::is_behind(&self.db)? {
            return Ok(0);
        }
        self.check_files()?;
        let transaction = self.db.transaction_with_behavior(Immediate)?;
        SCHEMA.check_current(&transaction)?;
        let count = search::index(&transaction, words)?;
        transaction.commit()?;
        self.bound_wal();
        // Another process's writer asks for the lock this often, and must find it free.
        thread::sleep(2 * LOCK_RETRY);
        Ok(count)
    }

    /// Its database, for another connection that is to write there.
    pub(super) fn database(&mut self) -> Result<Database> {
        self.check_files()?;
        SCHEMA.check_current(&self.db)?;
        Ok(self.database.clone())
    }

    fn check_files(&self) -> Result<()> {
        self.anchors.iter().try_for_each(Anchor::check)
    }

    fn bound_wal(&mut self) {
        let bytes = self.wal.bytes();
        if bytes <= WAL_LIMIT_BYTES {
            self.wal_limit_bytes = WAL_LIMIT_BYTES;
        } else if bytes > self.wal_limit_bytes {
            empty_wal(&mut self.db);
            // A long reader, such as a backup, must not make every batch wait.
            self.wal_limit_bytes = self.wal.bytes() + WAL_LIMIT_BYTES;
        }
    }
}

/// Returns whether it could. A checkpoint that fails loses nothing: the WAL is as durable as the database, and the next
/// one takes it along.
pub(super) fn empty_wal(db: &mut Connection) -> bool {
    let _ = wait_for_locks(db, CHECKPOINT_PATIENCE);
    let blocked = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    let _ = wait_for_locks(db, BUSY_TIMEOUT);
    blocked == Ok(false)
}

/// SQLite's own waiting backs off to 100 ms, and so keeps missing the short gaps between a busy process's batches.
pub(super) fn wait_for_locks(db: &mut Connection, patience: Duration) -> Result<()> {
    let mut since = Instant::now();
    Ok(db.busy_handler(Some(move |retries| {
        if retries == 0 {
            since = Instant::now();
        }
        thread::sleep(LOCK_RETRY);
        since.elapsed() < patience
    }))?)
}

impl Drop for Writer {
    fn drop(&mut self) {
        empty_wal(&mut self.db);
    }
}
