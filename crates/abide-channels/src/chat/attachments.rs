//! The files that come with messages. Each has a folder of its own in the conversation's directory.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use abide_agent::{BlobId, Conversation, Erasing, Result, environment::Environment, kind};

use super::binding::Binding;
use crate::File;

const DIRECTORY: &str = "attachments";
const FOLDER_DIGITS: usize = 12;
const SAVED_AS: &str = "an attachment is saved as";

/// The longest name that common file systems take.
const MAX_FILE_NAME_BYTES: usize = 255;

/// Gives the remark for the model. The same `identity` gives the same path.
pub(super) async fn save(conversation: &Conversation, channel: &str, identity: &str, file: File) -> String {
    let name = file.name.replace(|c: char| matches!(c, '/' | '\\' | '[' | ']') || c.is_control(), "_");
    let name = &name[name.ceil_char_boundary(name.len().saturating_sub(MAX_FILE_NAME_BYTES))..];
    let name = Some(name.trim_start_matches('.')).filter(|name| !name.is_empty()).unwrap_or("file");
    let path = PathBuf::from_iter([DIRECTORY, &BlobId::of(identity.as_bytes()).to_string()[..FOLDER_DIGITS], name]);
    let write = async { anyhow::Ok(conversation.environment().await?.write(&path, file.bytes.to_vec()).await?) };
    match write.await {
        Ok(()) => format!("{SAVED_AS} {}", path.display()),
        Err(error) => {
            let why = format!("an attachment could not be saved: {error:#}");
            conversation.harness().engine().report(None, channel, why);
            format!("the attachment {name} could not be saved")
        }
    }
}

/// Removes the files of a chat's message that is being erased.
pub(super) async fn erase(erasing: Erasing, root: Conversation) -> Result<()> {
    let Erasing::Entries(entries) = erasing else { return Ok(()) };
    // The later ones only lose a quotation of the first, and keep their files.
    let (Some(&first), Some(binding)) = (entries.iter().min(), root.read(Binding::of).await?) else { return Ok(()) };
    let entry = match root.entry(first).await {
        // It is a subagent's.
        Err(abide_agent::Error::NotFound(_)) => return Ok(()),
        entry => entry?,
    };
    // In any other entry, the writer could have typed the remark.
    let channel = entry.author.as_ref().and_then(|author| Some(author.split_once(':')?.0));
    if entry.kind != kind::USER || channel != Some(&binding.terms.channel) {
        return Ok(());
    }
    for folder in entry.text().lines().filter_map(folder_in) {
        // A directory that is out of reach must not keep the store from being erased.
        let removal =
            async { anyhow::Ok(remove(&*root.environment().await?, &Path::new(DIRECTORY).join(folder)).await?) };
        if let Err(error) = removal.await {
            let what = format!("removing {DIRECTORY}/{folder} from its directory");
            root.harness().engine().report(Some(root.id()), what, format_args!("{error:#}"));
        }
    }
    Ok(())
}

/// The folder that a remark names.
fn folder_in(line: &str) -> Option<&str> {
    let (folder, _) = line.strip_prefix(&format!("[note: {SAVED_AS} {DIRECTORY}/"))?.split_once('/')?;
    (folder.len() == FOLDER_DIGITS && folder.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(folder)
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
