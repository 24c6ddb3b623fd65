//! A change as the whole text before and after, for screens that compare those themselves.

use std::path::PathBuf;

use abide_harness::{Conversation, Entry, TaskId};

use super::{access::Access, history::History};
use crate::{refusal::Refusal, user::User};

/// Both texts travel whole, however small the change is.
const BYTES_FOR_TEXT: usize = 1 << 20;

/// Past this, further files are listed without their texts.
const BYTES_FOR_ALL: usize = 4 << 20;

/// One change to a file, with secrets masked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileTexts {
    /// The file, with links followed.
    pub path: PathBuf,
    /// The environment that it is in, unless that is the usual one.
    pub environment: Option<String>,
    /// What it held, unless it is new.
    pub old: Option<String>,
    /// What it holds after the change.
    pub new: String,
    /// A sentence on why the texts are left out, if they are.
    pub remark: Option<String>,
}

impl FileTexts {
    fn of(path: PathBuf, environment: Option<String>, texts: Result<(Option<String>, String), String>) -> Self {
        match texts {
            Ok((old, new)) => Self { path, environment, old, new, remark: None },
            Err(why) => Self { path, environment, old: None, new: String::new(), remark: Some(why) },
        }
    }

    fn bytes(&self) -> usize {
        self.old.as_ref().map_or(0, String::len) + self.new.len()
    }
}

impl User {
    /// What [`diff_of_result`](Self::diff_of_result) shows, as whole texts.
    pub async fn texts_of_result(
        &self,
        conversation: &Conversation,
        result: &Entry,
    ) -> Result<Vec<FileTexts>, Refusal> {
        let mut access = Access::of(self, conversation, &["read"]).await?;
        let history = History::of_result(conversation, result).await?;
        let mut files = Vec::new();
        let mut bytes = 0;
        for file in history.files() {
            for (before, after) in file.stretches().collect::<Vec<_>>() {
                let texts = match access.check(&file).await {
                    Err(why) => Err(why),
                    Ok(()) if bytes >= BYTES_FOR_ALL => Err("It is left out, as those before it are too large.".into()),
                    Ok(()) => {
                        let old = self.kept(before.map(|before| file.masked(before))).await?;
                        let new = self.kept(Some(file.masked(after))).await?;
                        old.and_then(|old| self.as_texts(old.as_deref(), &new?.unwrap_or_default()))
                    }
                };
                let texts = FileTexts::of(file.first.path.clone(), file.first.place.environment.clone(), texts);
                bytes += texts.bytes();
                files.push(texts);
            }
        }
        Ok(files)
    }

    /// What [`diff_of_approval`](Self::diff_of_approval) shows, as whole texts.
    pub async fn texts_of_approval(&self, id: TaskId) -> Result<Option<FileTexts>, Refusal> {
        let approval = self.approval_to_preview(id).await?;
        let (path, texts) = match self.harness().preview(&approval).await? {
            None => return Ok(None),
            Some(Ok(proposed)) => {
                let texts = match self.present_content(&approval, &proposed.path).await {
                    Ok(old) => self.as_texts(old.as_deref(), &proposed.bytes),
                    Err(error) => Err(format!("It cannot be read: {error}.")),
                };
                (proposed.path, texts)
            }
            Some(Err(mut why)) => {
                self.harness().mask().apply(&mut why);
                let path = approval.arguments["path"].as_str().unwrap_or_default();
                (path.into(), Err(format!("The call would fail: {why}")))
            }
        };
        Ok(Some(FileTexts::of(path, approval.place.environment, texts)))
    }

    fn as_texts(&self, old: Option<&[u8]>, new: &[u8]) -> Result<(Option<String>, String), String> {
        let mask = self.harness().mask();
        let shown = |bytes: &[u8]| {
            if bytes.len() > BYTES_FOR_TEXT {
                return Err(format!("It is over {} MiB, so it is not shown.", BYTES_FOR_TEXT >> 20));
            } else if bytes.contains(&0) {
                return Err("It is binary.".to_owned());
            }
            let mut text = String::from_utf8_lossy(bytes).into_owned();
            mask.apply(&mut text);
            Ok(text)
        };
        Ok((old.map(shown).transpose()?, shown(new)?))
    }
}
