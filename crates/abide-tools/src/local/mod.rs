//! This machine as an environment.

mod blocking;
mod files;
pub(crate) mod guess;
mod keyboard;
mod open_files;
mod pinned;
mod processes;
mod program;
mod quota;
mod replace;
mod sandbox;
mod secrets;
mod shared;
mod shell;
mod unattended;
mod utf8;
mod watchdog;

use std::{
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, ErrorKind},
    path::{self, Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use abide_harness::{
    TreeId,
    environment::{Environment, Environments, Finished, Found, Metadata, Search, Secret, Site},
};
use async_trait::async_trait;

pub(crate) use self::blocking::in_one_trip;
use self::{
    blocking::blocking,
    quota::Quota,
    replace::Links,
    sandbox::{Cell, Sandboxes},
    secrets::Secrets,
    shared::SharedPlaces,
    watchdog::Watchdog,
};

#[cfg(feature = "mcp")]
pub(crate) use self::program::Process;
pub(crate) use self::program::Started;
#[cfg(feature = "scripts")]
pub(crate) use self::program::command_line;
pub use self::{open_files::raise_open_file_limit, program::Program, sandbox::SandboxLimits, secrets::conceal_process};

/// The files and shell of this machine, on Linux or macOS. Outside a
/// [sandbox](abide_harness::HarnessBuilder::sandbox), tools can do what the process can.
///
/// A site without a working directory gets that of the process. A path may start with `~/`. Commands inherit the
/// variables of the process, except for provider keys, server tokens, and any whose name ends in `_API_KEY`.
///
/// The output of every tool has `[secret NAME]` in place of the values of those, and of variables that are named like
/// a secret, such as `GITHUB_TOKEN`. Short or commonplace values and paths are left as they are.
///
/// ```
/// let environments = abide_tools::Local::new().hide_variable("DATABASE_URL").mask("DOOR_CODE", "4711-0815");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Local {
    secrets: Secrets,
    shared: SharedPlaces,
    sandboxes: Sandboxes,
}

impl Local {
    /// This machine, with the well-known secrets hidden from commands.
    pub fn new() -> Self {
        Self::default()
    }

    /// Hides one more variable from commands.
    pub fn hide_variable(self, name: impl Into<OsString>) -> Self {
        self.hide_variables([name])
    }

    /// Hides more variables from commands.
    pub fn hide_variables(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.secrets.extend(names.into_iter().map(Into::into));
        self
    }

    /// Hides the variables whose names `is_secret` picks. It is asked for each command, so its answers may change.
    pub fn hide_variables_where(mut self, is_secret: impl Fn(&OsStr) -> bool + Send + Sync + 'static) -> Self {
        self.secrets.add_rule(is_secret);
        self
    }

    /// Masks a secret that is in no variable.
    pub fn mask(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let secret = (name.into(), value.into());
        self.mask_from(move || vec![secret.clone()])
    }

    /// Masks the secrets that `source` gives, each as a name and a value. It is asked for each call, so it must be
    /// quick, and its answer may change.
    pub fn mask_from(mut self, source: impl Fn() -> Vec<(String, String)> + Send + Sync + 'static) -> Self {
        self.secrets.add_source(source);
        self
    }

    /// Sets the directory under which each shared conversation gets one of its own. Without this, those that have no
    /// [directory](abide_harness::Sharing::cwd) have no files and no shell.
    pub fn shared_directories(mut self, parent: impl Into<PathBuf>) -> Self {
        self.shared.parent = Some(parent.into());
        self
    }

    /// Replaces the limits of confined commands and of shared conversations' own directories.
    pub fn sandbox_limits(mut self, limits: SandboxLimits) -> Self {
        self.sandboxes.limits = limits;
        self
    }

    /// Lets all confined commands read one more directory, such as a toolchain in an unusual place.
    pub fn readable_in_sandbox(mut self, directory: impl Into<PathBuf>) -> Self {
        self.sandboxes.readable.push(directory.into());
        self
    }

    /// Keeps shared and sandboxed conversations away from a file or directory, even if it lies within theirs.
    pub fn private(mut self, path: impl Into<PathBuf>) -> Self {
        self.shared.private.push(path.into());
        self
    }

    fn enter(self, site: Site) -> io::Result<LocalEnvironment> {
        let has_own_directory = site.shared && site.cwd.is_none();
        let cwd = match has_own_directory {
            true => self.shared.own_directory(site.conversation.tree)?,
            false => working_directory(site.cwd.as_deref().unwrap_or(Path::new(".")))?,
        };
        let mut private = Vec::new();
        if site.sandbox.is_some() || (site.shared && !has_own_directory) {
            private = self.shared.private_paths()?;
        }
        let quota = has_own_directory.then(|| self.sandboxes.quota_of(&cwd));
        let cell = site.sandbox.map(|sandbox| self.sandboxes.cell(&site, sandbox, &cwd, &private, quota.clone()));
        if has_own_directory {
            // It lies in a private directory, and holds none.
            private.clear();
        }
        let (secrets, process_lock) = (self.secrets, site.process_lock);
        Ok(LocalEnvironment { cwd, private, secrets, process_lock, quota, cell: cell.transpose()?.map(Arc::new) })
    }
}

