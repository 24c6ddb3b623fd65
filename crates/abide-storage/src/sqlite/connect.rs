//! Opens connections, without harming a file that turns out not to be a store.
//!
//! Only SQLite may open an existing database: closing any other descriptor for it would drop the POSIX locks of all
//! this process's connections.

use std::{
    fs,
    io::{self, ErrorKind, Seek, SeekFrom},
    ops::Deref,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

use super::schema::SCHEMA;
use crate::{
    anchor::Anchor,
    fault::{Fault, Result},
    files::{flush_name, if_found, private_file},
};

/// How long to wait for another process's transaction.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Room for every statement that this backend has.
const CACHED_STATEMENTS: usize = 96;

/// Every commit empties a reader's cache, and filling a large one costs more than reading its pages again.
const READER_CACHE_KIB: i64 = 128;

/// No SQLite database is shorter than one page of the smallest size.
const SMALLEST_DATABASE_BYTES: u64 = 512;

/// How long a file may stay empty while another process makes a store of it.
const CREATION_TIME: Duration = Duration::from_secs(2);

/// Refuses a store that has lost its content. SQLite would begin it anew, and delete the log that has its last commits.
pub(super) fn refuse_emptied(path: &Path) -> Result<()> {
    let database = Database(fs::canonicalize(path).unwrap_or_else(|_| path.into()));
    let deadline = Instant::now() + CREATION_TIME;
    loop {
        // These come first, since a new store has its content before it has either.
        let has_log = database.wal_bytes() > 0;
        let has_locks = database.sidecar("-locks").exists();
        let why = match if_found(fs::metadata(path))? {
            None if has_log => "its file is gone, but its -wal file is there; to begin anew, delete that too",
            Some(file) if file.len() == 0 && (has_log || has_locks) => {
                "its file is empty, though it has been used; to begin anew, delete it and its -wal file"
            }
            _ => return Ok(()),
        };
        if has_log || Instant::now() > deadline {
            return Err(Fault::Damaged(why.into()));
        }
        thread::sleep(Duration::from_millis(20));
    }
}

/// Creates an empty file, unless something is there. SQLite gives its sidecars the same private mode.
pub(super) fn create(path: &Path) -> Result<()> {
    // No other thread may get to lock the new file until our descriptor for it is closed.
    static CREATING: Mutex<()> = Mutex::new(());
    let _alone = CREATING.lock();
    match private_file().create_new(true).open(path) {
        Ok(_) => Ok(flush_name(&fs::canonicalize(path)?)?),
        Err(error) if error.kind() == ErrorKind::AlreadyExists || path.is_dir() => Ok(()),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Fault::NoParent),
        Err(error) => Err(error.into()),
    }
}

/// The canonical path of a database that may be a store.
#[derive(Clone)]
pub(super) struct Database(PathBuf);

impl Database {
    /// Finds the file, and refuses it if a look that changes nothing shows that it cannot be used.
    pub(super) fn find(path: &Path) -> Result<Self> {
        let database = Self(if_found(fs::canonicalize(path))?.ok_or(Fault::Missing)?);
        let file = fs::metadata(&database.0)?;
        if file.is_dir() {
            return Err(Fault::NotAStore("it is a directory, and a SQLite store is a file"));
        }
        // SQLite would take a file of one byte for an empty database, and overwrite it.
        if !file.is_file() || (1..SMALLEST_DATABASE_BYTES).contains(&file.len()) {
            return Err(Fault::NotAStore("it is not a SQLite database"));
        }
        // This look takes no locks, so a checkpoint under way can seem like damage. A real connection settles that.
        match SCHEMA.version_of(&database.connect_immutable()?) {
            Err(refusal @ (Fault::NotAStore(_) | Fault::Newer { .. })) => Err(refusal),
            _ => Ok(database),
        }
    }

