//! The seam between tools and the machine that they work on.

mod attachments;
mod confined;
pub mod guarded;
mod interrupted;
mod mask;
mod plain;
mod search;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use abide_core::{ConversationId, TreeId};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::{
    attachments::Attachments,
    confined::Confined,
    interrupted::Interrupted,
    mask::{Mask, MaskCache, Secret},
    plain::PlainStream,
    search::{Found, Match, Search},
};
use crate::Sandbox;

/// The name by which a conversation returns to the usual environment.
pub const LOCAL: &str = "local";

/// Builds an [`Environment`] for each tool call.
#[async_trait]
pub trait Environments: Send + Sync + 'static {
    /// The environment in which one call runs.
    async fn open(&self, site: Site) -> io::Result<Arc<dyn Environment>>;

    /// What the harness masks in the output of every tool, whether or not that uses an environment. It is asked for
    /// each call, so it must be quick, and its answer may change.
    fn secrets(&self) -> Vec<Secret> {
        Vec::new()
    }

    /// Whether all conversations that are neither shared nor confined find the same files in one directory of the
    /// [environment](Site::environment) of this name. What one has just looked up can then serve the others.
    fn is_common(&self, name: Option<&str>) -> bool {
        let _ = name;
        false
    }

    /// Removes the directory that a shared tree was given as its own, once the tree is erased.
    async fn forget(&self, tree: TreeId) -> io::Result<()> {
        let _ = tree;
        Ok(())
    }
}

/// Where a call is to run.
#[derive(Clone, Debug)]
pub struct Site {
    /// The conversation that makes the call. In a fork that only goes on from an edited message, it is the original, so
    /// that its files stay within reach.
    pub conversation: ConversationId,
    /// Its working directory, if it has one.
    pub cwd: Option<PathBuf>,
    /// Whether the conversation is [shared](crate::Sharing). Without a working directory, it must then get an empty one
    /// of its tree's own. The harness keeps file access inside the directory.
    pub shared: bool,
    /// The sandbox that its commands must run in. They run only if [`Environment::sandbox_fault`] finds nothing.
    pub sandbox: Option<Sandbox>,
    /// Its own attachments, if others may keep theirs in the same directory.
    pub attachments: Option<Attachments>,
    /// The [name](crate::Settings::environment) of the place to work in, unless it is the usual one.
    pub environment: Option<String>,
    /// The lock that shows this process to be alive. Whatever supervises a command must hold it until all that the
    /// command started is dead, so that no other process takes over while any of it still runs.
    pub process_lock: Option<Arc<File>>,
}

impl Site {
    /// That of a conversation that is neither shared nor confined, in the usual environment.
    pub fn new(conversation: ConversationId, cwd: Option<PathBuf>) -> Self {
        Self {
            conversation,
            cwd,
            shared: false,
            sandbox: None,
            attachments: None,
            environment: None,
            process_lock: None,
        }
    }
}

/// Files and a shell. Relative paths start at the working directory.
///
/// One that cannot be reached fails with [`io::ErrorKind::ConnectionAborted`]. If a write or a command may have begun,
/// that error is an [`Interrupted`].
#[async_trait]
pub trait Environment: Send + Sync {
    /// The working directory.
    fn cwd(&self) -> &Path;

    /// Whether shared conversations must keep away from this [resolved](Self::resolve) path, even inside their directory.
    fn is_private(&self, resolved: &Path) -> bool {
        let _ = resolved;
        false
    }

    /// The [secrets](Environments::secrets) that its files may hold, so that a tool can avoid cutting one in two.
    fn secrets(&self) -> Vec<Secret> {
        Vec::new()
    }

    /// The one absolute path of a file, with links followed. The file need not exist.
    async fn resolve(&self, path: &Path) -> io::Result<PathBuf>;

    /// What is at a path, with links followed.
    async fn metadata(&self, path: &Path) -> io::Result<Metadata>;

    /// Up to `limit` bytes of a regular file, starting at `offset`. Fewer bytes mean that the file ends.
    async fn read(&self, path: &Path, offset: u64, limit: usize) -> io::Result<Vec<u8>>;

    /// Replaces a file's content in one durable step, creating the file and its directories if needed. Links are
    /// followed, and permissions are kept.
    async fn write(&self, path: &Path, bytes: Vec<u8>) -> io::Result<()>;

    /// Removes a file or an empty directory. A link is itself removed, and not followed.
    async fn remove(&self, path: &Path) -> io::Result<()>;

    /// The names in a directory, in order.
    async fn list(&self, path: &Path) -> io::Result<Vec<String>>;

    /// Runs a search where the files are, leaving out what is [private](Self::is_private). Without this, searches go
    /// through the methods above, one file at a time.
    async fn search(&self, search: &Search) -> io::Result<Option<Found>> {
        let _ = search;
        Ok(None)
    }

    /// Why it cannot keep commands in the [sandbox](Site::sandbox) that it was opened with, unless it can.
    async fn sandbox_fault(&self) -> io::Result<Option<String>> {
        Ok(Some("this environment has no sandbox".into()))
    }

    /// Runs a shell command without input, passing its standard output and error to `output` as they come.
    ///
    /// Nothing that it starts outlives the timeout, the dropping of this future, the dropping of
    /// [`Finished::background`], or the death of this process. An environment without a shell fails with
    /// [`io::ErrorKind::Unsupported`].
    async fn shell(
        &self,
        command: &str,
        timeout: Duration,
        output: &mut (dyn for<'a> FnMut(&'a str) + Send),
    ) -> io::Result<Finished>;
}

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Metadata {
    /// A regular file.
    File {
        /// Its length.
        bytes: u64,
    },
    /// A directory.
    Directory,
    /// A device, pipe or socket.
    Special,
}

/// A shell command that has ended.
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// Keeps alive what the command left running. Dropping it kills that.
    pub background: Option<Box<dyn Send + Sync>>,
}

/// How a shell command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    /// With this status. Death by a signal is 128 plus its number, as in a shell.
    Status(i32),
    /// It took too long, and was killed.
    TimedOut,
}
