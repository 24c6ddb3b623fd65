//! Leaving no byte of what was erased in the files, while others go on writing.
//!
//! Writers zero what they delete. That leaves the index of words, the [slack](super::slack) of pages, and the WAL. Each
//! is dealt with in short turns at the write lock.

use std::{
    collections::BTreeSet,
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, Transaction, TransactionBehavior::Immediate};

use super::{
    connect::{Database, Wal},
    slack::{MOST_PAGES, MainFile},
    sql::{Sql, number},
    writer::{empty_wal, wait_for_locks},
};
use crate::fault::{Fault, Result};

/// How long it waits for other writers, and for readers.
const PATIENCE: Duration = Duration::from_secs(30);

/// How much of the file is read in one turn.
const BYTES_A_TURN: u64 = 16 << 20;

/// How many of the index's pages are merged in one turn.
const INDEX_PAGES_A_TURN: i64 = 200;

/// How long others have the write lock to themselves between two turns.
const PAUSE: Duration = Duration::from_millis(5);

/// How long a turn holds the write lock for a reader of an older state, and how long it then leaves it to others.
const WAIT_FOR_READER: Duration = Duration::from_millis(20);
const PAUSE_FOR_READER: Duration = Duration::from_millis(200);

/// A file that is mostly free is written anew if it holds no more than this, which is quick and gives the space back.
const QUICKLY_REWRITTEN_BYTES: u64 = 16 << 20;

pub(super) fn scrub(database: &Database) -> Result<()> {
    let mut db = database.connect_writer()?;
    wait_for_locks(&mut db, PATIENCE)?;
    let wal = database.wal()?;
    // Two scrubs would each be the reader that the other waits for.
    wal.take_turn()?;
    merge_index(&db)?;
    if should_rewrite(&db)? {
        db.execute_batch("VACUUM; DELETE FROM unzeroed")?;
    } else {
        Walk::new(&db, &database.connect_writer()?, &wal)?.through_file(BYTES_A_TURN)?;
    }
    patiently(|| Ok(empty_wal(&mut db)))
}

/// The index keeps the words of deleted rows until its parts are merged.
fn merge_index(db: &Connection) -> Result<()> {
    let has_merged = |pages: i64| -> Result<bool> {
        let before = db.total_changes();
        db.run("INSERT INTO words (words, rank) VALUES ('merge', ?)", [pages])?;
        Ok(db.total_changes() - before > 1)
    };
    // A merge that is under way may have copied them already. A negative number then begins one of all parts.
    for first in [INDEX_PAGES_A_TURN, -INDEX_PAGES_A_TURN] {
        let mut pages = first;
        while has_merged(pages)? {
            pages = INDEX_PAGES_A_TURN;
            thread::sleep(PAUSE);
        }
    }
    Ok(())
}

fn should_rewrite(db: &Connection) -> Result<bool> {
    let (pages, free) = (pragma(db, "page_count")?, pragma(db, "freelist_count")?);
    let held = pages.saturating_sub(free);
    let is_mostly_free = free > held && held * pragma(db, "page_size")? <= QUICKLY_REWRITTEN_BYTES;
    // The maps that `auto_vacuum` keeps would pass for pages of a b-tree.
    let can_walk = pages < MOST_PAGES / 2 && pragma(db, "auto_vacuum")? == 0;
    Ok(is_mostly_free || !can_walk || db.exists("SELECT 1 FROM unzeroed", [])?)
}

fn pragma(db: &Connection, name: &str) -> Result<u64> {
    Ok(db.first(&format!("PRAGMA {name}"), [], |row| number(row, 0))?.unwrap_or(0))
}

/// Repeats `attempt`, which readers can keep from succeeding.
fn patiently(mut attempt: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !attempt()? {
        if Instant::now() > deadline {
            let why = "a long reader, such as a backup, keeps old pages in its write-ahead log; try again later";
            return Err(Fault::Unavailable(why.into()));
        }
        thread::sleep(PAUSE_FOR_READER);
    }
    Ok(())
}

/// One pass over the file's pages.
struct Walk<'a> {
    writer: &'a Connection,
    /// Between turns it is in a transaction, so that the WAL keeps all that is written meanwhile.
    witness: &'a Connection,
    wal: &'a Wal,
    page_bytes: u64,
    /// The first page that it has not reached.
    next: u64,
    /// Pages behind it that have been written since. SQLite may have given their numbers to pages from ahead.
    rewritten: BTreeSet<u64>,
    is_done: bool,
}

impl<'a> Walk<'a> {
    fn new(writer: &'a Connection, witness: &'a Connection, wal: &'a Wal) -> Result<Self> {
        let page_bytes = pragma(writer, "page_size")?;
        Ok(Self { writer, witness, wal, page_bytes, next: 1, rewritten: BTreeSet::new(), is_done: false })
    }

    fn through_file(mut self, bytes_a_turn: u64) -> Result<()> {
        let file = MainFile::of(self.writer, self.page_bytes)?;
        self.witness.execute_batch("BEGIN")?;
        while !self.is_done {
            patiently(|| self.take_turn(&file, bytes_a_turn / self.page_bytes))?;
            // Otherwise the next checkpoint would flush these, with the write lock held.
            file.flush()?;
            if !self.is_done {
                thread::sleep(PAUSE);
            }
        }
        Ok(self.witness.execute_batch("ROLLBACK")?)
    }

