//! Prompt sections made of files: `AGENTS.md`, the list of skills, and the repository. They are read before each request.

mod agents_md;
mod front_matter;
mod looks;
mod skills;
mod workplace;

use std::{
    collections::BTreeSet,
    fmt::Display,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use abide_harness::{Invocation, Result, environment::Environment};
use futures_util::future::try_join_all;
use parking_lot::Mutex;

use self::looks::Looks;
pub use self::{agents_md::agents_md, skills::skills, workplace::workplace};
use crate::text;

/// Where a conversation works.
struct Project {
    env: Arc<dyn Environment>,
    /// The working directory, then each above it as far as the top of its Git repository, if it is in one.
    directories: Vec<PathBuf>,
    repository: Option<PathBuf>,
}

impl Project {
    async fn of(invocation: &Invocation) -> Result<Option<Self>> {
        // All that a shared conversation's own directory holds came from its members, and is no instruction.
        if invocation.is_shared() && invocation.cwd().is_none() {
            return Ok(None);
        }
        let env = match invocation.environment().await {
            Err(error) if error.downcast_ref().is_some_and(is_absent) => return Ok(None),
            env => env?,
        };
        let mut directories: Vec<_> = env.cwd().ancestors().map(Path::to_owned).collect();
        let is_top = async |directory: &PathBuf| present(env.metadata(&directory.join(".git")).await);
        // Most work starts at the top. The others are asked for together, since each may be a round trip.
        let top = match is_top(&env.cwd().to_owned()).await? {
            Some(_) => Some(0),
            None => try_join_all(directories.iter().skip(1).map(is_top))
                .await?
                .iter()
                .position(Option::is_some)
                .map(|above| above + 1),
        };
        directories.truncate(top.unwrap_or(0) + 1);
        let repository = top.and(directories.last().cloned());
        Ok(Some(Self { env, directories, repository }))
    }
}

/// Being out of a shared conversation's reach counts too.
fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied)
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_absent(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Up to `limit` bytes of a file that a person wrote.
async fn read_head(env: &dyn Environment, path: &Path, limit: usize) -> io::Result<String> {
    Ok(text::decode_written(&env.read(path, 0, limit).await?, limit)?)
}

/// Reports each fault of a file once, though the file is read before every request.
#[derive(Clone, Default)]
struct Faults(Arc<Mutex<BTreeSet<String>>>);

impl Faults {
    const REMEMBERED: usize = 4096;

    fn report(&self, invocation: &Invocation, file: &Path, fault: impl Display) {
        let mut told = self.0.lock();
        if told.len() < Self::REMEMBERED && told.insert(format!("{} {fault}", file.display())) {
            drop(told);
            invocation.harness().report(Some(invocation.conversation().id()), file.to_string_lossy(), fault);
        }
    }

    /// A bad file loses only itself. A lost environment fails the section, which then keeps its text.
    fn pass_over<T>(&self, invocation: &Invocation, file: &Path, read: io::Result<T>) -> io::Result<Option<T>> {
        let Err(error) = read else { return read.map(Some) };
        match error.kind() {
            ErrorKind::ConnectionAborted => return Err(error),
            ErrorKind::NotFound | ErrorKind::NotADirectory => {}
            ErrorKind::PermissionDenied if invocation.is_shared() => {}
            _ => self.report(invocation, file, format_args!("it is left out of the prompt, as {error}")),
        }
        Ok(None)
    }
}
