//! Tells a store from any other database, and brings an older one up to date.

use rusqlite::Connection;

use crate::fault::{Fault, Result};

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Abid");

/// The steps that build the schema, in order. A store's version is the number of steps that it has had, so a released
/// step must never change. Reading needs only the first.
#[derive(Clone, Copy)]
pub(super) struct Schema(&'static [&'static str]);

pub(super) const SCHEMA: Schema = Schema(&[include_str!("schema-1.sql"), include_str!("schema-2.sql")]);

impl Schema {
    pub(super) fn latest(self) -> usize {
        self.0.len()
    }

    /// A store's version, or 0 for an empty database. Anything else, a newer store included, is refused.
    pub(super) fn version_of(self, db: &Connection) -> Result<usize> {
        let (application, version, has_tables): (i32, i64, bool) = db
            .prepare_cached(
                "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version",
            )?
            .query_row([], |row| row.try_into())?;
        match (application, usize::try_from(version)) {
            (0, Ok(0)) if !has_tables => Ok(0),
            (APPLICATION_ID, Ok(known)) if known <= self.latest() => Ok(known),
            (APPLICATION_ID, Ok(_)) => Err(Fault::Newer { found: version, known: self.latest() as i64 }),
            _ => Err(Fault::NotAStore("it is another application's SQLite database")),
        }
    }

    /// Refuses a store that another process has upgraded since it was opened. It is cheap enough for every batch.
    pub(super) fn check_current(self, db: &Connection) -> Result<()> {
        let version: i64 = db.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
        if version == self.latest() as i64 { Ok(()) } else { self.version_of(db).map(drop) }
    }

    /// Runs the missing steps. The caller's write transaction makes them atomic, and keeps rivals out.
    pub(super) fn migrate(self, db: &Connection) -> Result<()> {
        for (done, step) in self.0.iter().enumerate().skip(self.version_of(db)?) {
            db.execute_batch(step)?;
            db.pragma_update(None, "application_id", APPLICATION_ID)?;
            db.pragma_update(None, "user_version", done as i64 + 1)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEXT: Schema = Schema(&[SCHEMA.0[0], "ALTER TABLE trees ADD COLUMN colour TEXT DEFAULT 'green'"]);

    #[test]
    fn a_later_step_runs_once_keeps_the_data_and_shuts_out_older_code() {
        let db = Connection::open_in_memory().unwrap();
        Schema(&NEXT.0[..1]).migrate(&db).unwrap();
        db.execute("INSERT INTO trees (id, version, next_number) VALUES (7, 1, 1)", []).unwrap();

        NEXT.migrate(&db).unwrap();
        NEXT.migrate(&db).unwrap();

        let tree: (i64, String) = db.query_row("SELECT id, colour FROM trees", [], |row| row.try_into()).unwrap();
        assert_eq!(tree, (7, "green".into()));
        assert_eq!(NEXT.version_of(&db).unwrap(), 2);
        assert!(matches!(Schema(&NEXT.0[..1]).migrate(&db), Err(Fault::Newer { found: 2, known: 1 })));
    }
}
