//! What the chat needs of a store, be it open in this process or behind a server.

mod local;
mod remote;

use abide::{
    ConversationId, Decision, Entry, EntryId, SubmissionId, TaskId, WhenBusy,
    app::{ChangedFile, ConversationSummary, FileChanges},
    models::Usage,
    question::Response,
    view::{Change, Update, View},
};
use anyhow::Result;
use async_trait::async_trait;
use futures_util::stream::BoxStream;

pub(crate) use self::{local::Local, remote::Remote};
use crate::{args::Tuning, mentions::Attached};

/// How many entries or conversations are fetched at once.
const PAGE: usize = 100;

#[async_trait]
pub(crate) trait Backend: Send + Sync + 'static {
    /// Where the conversations are, in a few words.
    fn place(&self) -> String;

    /// Whether this person may decide approvals and answer questions.
    fn is_operator(&self) -> bool;

    /// The model of conversations that name none.
    fn default_model(&self) -> Option<String>;

    /// The models to choose from.
    fn models(&self) -> Vec<String>;

    /// The most recently active top-level conversations.
    async fn conversations(&self) -> Result<Vec<ConversationSummary>>;

    /// The conversation that has this name or id, if there is one.
    async fn find(&self, name: &str) -> Result<Option<ConversationId>>;

    async fn create(&self, name: Option<&str>) -> Result<ConversationId>;

    /// Sees to it that the conversation's unfinished work goes on. Gives whether it had been interrupted.
    async fn resume(&self, id: ConversationId) -> Result<bool>;

    async fn watch(&self, id: ConversationId) -> Result<BoxStream<'static, Result<Seen>>>;

    async fn details(&self, id: ConversationId) -> Result<Details>;

    /// A page of entries that ends just before this one, and whether there are more.
    async fn entries_before(&self, id: ConversationId, entry: EntryId) -> Result<(Vec<Entry>, bool)>;

    /// Gives the submission if it has to wait its turn. It is safe to repeat with the same message.
    async fn send(&self, id: ConversationId, message: &Outgoing) -> Result<Option<SubmissionId>>;

    /// Gives whether the submission was still queued.
    async fn withdraw(&self, id: ConversationId, submission: SubmissionId) -> Result<bool>;

    /// The text of a submission, if it was withdrawn.
    async fn withdrawn(&self, id: ConversationId, submission: SubmissionId) -> Result<Option<String>>;

    /// Stops the run, and leaves all queued inputs to run next.
    async fn abort(&self, id: ConversationId, background: bool) -> Result<()>;

    async fn continue_run(&self, id: ConversationId) -> Result<()>;

    async fn decide(&self, approval: TaskId, decision: Decision) -> Result<()>;

    async fn respond(&self, question: TaskId, response: Response) -> Result<()>;

    async fn compact(&self, id: ConversationId, instructions: Option<&str>) -> Result<abide::Compacted>;

    async fn fork(&self, id: ConversationId, at: EntryId, name: Option<&str>) -> Result<ConversationId>;

    async fn rename(&self, id: ConversationId, name: &str) -> Result<()>;

    async fn archive(&self, id: ConversationId) -> Result<()>;

    /// What was changed in files after an entry, or else in the last run.
    async fn diff(&self, id: ConversationId, to: Option<EntryId>) -> Result<FileChanges>;

    async fn undo(&self, id: ConversationId, to: Option<EntryId>) -> Result<FileChanges>;

    async fn diff_of_result(&self, id: ConversationId, result: EntryId) -> Result<Vec<ChangedFile>>;

    async fn diff_of_approval(&self, approval: TaskId) -> Result<Vec<ChangedFile>>;

    async fn tune(&self, id: ConversationId, tuning: &Tuning) -> Result<()>;
}

/// A failure that may pass, after which the request may or may not have taken effect.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreachable(String);

/// What a watch yields.
pub(crate) enum Seen {
    Update(Box<Update<View, Change>>),
    /// Something in the tree was stored, so the [`Details`] may have changed.
    Tree,
}

pub(crate) struct Outgoing {
    pub(crate) content: Attached,
    pub(crate) request_id: String,
    pub(crate) when_busy: WhenBusy,
}

/// What a conversation's view leaves out.
#[derive(Default)]
pub(crate) struct Details {
    /// The conversation that a subagent works for.
    pub(crate) owner: Option<ConversationId>,
    /// All in its tree, oldest first.
    pub(crate) subagents: Vec<ConversationSummary>,
    /// What its tree has spent.
    pub(crate) usage: Usage,
    pub(crate) context_window: Option<u64>,
}
