//! The diffs of a run, of one call, and of a call that waits for approval.

use std::{
    io::{self, ErrorKind},
    path::Path,
    sync::Arc,
};

use abide_harness::{Approval, Conversation, EntryId, Error, FileVersion, ProposedFile, TaskId};

use super::{
    ChangedFile, FileChanges, FileState,
    access::Access,
    diff::Differ,
    history::{File, History, Standing, Version},
};
use crate::{refusal::Refusal, user::User};

pub(super) const OVERTAKEN: &str = "Something else has changed it since.";

impl User {
    /// What a conversation and its subagents changed in files after an entry, or else in its last run. Each file also
    /// says what an [undo](Self::undo) would do with it.
    pub async fn diff(&self, conversation: &Conversation, after: Option<EntryId>) -> Result<FileChanges, Refusal> {
        let mut access = Access::of(self, conversation, &["read"]).await?;
        let history = History::since(conversation, after).await?;
        let mut differ = Differ::new(self.harness().mask());
        let mut files = Vec::new();
        for file in history.files() {
            files.push(match access.check(&file).await {
                Ok(()) => self.as_it_stands(&file, &mut access, &mut differ).await?,
                Err(why) => file.left(why),
            });
        }
        Ok(FileChanges { files, notes: history.notes() })
    }

    /// What the call with this result changed in files, by itself or through nested calls.
    pub async fn diff_of_result(
        &self,
        conversation: &Conversation,
        result: EntryId,
    ) -> Result<Vec<ChangedFile>, Refusal> {
        let mut access = Access::of(self, conversation, &["read"]).await?;
        let history = History::of_result(conversation, &conversation.entry(result).await?).await?;
        let mut differ = Differ::new(self.harness().mask());
        let mut files = Vec::new();
        for file in history.files() {
            files.push(match access.check(&file).await {
                Ok(()) => self.with_recorded_diff(file.listed(FileState::Changed), &file, &mut differ).await?,
                Err(why) => file.left(why),
            });
        }
        Ok(files)
    }

    /// What a call would change if it were approved now. It is empty unless the call's tool can tell. Only an operator
    /// may ask, since the call may be waiting to reach what others cannot.
    pub async fn diff_of_approval(&self, id: TaskId) -> Result<Vec<ChangedFile>, Refusal> {
        let harness = self.harness();
        let approval = self.approval_to_preview(id).await?;
        let Some(proposed) = harness.preview(&approval).await? else { return Ok(Vec::new()) };
        let mut file = ChangedFile {
            path: approval.arguments["path"].as_str().unwrap_or_default().into(),
            environment: approval.place.environment.clone(),
            state: FileState::Changed,
            diff: String::new(),
            remarks: Vec::new(),
        };
        match proposed {
            Ok(proposed) => self.add_proposed(&mut file, &approval, proposed).await,
            Err(mut why) => {
                harness.mask().apply(&mut why);
                file.state = FileState::Left;
                file.remarks.push(format!("The call would fail: {why}"));
            }
        }
        Ok(vec![file])
    }

    pub(super) async fn approval_to_preview(&self, id: TaskId) -> Result<Approval, Refusal> {
        if !self.is_operator() || !self.sees(id.tree) {
            return Err(Refusal::forbidden("only the operator can see what a waiting call would change"));
        }
        let gone = || Error::NotFound(format!("pending approval {id}"));
        Ok(Approval::of(&*self.harness().task(id).await?).ok_or_else(gone)?)
    }

    /// What a file holds that a call would write, up to a byte more than is ever kept. Gives nothing if it is new.
    pub(super) async fn present_content(&self, approval: &Approval, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let conversation = self.harness().conversation_by_id(approval.conversation);
        let environment = conversation.environment_in(approval.place.clone()).await.map_err(io::Error::other)?;
        match environment.read(path, 0, FileVersion::MAX_BYTES + 1).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            content => content.map(Some),
        }
    }

    async fn add_proposed(&self, file: &mut ChangedFile, approval: &Approval, proposed: ProposedFile) {
        file.path = proposed.name.to_string_lossy().into();
        let old = match self.present_content(approval, &proposed.path).await {
            Ok(old) => old,
            Err(error) => return file.remarks.push(format!("It cannot be read: {error}.")),
        };
        let most = FileVersion::MAX_BYTES;
        if old.as_ref().is_some_and(|old| old.len() > most) {
            file.remarks.push(format!("It is over {} MiB, so there is no diff, and no undo.", most >> 20));
        } else if proposed.bytes.len() > most {
            file.remarks.push(format!("It would be over {} MiB, so there is no diff.", most >> 20));
        } else {
            Differ::new(self.harness().mask()).add(file, old.map(Arc::from), proposed.bytes.into()).await;
        }
    }

    async fn as_it_stands(
        &self,
        file: &File<'_>,
        access: &mut Access<'_>,
        differ: &mut Differ,
    ) -> Result<ChangedFile, Error> {
        let standing = match access.environment(file).await {
            Ok(environment) => file.standing(&*environment).await.map_err(|it| format!("It cannot be read: {it}.")),
            Err(why) => Err(why),
        };
        let now = match standing {
            Ok(Standing::Changed(now)) => now,
            Ok(Standing::AsBefore) => return Ok(file.listed(FileState::AsBefore)),
            Ok(Standing::Overtaken) => return self.with_recorded_diff(file.left(OVERTAKEN), file, differ).await,
            Err(why) => return self.with_recorded_diff(file.left(why), file, differ).await,
        };
        let listed = match self.kept(file.first.before).await? {
            Ok(_) => file.listed(FileState::Changed),
            Err(why) => return Ok(file.left(why)),
        };
        self.with_diff(listed, file, vec![(file.first.before, now)], differ).await
    }

    /// Adds what the changes did, whatever the file holds now.
    async fn with_recorded_diff(
        &self,
        listed: ChangedFile,
        file: &File<'_>,
        differ: &mut Differ,
    ) -> Result<ChangedFile, Error> {
        self.with_diff(listed, file, file.stretches().collect(), differ).await
    }

    async fn with_diff(
        &self,
        mut listed: ChangedFile,
        file: &File<'_>,
        stretches: Vec<(Version, FileVersion)>,
        differ: &mut Differ,
    ) -> Result<ChangedFile, Error> {
        for (before, after) in stretches {
            if !differ.has_room_for(&mut listed) {
                break;
            }
            let old = self.kept(before.map(|before| file.masked(before))).await?;
            match (old, self.kept(Some(file.masked(after))).await?) {
                (Ok(old), Ok(new)) => differ.add(&mut listed, old, new.unwrap_or_default()).await,
                (Err(why), _) | (_, Err(why)) => listed.remarks.push(why),
            }
        }
        listed.remarks.dedup();
        Ok(listed)
    }

    /// The content of a version, which is nothing if the file did not exist, or a sentence on why it is not at hand.
    pub(super) async fn kept(&self, version: Version) -> Result<Result<Option<Arc<[u8]>>, String>, Error> {
        let Some(FileVersion { bytes, blob }) = version else { return Ok(Ok(None)) };
        let Some(blob) = blob.filter(|_| bytes <= FileVersion::MAX_BYTES as u64) else {
            return Ok(Err(format!("Its content was over {} MiB, and was not kept.", FileVersion::MAX_BYTES >> 20)));
        };
        let missing = || "Its content is not kept: it was over that day's limit, or has been erased.".into();
        Ok(self.harness().blob(blob).await?.map(Some).ok_or_else(missing))
    }
}
