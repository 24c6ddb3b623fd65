//! Noticing that an open file is no longer the one at its path. Writes to it would succeed, and be lost on closing.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    fault::{Fault, Result},
    files::if_found,
};

/// A path, and the file that was there. While that is open, no other file can get its number.
pub(crate) struct Anchor {
    path: PathBuf,
    inode: u64,
    may_be_empty: bool,
}

impl Anchor {
    /// For a file that always has content.
    pub(crate) fn at(path: PathBuf) -> Result<Self> {
        Ok(Self { inode: inode_and_size(&path)?.0, path, may_be_empty: false })
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn maybe_empty(self) -> Self {
        Self { may_be_empty: true, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let fate = match if_found(inode_and_size(&self.path))? {
            None => "deleted or moved",
            Some((inode, _)) if inode != self.inode => "replaced",
            Some((_, 0)) if !self.may_be_empty => "emptied",
            Some(_) => return Ok(()),
        };
        let name = self.path.file_name().unwrap_or_default().display();
        Err(Fault::Unavailable(format!(
            "{name} was {fate} while in use, so anything written now would be lost; move it back, or start Abide again"
        )))
    }
}

/// It does not ask for the file's times. Once those have been read, Linux stamps the next write exactly, and the flush
/// must then write the inode too.
fn inode_and_size(path: &Path) -> io::Result<(u64, u64)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
        // Some sandboxes forbid this call.
        if let Ok(file) = statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE) {
            return Ok((file.stx_ino, file.stx_size));
        }
    }
    fs::metadata(path).map(|file| (file.ino(), file.len()))
}
