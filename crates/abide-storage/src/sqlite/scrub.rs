//! Leaving no byte of what was erased in the files, while others go on writing.
//!
//! Writers zero what they delete or move. That leaves the index of words, and the WAL.

use std::{
    thread,
    time::{Duration, Instant},
};

use rusqlite::Connection;

use super::{
    connect::Database,
    sql::{Sql, number},
    writer::{empty_wal, wait_for_locks},
};
use crate::fault::{Fault, Result};

/// How long it waits for other writers, and then for readers.
const PATIENCE: Duration = Duration::from_secs(30);

/// How many of the index's pages are merged in one turn at the write lock.
const INDEX_PAGES_A_TURN: i64 = 200;

/// How long others have that lock to themselves between two turns.
const PAUSE: Duration = Duration::from_millis(5);

/// The same, after a turn that has waited for a reader in vain.
const PAUSE_FOR_READER: Duration = Duration::from_millis(250);

/// A file that is mostly free is written anew if it holds no more than this, which is quick and gives the space back.
const QUICKLY_REWRITTEN_BYTES: u64 = 16 << 20;

/// An older SQLite may leave a copy of a row behind when it moves that to another page. The bundled one does not.
const ZEROES_MOVED_ROWS_FROM: i32 = 3_055_000;

pub(super) fn scrub(database: &Database) -> Result<()> {
    let mut db = database.connect_writer()?;
    wait_for_locks(&mut db, PATIENCE)?;
    merge_index(&db)?;
    if should_rewrite(&db)? {
        db.execute_batch("VACUUM; DELETE FROM unzeroed")?;
    }
    let deadline = Instant::now() + PATIENCE;
    while !empty_wal(&mut db) {
        if Instant::now() > deadline {
            let why = "a long reader, such as a backup, keeps old pages in its write-ahead log; try again later";
            return Err(Fault::Unavailable(why.into()));
        }
        thread::sleep(PAUSE_FOR_READER);
    }
    Ok(())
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
    let pragma = |name| db.first(&format!("PRAGMA {name}"), [], |row| number(row, 0)).map(Option::unwrap_or_default);
    let free = pragma("freelist_count")?;
    let held = pragma("page_count")?.saturating_sub(free);
    let is_mostly_free = free > held && held * pragma("page_size")? <= QUICKLY_REWRITTEN_BYTES;
    let may_hold_copies =
        rusqlite::version_number() < ZEROES_MOVED_ROWS_FROM || db.exists("SELECT 1 FROM unzeroed", [])?;
    Ok(is_mostly_free || may_hold_copies)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows of all sizes come in no order, so that pages are split and joined. SQLite 3.40 fails this.
    #[test]
    fn sqlite_leaves_no_copy_of_a_deleted_row() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("store.db");
        super::super::connect::create(&path).unwrap();
        let db = Database::find(&path).unwrap().connect_writer().unwrap();
        db.execute_batch(
            "BEGIN; CREATE TABLE notes (key INTEGER PRIMARY KEY, text); CREATE INDEX texts ON notes (text)",
        )
        .unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..8000 {
            let key = random.u32(..400_000);
            let length = if random.u8(..10) == 0 { random.usize(..900) } else { random.usize(1..25) };
            let text = if key.is_multiple_of(2) { "swordfish" } else { "harmless" }.repeat(length);
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, text)).unwrap();
        }
        db.execute_batch("COMMIT; DELETE FROM notes WHERE key % 2 = 0").unwrap();
        drop(db);
        let file = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        assert!(file.contains("harmless") && !file.contains("swordfish"));
    }
}
