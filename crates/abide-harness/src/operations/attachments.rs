//! Saving the files that are sent to a conversation, and removing them again.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    sync::Arc,
};

use abide_agent::policy::{Attach, Folder, Folders, Version};
use abide_core::{BlobId, Error, Result, TreeId};
use abide_vocabulary::environment::{Attachments, Confined, Environment, Site};

use crate::handles::Conversation;

/// The longest name that common file systems take.
const MAX_FILE_NAME_BYTES: usize = 255;

impl Conversation {
    /// Saves a file that was sent to it, and gives its path from the working directory. The same `key` gives the same
    /// folder. Of [shared](crate::Sharing) conversations, only its tree and later forks can reach the file, and it
    /// is removed when the tree is erased.
    pub async fn attach(&self, key: &str, name: &str, bytes: Vec<u8>) -> Result<PathBuf> {
        let tree = self.id().tree;
        let folder = BlobId::of(format!("{} {key}", tree.root()).as_bytes()).to_string()[..Attachments::FOLDER_DIGITS]
            .to_owned();
        let name = name.replace(|c: char| matches!(c, '/' | '\\' | '[' | ']') || c.is_control(), "_");
        let name = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_FILE_NAME_BYTES))..];
        let name = Some(name.trim_start_matches('.')).filter(|name| !name.is_empty()).unwrap_or("file");
        let path = PathBuf::from_iter([Attachments::DIRECTORY, &folder, name]);

        // It is listed first, so that a crash leaves no file that an erasure would miss.
        let cwd = self.sharing().await?.and_then(|sharing| sharing.cwd.clone());
        self.engine().request(self.id(), &Attach(vec![(folder, Folder { tree, cwd })])).await?;
        self.environment().await?.write(&path, bytes).await?;
        Ok(path)
    }

    /// Takes files that are in folders such as [`attach`](Self::attach) makes as its own, each with the tree that it was
    /// sent to. It is for those that were saved before attachments were listed.
    pub async fn adopt_attachments(&self, files: &[(PathBuf, TreeId)]) -> Result<(), Error> {
        let cwd = self.sharing().await?.and_then(|sharing| sharing.cwd.clone());
        let folder = |(path, tree): &(PathBuf, TreeId)| {
            Some((Attachments::folders_in(path).next()?.to_owned(), Folder { tree: *tree, cwd: cwd.clone() }))
        };
        let folders: Vec<_> = files.iter().filter_map(folder).collect();
        if folders.is_empty() { Ok(()) } else { self.engine().request(self.id(), &Attach(folders)).await }
    }

    /// Removes an attachment's folder, with whatever has been put beside the file. A directory that is out of reach
    /// must not keep the store from being erased, so that is only reported.
    pub async fn remove_attachment(&self, path: &Path) -> Result<(), Error> {
        self.remove_attachments(|name| Attachments::folders_in(path).any(|folder| folder == name)).await
    }

    /// Removes those of its tree's own attachments whose folders `is_meant` picks.
    pub(crate) async fn remove_attachments(&self, is_meant: impl Fn(&str) -> bool) -> Result<(), Error> {
        let folders = self.read(Folders::of).await?;
        let sharing = self.sharing().await?;
        for (name, folder) in folders.0.iter().filter(|(name, it)| it.tree == self.id().tree && is_meant(name)) {
            let has_moved = sharing.as_ref().is_some_and(|sharing| sharing.cwd != folder.cwd);
            let removal = async {
                let environment = match &self.harness().agent().environments {
                    Some(environments) if has_moved => {
                        let owner = self.read(Version::owner_of_files).await?;
                        let site = Site { shared: true, ..Site::new(owner, folder.cwd.clone()) };
                        Arc::new(Confined::new(environments.open(site.clone()).await?, site).await?)
                    }
                    _ => self.environment().await?,
                };
                anyhow::Ok(remove(&*environment, &Path::new(Attachments::DIRECTORY).join(name)).await?)
            };
            if let Err(error) = removal.await {
                let what = format!("removing {}/{name} from its directory", Attachments::DIRECTORY);
                self.engine().report(Some(self.id()), what, format_args!("{error:#}"));
            }
        }
        Ok(())
    }
}

/// Removes a path with all that is below it, such as an archive that was unpacked in place. One failure does not keep
/// the rest.
async fn remove(environment: &dyn Environment, path: &Path) -> io::Result<()> {
    let Err(refusal) = environment.remove(path).await else { return Ok(()) };
    let names = match environment.list(path).await {
        Ok(names) => names,
        // An erasure may be repeated.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(_) => return Err(refusal),
    };
    let mut removed = Ok(());
    for name in names {
        removed = removed.and(Box::pin(remove(environment, &path.join(name))).await);
    }
    removed.and(environment.remove(path).await)
}
