//! Showing what tools have changed in files, and taking it back.
//!
//! No record says which changes are in effect. That is read from each file, by comparing it with the
//! [versions](abide_harness::FileVersion) that it has had. A write that a crash cut off, and an undo that one did,
//! therefore need no recovery.

mod access;
mod diff;
mod history;
mod last_run;
mod show;
mod texts;
mod undo;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::texts::FileTexts;

/// The kind of the entries that tell a model of an undo. Their data has `finished`, and words for people in `text`.
pub const UNDO_KIND: &str = "abide.undo";

/// What was changed in files since some entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileChanges {
    /// The files, in the order of their paths.
    pub files: Vec<ChangedFile>,
    /// Sentences on what is not covered, to be shown with the files.
    pub notes: Vec<String>,
}

/// One file that a tool has changed, or would.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ChangedFile {
    /// Its path, from the call's working directory if it lies there.
    pub path: String,
    /// The environment that it is in, unless that is the usual one.
    pub environment: Option<String>,
    /// How it stands.
    pub state: FileState,
    /// The change as a unified diff, with secrets masked. It is empty in the reply to an undo.
    pub diff: String,
    /// Sentences on why it is left, or why its diff is missing or cut.
    pub remarks: Vec<String>,
}

/// How a [`ChangedFile`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileState {
    /// It has the change, and an undo would take that back. For one call, only that the call made it, or would.
    Changed,
    /// It is as it was before.
    AsBefore,
    /// This undo has given it back its content.
    Restored,
    /// This undo has removed it, since a tool had created it.
    Removed,
    /// It is left alone, for the reason in its remarks.
    Left,
}

impl FileChanges {
    /// How many files stand so.
    pub fn count(&self, state: FileState) -> usize {
        self.files.iter().filter(|file| file.state == state).count()
    }
}

impl ChangedFile {
    /// Its path, with its environment if that is unusual.
    pub fn title(&self) -> String {
        self.environment.as_ref().map_or(self.path.clone(), |name| format!("{} on {name}", self.path))
    }
}