#[async_trait]
impl Environments for Local {
    async fn open(&self, site: Site) -> io::Result<Arc<dyn Environment>> {
        if let Some(name) = &site.environment {
            let why =
                format!("there is no environment named {name:?}; this harness has only the machine that it runs on");
            return Err(io::Error::new(ErrorKind::InvalidInput, why));
        }
        let local = self.clone();
        Ok(Arc::new(blocking(move || local.enter(site)).await?))
    }

    fn secrets(&self) -> Vec<Secret> {
        self.secrets.values()
    }

    fn is_common(&self, _: Option<&str>) -> bool {
        true
    }

    async fn forget(&self, tree: TreeId) -> io::Result<()> {
        let places = self.shared.clone();
        blocking(move || places.forget(tree)).await
    }
}

struct LocalEnvironment {
    cwd: PathBuf,
    private: Vec<PathBuf>,
    secrets: Secrets,
    process_lock: Option<Arc<File>>,
    quota: Option<Arc<Quota>>,
    /// In a sandbox. Files are then [`pinned`].
    cell: Option<Arc<Cell>>,
}

impl LocalEnvironment {
    fn absolute(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.cwd.join(expand_home(path)?))
    }

    /// The absolute path of a file that is to be written or removed.
    async fn to_change(&self, path: &Path) -> io::Result<PathBuf> {
        let path = self.absolute(path)?;
        let Some(cell) = self.cell.clone() else { return Ok(path) };
        blocking(move || cell.check_change(&path).map(|()| path)).await
    }
}

#[async_trait]
impl Environment for LocalEnvironment {
    fn cwd(&self) -> &Path {
        &self.cwd
    }

    fn is_private(&self, resolved: &Path) -> bool {
        self.private.iter().any(|private| resolved.starts_with(private))
    }

    fn secrets(&self) -> Vec<Secret> {
        self.secrets.values()
    }

    async fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let path = self.absolute(path)?;
        blocking(move || files::resolve(&path)).await
    }

    async fn metadata(&self, path: &Path) -> io::Result<Metadata> {
        let path = self.absolute(path)?;
        let metadata = if self.cell.is_some() { pinned::metadata } else { files::metadata };
        blocking(move || metadata(&path)).await
    }

    async fn read(&self, path: &Path, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
        let path = self.absolute(path)?;
        let read = if self.cell.is_some() { pinned::read } else { files::read };
        blocking(move || read(&path, offset, limit)).await
    }

    async fn write(&self, path: &Path, bytes: Vec<u8>) -> io::Result<()> {
        let path = self.to_change(path).await?;
        if let Some(quota) = self.quota.clone() {
            let (path, length) = (path.clone(), bytes.len() as u64);
            blocking(move || quota.admit(&path, length)).await?;
        }
        replace::replace(path, bytes, if self.cell.is_some() { Links::Refuse } else { Links::Follow }).await
    }

    async fn remove(&self, path: &Path) -> io::Result<()> {
        let path = self.to_change(path).await?;
        let remove = if self.cell.is_some() { pinned::remove } else { files::remove };
        blocking(move || remove(&path)).await
    }

    async fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let path = self.absolute(path)?;
        let list = if self.cell.is_some() { pinned::list } else { files::list };
        blocking(move || list(&path)).await
    }

    async fn search(&self, search: &Search) -> io::Result<Option<Found>> {
        if self.cell.is_some() {
            return Ok(None);
        }
        let search = Search { root: self.resolve(&search.root).await?, ..search.clone() };
        crate::search::search_disk(self.cwd.clone(), self.private.clone(), self.secrets(), search).await.map(Some)
    }

    async fn sandbox_fault(&self) -> io::Result<Option<String>> {
        Ok(match &self.cell {
            Some(cell) => cell.fault().await,
            None => Some("no sandbox was asked for".into()),
        })
    }

    async fn shell(
        &self,
        command: &str,
        timeout: Duration,
        output: &mut (dyn for<'a> FnMut(&'a str) + Send),
    ) -> io::Result<Finished> {
        if let Some(cell) = &self.cell {
            return cell.clone().shell(command, timeout, &self.secrets, self.process_lock.as_deref(), output).await;
        }
        let watchdog = Watchdog::start(command, &self.cwd, &self.secrets, self.process_lock.as_deref())?;
        shell::follow(watchdog, Some(timeout), output).await
    }
}

fn working_directory(path: &Path) -> io::Result<PathBuf> {
    let find = || {
        let directory = files::at(&absolute(path)?, Path::canonicalize)?;
        if directory.is_dir() { Ok(directory) } else { Err(io::Error::from(ErrorKind::NotADirectory)) }
    };
    find().map_err(|error| {
        let path = path.display();
        io::Error::new(error.kind(), format!("cannot work in {path}: {error}; create it or choose another directory"))
    })
}

/// A path from the settings starts at the working directory of the process.
fn absolute(path: &Path) -> io::Result<PathBuf> {
    path::absolute(expand_home(path)?)
}

fn expand_home(path: &Path) -> io::Result<PathBuf> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path.to_owned()) };
    let home = env::home_dir().ok_or_else(|| io::Error::new(ErrorKind::InvalidInput, "~ is unknown; set HOME"))?;
    Ok(home.join(rest))
}
