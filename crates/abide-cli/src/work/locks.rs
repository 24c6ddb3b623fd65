//! Which commands are alive. Each holds locks on empty files in the home, which the system drops when it dies.
//!
//! The store cannot tell: a tree that waits for an approval or a retry has no holder, whether or not a command waits
//! with it. Files are opened close-on-exec, so no shell command keeps a lock alive.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind},
    path::PathBuf,
};

use abide::record::TreeId;
use anyhow::{Context, Result};

use crate::setup::Home;

#[derive(Clone)]
pub(crate) struct Locks {
    directory: PathBuf,
}

/// Held until it is dropped.
#[must_use]
pub(crate) struct Lock(#[expect(dead_code, reason = "it acts when dropped")] File);

impl Locks {
    pub(crate) fn new(home: &Home) -> Self {
        Self { directory: home.join("running") }
    }

    /// Takes the lock of one run, unless a live command has it.
    pub(super) fn take_run(&self, number: u64) -> Result<Option<Lock>> {
        self.change(|| try_lock(File::create(self.directory.join(format!("run-{number:x}")))?))
    }

    /// Shows that this command waits on a tree, as others may too.
    pub(crate) fn attend(&self, tree: TreeId) -> Result<Lock> {
        self.change(|| {
            let file = File::create(self.of_tree(tree))?;
            file.lock_shared().map(|()| Lock(file))
        })
    }

    pub(crate) fn is_attended(&self, tree: TreeId) -> Result<bool> {
        match self.alone(|| try_lock(File::open(self.of_tree(tree))?).map(|lock| lock.is_none())) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            result => result.with_context(|| self.trouble()),
        }
    }

    /// Removes the files that nobody holds.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.change(|| {
            for entry in fs::read_dir(&self.directory)? {
                let path = entry?.path();
                if try_lock(File::open(&path)?)?.is_some() {
                    fs::remove_file(path)?;
                }
            }
            Ok(())
        })
    }

    fn of_tree(&self, tree: TreeId) -> PathBuf {
        self.directory.join(format!("tree-{:x}", tree.0))
    }

    fn change<T>(&self, body: impl FnOnce() -> io::Result<T>) -> Result<T> {
        fs::create_dir_all(&self.directory).and_then(|()| self.alone(body)).with_context(|| self.trouble())
    }

    /// Locks the directory for a moment, so that no file goes between its opening and its locking, and no probe is
    /// mistaken for a holder.
    fn alone<T>(&self, body: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let directory = File::open(&self.directory)?;
        directory.lock()?;
        body()
    }

    fn trouble(&self) -> String {
        format!("cannot keep lock files in {}, which must be writable and have room", self.directory.display())
    }
}

fn try_lock(file: File) -> io::Result<Option<Lock>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(Lock(file))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
