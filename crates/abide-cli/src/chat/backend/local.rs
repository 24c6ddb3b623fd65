//! Chat on a store that this process has open, and whose runs it carries out.

use std::{
    collections::{BTreeMap, btree_map},
    path::PathBuf,
};

use abide::{
    Abort, Compacted, Conversation, ConversationId, Decision, Entry, EntryId, EntryRange, SubmissionId, TaskId, Watch,
    Withdrawal,
    app::{ChangedFile, ConversationSummary, FileChanges},
    question::Response,
    record::{SubmissionState, TreeId},
    storage::{Order, Page},
};
use anyhow::Result;
use async_trait::async_trait;
use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{Backend, Details, Outgoing, PAGE, Seen};
use crate::{
    args::Tuning,
    chat::worker::REQUEST_PREFIX,
    session::Session,
    terminal::approval::OPERATOR,
    work::{self, Changes, Lock},
};

pub(crate) struct Local {
    session: Session,
    /// The command's flags, and the configuration's guard.
    changes: Changes,
    directory: PathBuf,
    /// The trees that this process runs until it ends, unless another does.
    attended: Mutex<BTreeMap<TreeId, (Lock, AbortOnDropHandle<()>)>>,
}

impl Local {
    pub(crate) fn new(session: Session, changes: Changes, directory: PathBuf) -> Self {
        Self { session, changes, directory, attended: Mutex::default() }
    }

    /// The latest chat in this directory that was left with work to do, and that no process has taken up.
    pub(crate) async fn interrupted(&self) -> Result<Option<ConversationId>> {
        let harness = &self.session.harness;
        for (_, tree) in harness.active_trees(Page { after: None, limit: PAGE }).await? {
            let root = self.conversation(tree.root());
            let is_here = root.settings().await?.cwd.as_ref() == Some(&self.directory);
            if !is_here || !Self::has_work(&root).await? || self.session.is_attended(tree).await? {
                continue;
            }
            let first = harness.submissions(tree, Order::OldestFirst, Page { after: None, limit: 1 }).await?;
            if first.iter().any(|input| input.request_id.as_ref().is_some_and(|id| id.starts_with(REQUEST_PREFIX))) {
                return Ok(Some(root.id()));
            }
        }
        Ok(None)
    }

    /// Gives a conversation the command's flags.
    pub(crate) async fn apply_flags(&self, id: ConversationId) -> Result<()> {
        let conversation = self.conversation(id);
        let settings = conversation.settings().await?;
        let changes = self.changes.suited_to(&conversation, &self.directory).await?;
        self.session.warn_of_missing_tools(&changes);
        let new = changes.applied_to(&settings)?;
        self.session.setup.reach(&conversation, &new).await?;
        self.session.check(&new)?;
        Ok(conversation.patch_settings(changes.patch()?).await?)
    }

    fn conversation(&self, id: ConversationId) -> Conversation {
        self.session.harness.conversation_by_id(id)
    }

    async fn has_work(conversation: &Conversation) -> Result<bool> {
        let is_at_rest = conversation.read(|reader| Ok(work::is_at_rest(reader))).await?;
        Ok(!is_at_rest || !conversation.approvals().await?.is_empty() || !conversation.questions().await?.is_empty())
    }