    fn take_turn(&mut self, file: &MainFile<'_>, pages: u64) -> Result<bool> {
        let lock = Transaction::new_unchecked(self.writer, Immediate)?;
        self.witness.execute_batch("ROLLBACK")?;
        // With the write lock held and nothing left to copy, no process can write to the main file.
        let is_alone = self.copy_wal()?;
        self.witness.execute_batch("BEGIN")?;
        let version = pragma(self.witness, "user_version")?;
        if !is_alone {
            return Ok(false);
        }

        for page in std::mem::take(&mut self.rewritten) {
            file.zero_slack(page..page + 1)?;
        }
        let end = pragma(&lock, "page_count")? + 1;
        let reached = end.min(self.next + pages);
        file.zero_slack(self.next..reached)?;
        (self.next, self.is_done) = (reached, reached == end);

        // Any commit makes the other connections drop the pages that they have cached, and might write back.
        lock.pragma_update(None, "user_version", version.cast_signed())?;
        lock.commit()?;
        Ok(true)
    }

    /// Copies the WAL to the main file, and says whether no reader has kept a part of it back.
    fn copy_wal(&mut self) -> Result<bool> {
        let deadline = Instant::now() + WAIT_FOR_READER;
        loop {
            let (is_busy, frames, copied): (bool, i64, i64) =
                self.witness.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| row.try_into())?;
            // While another connection is copying, the count of frames is not known.
            if !is_busy && (frames == copied || Instant::now() > deadline) {
                for frame in 0..frames.cast_unsigned() {
                    let page = self.wal.page_in(frame, self.page_bytes)?;
                    self.rewritten.extend((1..self.next).contains(&page).then_some(page));
                }
                return Ok(frames == copied);
            }
            if Instant::now() > deadline + PATIENCE {
                return Err(Fault::Unavailable("another process does not finish its checkpoint".into()));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    const SECRET: &str = "swordfish";

    /// Rows of all sizes, in no order, so that pages are split and joined.
    fn churn(db: &Connection, random: &mut fastrand::Rng, word: &str) {
        let transaction = Transaction::new_unchecked(db, Immediate).unwrap();
        for _ in 0..40 {
            let text = word.repeat(if random.u8(..10) == 0 { random.usize(..900) } else { random.usize(1..25) });
            let key = 2 * random.i64(0..2000) + i64::from(word == SECRET);
            transaction.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, text)).unwrap();
        }
        transaction.commit().unwrap();
    }

    #[test]
    fn a_walk_of_many_turns_leaves_nothing_deleted_and_loses_nothing_that_is_written_meanwhile() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store.db");
        super::super::connect::create(&path).unwrap();
        let database = Database::find(&path).unwrap();
        let connect = || {
            let mut db = database.connect_writer().unwrap();
            db.execute_batch("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 50").unwrap();
            wait_for_locks(&mut db, PATIENCE).unwrap();
            db
        };
        // Only another process may open the file while SQLite has it open.
        let holds_secret =
            || std::process::Command::new("grep").args(["-q", SECRET]).arg(&path).status().unwrap().success();

        let (mut db, mut random) = (connect(), fastrand::Rng::with_seed(1));
        db.execute_batch("CREATE TABLE notes (key INTEGER PRIMARY KEY, text); CREATE INDEX texts ON notes (text)")
            .unwrap();
        (0..200).for_each(|round| churn(&db, &mut random, [SECRET, "harmless"][round % 2]));
        db.execute("DELETE FROM notes WHERE key % 2 = 1", []).unwrap();
        assert!(empty_wal(&mut db) && holds_secret(), "zeroing what is deleted should not be enough");

        let (is_done, other) = (&AtomicBool::new(false), connect());
        let contents =
            |db: &Connection| db.all("SELECT * FROM notes", [], |row| Ok(<(i64, String)>::try_from(row)?)).unwrap();
        let twin = Connection::open_in_memory().unwrap();
        twin.execute_batch("CREATE TABLE notes (key INTEGER PRIMARY KEY, text)").unwrap();
        contents(&db)
            .into_iter()
            .for_each(|row| assert_eq!(twin.execute("INSERT INTO notes VALUES (?, ?)", row), Ok(1)));
        let twin = thread::scope(|scope| {
            let writing = scope.spawn(move || {
                while !is_done.load(Ordering::Relaxed) {
                    churn(&twin, &mut random.clone(), "new");
                    churn(&other, &mut random, "new");
                }
                twin
            });
            let walked =
                Walk::new(&db, &connect(), &database.wal().unwrap()).and_then(|walk| walk.through_file(64 << 10));
            is_done.store(true, Ordering::Relaxed);
            walked.unwrap();
            writing.join().unwrap()
        });
        assert!(empty_wal(&mut db) && !holds_secret());
        assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get(0)), Ok("ok".to_owned()));
        assert!(contents(&db) == contents(&twin));
    }
}