    /// The path of something that is kept beside the database.
    pub(super) fn sidecar(&self, suffix: &str) -> PathBuf {
        let mut path = self.0.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    /// SQLite holds no locks on this file, and keeps it for as long as any connection is open.
    pub(super) fn wal(&self) -> io::Result<Wal> {
        fs::File::open(self.sidecar("-wal")).map(Wal)
    }

    /// The files that all processes must have in common. A connection must be open.
    pub(super) fn anchors(&self) -> Result<[Anchor; 3]> {
        let sidecar = |suffix| Anchor::at(self.sidecar(suffix)).map(Anchor::maybe_empty);
        Ok([Anchor::at(self.0.clone())?, sidecar("-wal")?, sidecar("-shm")?])
    }

    pub(super) fn wal_bytes(&self) -> u64 {
        self.wal().map_or(0, |wal| wal.bytes())
    }

    /// A connection that cannot change the store, and the store's version.
    pub(super) fn connect_reader(&self) -> Result<(ReadConnection, usize)> {
        // One that SQLite itself knows as read-only could not remove the sidecars that it needs while it is open.
        let mut db = self.connect()?;
        db.pragma_update(None, "query_only", true)?;
        let is_protected =
            || db.is_readonly("main").unwrap_or(false) || matches!(SCHEMA.version_of(&db), Err(Fault::Denied(_)));
        // A closed store in a write-protected place, such as a backup, can have no sidecars, and needs none.
        if !self.sidecar("-wal").exists() && is_protected() {
            db = self.connect_immutable()?;
        }
        let reader = ReadConnection { db, database: self.clone() };
        let version = SCHEMA.version_of(&reader)?;
        reader.pragma_update(None, "cache_size", -READER_CACHE_KIB)?;
        Ok((reader, version))
    }

    /// A connection whose commits survive a power loss.
    pub(super) fn connect_writer(&self) -> Result<Connection> {
        let db = self.connect()?;
        if db.is_readonly("main")? {
            return Err(Fault::Denied("it is write-protected".into()));
        }
        db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON")?;
        // A scrub relies on this.
        db.pragma_update(None, "secure_delete", true)?;
        // A lone commit changes a few bytes in each of ten pages, so smaller pages make its flush quicker. This has
        // no effect on a store that exists.
        db.pragma_update(None, "page_size", 2048)?;
        switch_to_wal(&db)?;
        Ok(db)
    }

    fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.0, flags)?;
        db.busy_timeout(BUSY_TIMEOUT)?;
        // Otherwise SQLite plans some statements anew whenever their parameters change.
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        db.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        Ok(db)
    }

    /// A connection that reads the main file alone: no locks, no recovery and no sidecars.
    fn connect_immutable(&self) -> Result<Connection> {
        let escaped: String = self.0.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)
            .map_err(|_| Fault::Denied("it cannot be read".into()))
    }
}

/// The write-ahead log, opened to see its size.
pub(super) struct Wal(fs::File);

impl Wal {
    /// This seeks, because once a file's times have been read, Linux stamps its next write exactly, and the flush must
    /// then write the inode too. That makes a small flush half as slow again.
    pub(super) fn bytes(&self) -> u64 {
        (&self.0).seek(SeekFrom::End(0)).unwrap_or(0)
    }
}

fn switch_to_wal(db: &Connection) -> Result<()> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match db.query_row("PRAGMA journal_mode = WAL", [], |row| row.get::<_, String>(0)) {
            Ok(mode) if mode == "wal" => return Ok(()),
            Ok(_) => return Err(Fault::Unusable("its file system has no shared memory; use a local disk".into())),
            // When two processes switch at once, SQLite turns one away without waiting.
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// A connection that changes nothing, even when it is the last to close.
pub(super) struct ReadConnection {
    db: Connection,
    pub database: Database,
}

impl Deref for ReadConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.db
    }
}

impl Drop for ReadConnection {
    fn drop(&mut self) {
        // The last connection folds the WAL into the database and removes it. That is welcome only if it is empty.
        let _ = self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self.database.wal_bytes() > 0);
    }
}