    /// Starts to run a conversation's tree, unless that could only fail for want of its model.
    async fn attend(&self, id: ConversationId) -> Result<()> {
        let session = &self.session;
        let conversation = self.conversation(id);
        let model = conversation.settings().await?.model.clone();
        session.setup.check_model(&model.map_or_else(|| session.setup.default_model(), Ok)?)?;
        if let btree_map::Entry::Vacant(place) = self.attended.lock().await.entry(id.tree) {
            let lock = session.locks.attend(id.tree)?;
            work::hasten(&conversation).await?;
            let harness = session.harness.clone();
            // It ends when the harness closes.
            let running =
                tokio::spawn(async move { drop(harness.conversation_by_id(id).wait(|_| Ok(None::<()>)).await) });
            place.insert((lock, AbortOnDropHandle::new(running)));
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Local {
    fn place(&self) -> String {
        self.directory.display().to_string()
    }

    fn is_operator(&self) -> bool {
        true
    }

    fn default_model(&self) -> Option<String> {
        self.changes.flags.model.clone().or_else(|| self.session.setup.default_model().ok()).map(Into::into)
    }

    fn models(&self) -> Vec<String> {
        let setup = &self.session.setup;
        setup.named_models().filter(|model| setup.check_model(model).is_ok()).map(Into::into).collect()
    }

    async fn conversations(&self) -> Result<Vec<ConversationSummary>> {
        Ok(self.session.operator.recent(None, PAGE).await?.items)
    }

    async fn find(&self, name: &str) -> Result<Option<ConversationId>> {
        Ok(self.session.operator.find(name).await?.map(|found| found.id()))
    }

    async fn create(&self, name: Option<&str>) -> Result<ConversationId> {
        let first = self.changes.first_settings(&self.session.setup, &self.directory)?;
        let new = self.session.operator.new_conversation(name)?.configure(move |settings| settings.clone_from(&first));
        Ok(self.session.harness.find_or_create(new).await?.id())
    }

    async fn resume(&self, id: ConversationId) -> Result<bool> {
        // Only reading a conversation needs no model, and takes no work from a server on the same store.
        if !Self::has_work(&self.conversation(id)).await? {
            return Ok(false);
        }
        let was_interrupted = !self.session.is_attended(id.tree).await?;
        self.attend(id).await?;
        Ok(was_interrupted)
    }

    async fn watch(&self, id: ConversationId) -> Result<BoxStream<'static, Result<Seen>>> {
        let updates = stream::try_unfold(self.conversation(id).watch(), |mut watch| async move {
            Ok(Some((Seen::Update(watch.next().await?.into()), watch)))
        });
        let observer = self.conversation(id).observe();
        let commits = stream::try_unfold((observer, None), |(mut observer, seen)| async move {
            loop {
                observer.changed().await;
                let version = Some(observer.read(|reader| Ok(reader.version())).await?);
                if version != seen {
                    return anyhow::Ok(Some((Seen::Tree, (observer, version))));
                }
            }
        });
        Ok(stream::select(updates, commits).boxed())
    }

    async fn details(&self, id: ConversationId) -> Result<Details> {
        let harness = &self.session.harness;
        let conversation = self.conversation(id);
        let subagents = self.session.operator.subagents(&conversation).await?;
        let model = conversation.settings().await?.model.clone().or_else(|| self.session.setup.default_model().ok());
        let limits = model.and_then(|model| Some(harness.models().get(&model.provider)?.limits(&model.id)));
        Ok(Details {
            owner: conversation.record().await?.owner.as_ref().map(|owner| owner.conversation),
            subagents,
            usage: conversation.tree_usage().await?.total(),
            context_window: limits.map(|limits| limits.context_window),
        })
    }

    async fn entries_before(&self, id: ConversationId, entry: EntryId) -> Result<(Vec<Entry>, bool)> {
        let entries = self.conversation(id).entries(EntryRange::ALL.before(entry).last(PAGE)).await?;
        let has_more = entries.len() == PAGE;
        Ok((entries, has_more))
    }

    async fn send(&self, id: ConversationId, message: &Outgoing) -> Result<Option<SubmissionId>> {
        self.attend(id).await?;
        let conversation = self.conversation(id);
        let input = message.content.input().request_id(&message.request_id).when_busy(message.when_busy);
        let submission = conversation.submit(input).await?;
        Ok(matches!(submission.record().await?.state, SubmissionState::Queued { .. }).then(|| submission.id()))
    }

    async fn withdraw(&self, _: ConversationId, submission: SubmissionId) -> Result<bool> {
        Ok(self.session.harness.submission(submission).withdraw().await? == Withdrawal::Withdrawn)
    }

    async fn withdrawn(&self, _: ConversationId, submission: SubmissionId) -> Result<Option<String>> {
        Ok(self.session.harness.submission(submission).withdrawn().await?.map(|input| input.text))
    }

    async fn abort(&self, id: ConversationId, background: bool) -> Result<()> {
        Ok(self.conversation(id).abort_with(Abort { keep_queued: true, background, author: None }).await?)
    }

    async fn continue_run(&self, id: ConversationId) -> Result<()> {
        self.attend(id).await?;
        Ok(self.conversation(id).continue_run().await.map(drop)?)
    }

    async fn decide(&self, approval: TaskId, decision: Decision) -> Result<()> {
        self.attend(approval.tree.root()).await?;
        Ok(self.session.harness.decide(approval, decision).await.map(drop)?)
    }

    async fn respond(&self, question: TaskId, response: Response) -> Result<()> {
        self.attend(question.tree.root()).await?;
        Ok(self.session.harness.respond(question, response, OPERATOR).await.map(drop)?)
    }

    async fn compact(&self, id: ConversationId, instructions: Option<&str>) -> Result<Compacted> {
        self.attend(id).await?;
        Ok(self.conversation(id).compact(instructions).await?)
    }

    async fn fork(&self, id: ConversationId, at: EntryId, name: Option<&str>) -> Result<ConversationId> {
        let parent = self.conversation(id);
        let new = self.session.operator.new_fork(&parent, name).await?;
        Ok(parent.fork(at, new).await?.id())
    }

    async fn rename(&self, id: ConversationId, name: &str) -> Result<()> {
        Ok(self.session.operator.rename(&self.conversation(id), name).await?)
    }

    async fn archive(&self, id: ConversationId) -> Result<()> {
        Ok(self.session.operator.set_archived(&self.conversation(id), true).await?)
    }

    async fn diff(&self, id: ConversationId, to: Option<EntryId>) -> Result<FileChanges> {
        Ok(self.session.operator.diff(&self.conversation(id), to).await?)
    }

    async fn undo(&self, id: ConversationId, to: Option<EntryId>) -> Result<FileChanges> {
        Ok(self.session.operator.undo(&self.conversation(id), to).await?)
    }

    async fn diff_of_result(&self, id: ConversationId, result: EntryId) -> Result<Vec<ChangedFile>> {
        Ok(self.session.operator.diff_of_result(&self.conversation(id), result).await?)
    }

    async fn diff_of_approval(&self, approval: TaskId) -> Result<Vec<ChangedFile>> {
        Ok(self.session.operator.diff_of_approval(approval).await?)
    }

    async fn tune(&self, id: ConversationId, tuning: &Tuning) -> Result<()> {
        self.session.tune(&self.conversation(id), tuning).await?;
        self.attend(id).await?;
        work::hasten(&self.conversation(id)).await.map(drop)
    }
}
