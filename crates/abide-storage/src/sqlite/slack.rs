//! Zeroing the unused middle of a page, where SQLite leaves copies of the rows that it has moved to another.
//!
//! No statement reaches those bytes, and nothing reads them. See "B-tree Pages" in <https://sqlite.org/fileformat2.html>.

use std::{ffi::c_int, marker::PhantomData, ops::Range, ptr};

use rusqlite::{Connection, ffi};

use crate::fault::Result;

/// Any page that is not of a b-tree starts with a page's number. Below this, that cannot look like a b-tree's type.
pub(super) const MOST_PAGES: u64 = 1 << 25;

/// SQLite's own file layer is not made for more than this in one read.
const MOST_BYTES_AT_ONCE: u64 = 64 << 10;

/// The bytes between a b-tree page's list of cells and the cells themselves.
fn slack(page: &[u8]) -> Option<Range<usize>> {
    let header_bytes = match page[0] {
        2 | 5 => 12,
        10 | 13 => 8,
        _ => return None,
    };
    let number_at = |at: usize| usize::from(u16::from_be_bytes([page[at], page[at + 1]]));
    Some(header_bytes + 2 * number_at(3)..number_at(5))
}

/// A connection's main file, through SQLite's own descriptor, since closing another would drop its locks.
pub(super) struct MainFile<'a> {
    file: *mut ffi::sqlite3_file,
    page_bytes: u64,
    connection: PhantomData<&'a Connection>,
}

#[expect(unsafe_code, reason = "rusqlite does not wrap a connection's file")]
impl<'a> MainFile<'a> {
    /// The connection must have read from its database.
    pub(super) fn of(db: &'a Connection, page_bytes: u64) -> Result<Self> {
        let mut file: *mut ffi::sqlite3_file = ptr::null_mut();
        let request = ffi::SQLITE_FCNTL_FILE_POINTER;
        // SAFETY: the connection is open, and this request stores one pointer where it is told to.
        check(unsafe { ffi::sqlite3_file_control(db.handle(), c"main".as_ptr(), request, (&raw mut file).cast()) })?;
        Ok(Self { file, page_bytes, connection: PhantomData })
    }

    /// Zeroes the slack of these pages, which count from 1. Nobody else may write to the file meanwhile.
    pub(super) fn zero_slack(&self, pages: Range<u64>) -> Result<()> {
        let at_once = MOST_BYTES_AT_ONCE / self.page_bytes;
        let mut buffer = Vec::new();
        for first in pages.clone().step_by(at_once as usize) {
            buffer.resize((at_once.min(pages.end - first) * self.page_bytes) as usize, 0);
            let start = (first - 1) * self.page_bytes;
            self.read(&mut buffer, start)?;
            for (page, offset) in
                buffer.chunks_mut(self.page_bytes as usize).zip((start..).step_by(self.page_bytes as usize))
            {
                let Some(slack) = slack(page) else { continue };
                let offset = offset + slack.start as u64;
                if let Some(slack) = page.get_mut(slack).filter(|bytes| bytes.iter().any(|byte| *byte != 0)) {
                    slack.fill(0);
                    self.write(slack, offset)?;
                }
            }
        }
        Ok(())
    }

    fn methods(&self) -> &ffi::sqlite3_io_methods {
        // SAFETY: the file is open for as long as its connection is, and an open file has methods.
        unsafe { &*(*self.file).pMethods }
    }

    fn read(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        let Some(read) = self.methods().xRead else { return check(ffi::SQLITE_MISUSE) };
        // SAFETY: it writes no more than the buffer's length.
        match unsafe { read(self.file, bytes.as_mut_ptr().cast(), bytes.len() as c_int, offset.cast_signed()) } {
            // What is past the end comes as zeroes.
            ffi::SQLITE_IOERR_SHORT_READ => Ok(()),
            code => check(code),
        }
    }

    fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let Some(write) = self.methods().xWrite else { return check(ffi::SQLITE_MISUSE) };
        // SAFETY: it reads no more than the buffer's length.
        check(unsafe { write(self.file, bytes.as_ptr().cast(), bytes.len() as c_int, offset.cast_signed()) })
    }

    pub(super) fn flush(&self) -> Result<()> {
        let Some(sync) = self.methods().xSync else { return check(ffi::SQLITE_MISUSE) };
        // SAFETY: the file is open.
        check(unsafe { sync(self.file, ffi::SQLITE_SYNC_FULL) })
    }
}

fn check(code: c_int) -> Result<()> {
    match code {
        ffi::SQLITE_OK => Ok(()),
        code => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into()),
    }
}
