//! Blocking look-ups and reads. Every path here is absolute.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    path::{Component, Path, PathBuf},
};

use abide_agent::environment::Metadata;
use rustix::fs::{Mode, OFlags};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Like [`fs::canonicalize`], but for a file that need not exist, even at the end of a link.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    walk(path, &mut resolved, &mut 0)?;
    // Where names ignore case, only the system knows the one true spelling of the part that exists.
    let spelled = resolved.ancestors().find_map(|existing| {
        let rest = resolved.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.iter().chain(rest).collect())
    });
    Ok(spelled.unwrap_or(resolved))
}

fn walk(path: &Path, resolved: &mut PathBuf, links: &mut usize) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => match fs::read_link(resolved.join(name)) {
                Ok(_) if *links == MAX_LINKS => {
                    return Err(io::Error::new(ErrorKind::InvalidInput, "its symbolic links form a loop"));
                }
                Ok(target) => {
                    *links += 1;
                    walk(&target, resolved, links)?;
                }
                // It is missing, or is not a link.
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidInput) => {
                    resolved.push(name);
                }
                Err(error) => return Err(error),
            },
        }
    }
    Ok(())
}

pub(super) fn metadata(path: &Path) -> io::Result<Metadata> {
    let metadata = fs::metadata(resolve(path)?)?;
    Ok(if metadata.is_file() {
        Metadata::File { bytes: metadata.len() }
    } else if metadata.is_dir() {
        Metadata::Directory
    } else {
        Metadata::Special
    })
}

pub(super) fn read(path: &Path, offset: u64, limit: usize) -> io::Result<Vec<u8>> {
    let path = resolve(path)?;
    // Merely opening a device can have effects, so look first. Look again after, in case the file was swapped.
    require_regular(&fs::metadata(&path)?)?;
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(&path, flags, Mode::empty())?);
    require_regular(&file.metadata()?)?;

    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.take(limit as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn list(path: &Path) -> io::Result<Vec<String>> {
    let mut names = fs::read_dir(resolve(path)?)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names)
}

pub(super) fn require_regular(metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.is_file() {
        Ok(())
    } else if metadata.is_dir() {
        Err(ErrorKind::IsADirectory.into())
    } else {
        Err(io::Error::new(ErrorKind::InvalidInput, "it is a device, pipe or socket, not a regular file"))
    }
}
