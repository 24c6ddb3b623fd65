//! Cached statements, SQLite's integers, and the meaning of its errors.

use rusqlite::{Connection, Error, ErrorCode, Params, Row, ffi};

use crate::fault::{Fault, Result};

/// Runs statements through the connection's cache.
pub(super) trait Sql {
    /// Returns the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;

    /// Decodes rows until `limit` is reached. Rows come one by one, so the later ones are never read.
    fn list<T>(
        &self,
        sql: &str,
        params: impl Params,
        limit: usize,
        decode: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>>;

    fn all<T>(&self, sql: &str, params: impl Params, decode: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
        self.list(sql, params, usize::MAX, decode)
    }

    fn first<T>(&self, sql: &str, params: impl Params, decode: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>>;

    fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        Ok(self.first(sql, params, |_| Ok(()))?.is_some())
    }
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn list<T>(
        &self,
        sql: &str,
        params: impl Params,
        limit: usize,
        decode: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.prepare_cached(sql)?.query_and_then(params, decode)?.take(limit).collect()
    }

    fn first<T>(&self, sql: &str, params: impl Params, decode: impl FnOnce(&Row) -> Result<T>) -> Result<Option<T>> {
        self.prepare_cached(sql)?.query(params)?.next()?.map(decode).transpose()
    }
}

/// A number as SQLite holds it, bit for bit.
pub(super) fn int(number: u64) -> i64 {
    number.cast_signed()
}

/// An end of a range. No stored number is above `i64::MAX`.
pub(super) fn bound(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// Reads back a column that was written with [`int`].
pub(super) fn number(row: &Row, column: usize) -> Result<u64> {
    Ok(row.get::<_, i64>(column)?.cast_unsigned())
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let detail = error.to_string();
        // What does not come from SQLite itself is a column that holds something other than was written.
        let Some(failure) = error.sqlite_error() else { return Self::Damaged(detail) };
        match (failure.code, failure.extended_code.get()) {
            (ErrorCode::DiskFull, _) => Self::Full(detail),
            // SQLite calls a quota, a size limit, or no room for its shared memory a plain I/O error.
            (_, ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_FSYNC | ffi::SQLITE_IOERR_TRUNCATE)
            | (_, ffi::SQLITE_IOERR_SHMOPEN | ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::Full(format!("{detail}; if there is room, the disk may be failing"))
            }
            (ErrorCode::ReadOnly | ErrorCode::PermissionDenied, _) => Self::Denied(detail),
            (ErrorCode::CannotOpen, _) => Self::Denied(format!("{detail}; or no more files can be opened")),
            (ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::FileLockingProtocolFailed, _) => {
                Self::Unavailable("another process keeps it locked; wait for that process, or end it".into())
            }
            (ErrorCode::SystemIoFailure | ErrorCode::OutOfMemory, _) => {
                Self::Unavailable(format!("{detail}; check the machine's disk and memory"))
            }
            (ErrorCode::NotADatabase, _) => Self::NotAStore("it is not a SQLite database"),
            (ErrorCode::TooBig, _) => Self::Unusable("a record is over SQLite's limit of 1 GB; store less".into()),
            (ErrorCode::ConstraintViolation, _) => {
                Self::Unusable(format!("a write repeats a record ({detail}); please report this as a bug"))
            }
            _ => Self::Damaged(detail),
        }
    }
}
