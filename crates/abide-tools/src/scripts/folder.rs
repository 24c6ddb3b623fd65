//! Reading the scripts in a folder.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    path::Path,
};

use crate::text::decode_written;

/// A script is parsed again for every call.
const MAX_SOURCE_BYTES: u64 = 2 << 20;

/// A file's text, or why it has none.
pub(super) type Content = Result<String, String>;

/// The scripts by name. A folder that does not exist has none.
pub(super) fn scan(folder: &Path) -> io::Result<BTreeMap<String, Content>> {
    let entries = match fs::read_dir(folder) {
        // A link that leads nowhere is an error, since the folder may hold guards.
        Err(error) if error.kind() == ErrorKind::NotFound && !folder.is_symlink() => return Ok(BTreeMap::new()),
        entries => entries?,
    };
    let mut scripts = BTreeMap::new();
    for entry in entries {
        let entry = entry?;
        // Editors and macOS keep files such as `.#name.js` and `._name.js` beside the real one.
        if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".js")
            && !name.is_empty()
            && !name.starts_with('.')
        {
            let path = entry.path();
            match read(&path) {
                // An editor has just moved it away.
                Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
                content => {
                    drop(scripts.insert(name.into(), content.map_err(|error| format!("cannot be read: {error}"))))
                }
            }
        }
    }
    Ok(scripts)
}

fn read(path: &Path) -> io::Result<String> {
    let metadata = fs::metadata(path)?;
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > MAX_SOURCE_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_SOURCE_BYTES >> 20)));
    }
    Ok(decode_written(&fs::read(path)?, usize::MAX)?)
}
