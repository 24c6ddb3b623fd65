//! Carries out what the person asks for, in the order asked. A message that is typed right after `/fork` or `/model`
//! thus reaches the fork, or the new model.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use abide::{
    Compacted, ConversationId, Decision, Entry, EntryId, SubmissionId, TaskId, WhenBusy,
    app::{ChangedFile, ConversationSummary, FileChanges, FileState},
    question::Response,
    view::{Change, Update, View},
};
use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{
    backend::{Backend, Details, Outgoing, Unreachable},
    diffs::{self, Subject},
    follow::{self, RETRY_DELAY},
};
use crate::{
    args::Tuning,
    mentions::{self, Files},
    terminal,
};

/// How the request ids of inputs from a chat start.
pub(super) const REQUEST_PREFIX: &str = "chat-";

#[derive(Clone)]
pub(super) enum Job {
    Send(String, WhenBusy),
    Withdraw(SubmissionId),
    /// Gives back the text of a message that has left the inbox, if it was sent from here and has been withdrawn.
    GiveBack(SubmissionId),
    Abort {
        background: bool,
    },
    Continue,
    Decide(TaskId, Decision),
    Respond(TaskId, Response),
    Compact(Option<String>),
    Tune(Tuning),
    /// By name or id.
    Open(String),
    New(Option<String>),
    Rename(String),
    Archive,
    Fork(EntryId, Option<String>),
    /// Forks at once if no file has been changed since, and otherwise asks whether to undo that.
    Rewind(EntryId, Option<String>),
    UndoAndFork(EntryId, Option<String>),
    Diff(Option<EntryId>),
    Undo(Option<EntryId>),
    FetchDiffs(Vec<Subject>),
    FetchBefore(EntryId),
    ListConversations,
    ListModels,
}

pub(super) enum News {
    /// What follows is about this conversation, or about one that is yet to be created.
    Opened {
        id: Option<ConversationId>,
        default_model: Option<String>,
    },
    Update(ConversationId, Box<Update<View, Change>>),
    Details(ConversationId, Details),
    /// Why the conversation cannot be followed, until its next snapshot.
    Offline(ConversationId, String),
    /// The entries before one, and whether there are more.
    Earlier(EntryId, Vec<Entry>, bool),
    /// The oldest message on its way has been stored, or refused.
    Sent(Result<(), String>),
    Withdrawn(String),
    Diff(Subject, Vec<ChangedFile>),
    FileChanges(FileChanges),
    /// An undo would restore this many files, if the rewind to this entry were to have one.
    MayUndo(usize, EntryId, Option<String>),
    Conversations(Vec<ConversationSummary>),
    Models(Vec<String>),
    Note(String),
    Problem(String),
}

pub(super) type Post = mpsc::UnboundedSender<News>;

pub(super) struct Worker {
    backend: Arc<dyn Backend>,
    files: Files,
    post: Post,
    current: Option<(ConversationId, AbortOnDropHandle<()>)>,
    /// What was sent from here, and may still be queued. An author would not do, since several chats can share one.
    queued: Vec<(ConversationId, SubmissionId)>,
}

impl Worker {
    pub(super) fn new(backend: Arc<dyn Backend>, files: Files, post: Post) -> Self {
        Self { backend, files, post, current: None, queued: Vec::new() }
    }

    pub(super) async fn run(mut self, first: Option<ConversationId>, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let warnings = terminal::first_warnings();
        self.open(first).await;
        warnings.into_iter().for_each(|warning| self.tell(News::Problem(warning)));
        while let Some(job) = jobs.recv().await {
            if let Err(error) = self.carry_out(job).await {
                self.tell(problem(&error));
            }
        }
    }

    fn tell(&self, news: News) {
        // It fails only once the chat has ended.
        self.post.send(news).ok();
    }

    async fn open(&mut self, id: Option<ConversationId>) {
        self.current = None;
        self.tell(News::Opened { id, default_model: self.backend.default_model() });
        let Some(id) = id else { return };
        match self.backend.resume(id).await {
            Ok(true) => self.tell(News::Note("Resuming the interrupted run. /new starts afresh.".into())),
            Ok(false) => {}
            Err(error) => self.tell(problem(&error)),
        }
        let following = tokio::spawn(follow::follow(self.backend.clone(), id, self.post.clone()));
        self.current = Some((id, AbortOnDropHandle::new(following)));
    }

    fn current(&self) -> Result<ConversationId> {
        self.current.as_ref().map(|(id, _)| *id).context("nothing has been said yet")
    }

    /// A conversation is created only now, so that looking in and leaving stores nothing.
    async fn current_or_new(&mut self) -> Result<ConversationId> {
        if self.current.is_none() {
            self.open(Some(self.backend.create(None).await?)).await;
        }
        self.current()
    }

    async fn carry_out(&mut self, job: Job) -> Result<()> {
        let backend = self.backend.clone();
        match job {
            Job::Send(text, when_busy) => {
                let sent = self.send(text, when_busy).await;
                self.tell(News::Sent(sent.map_err(|error| format!("{error:#}"))));
            }
            Job::Withdraw(submission) => {
                ensure!(backend.withdraw(self.current()?, submission).await?, "the model has that message already");
                self.give_back(submission).await?;
            }
            Job::GiveBack(submission) => self.give_back(submission).await?,
            Job::Abort { background } => self.abort(background).await?,
            Job::Continue => backend.continue_run(self.current()?).await?,
            Job::Decide(approval, decision) => backend.decide(approval, decision).await?,
            Job::Respond(question, response) => backend.respond(question, response).await?,
            // It takes a model's time, for which nothing else should wait.
            Job::Compact(instructions) => {
                drop(tokio::spawn(compact(backend, self.current()?, instructions, self.post.clone())));
            }
            Job::Tune(tuning) => backend.tune(self.current_or_new().await?, &tuning).await?,
            Job::Open(name) => {
                let missing = || format!("there is no conversation {name:?}; /new creates one, and /open lists them");
                self.open(Some(backend.find(&name).await?.with_context(missing)?)).await;
            }
            Job::New(None) => self.open(None).await,
            Job::New(Some(name)) => {
                ensure!(backend.find(&name).await?.is_none(), "the name {name:?} is taken; /open goes there");
                self.open(Some(backend.create(Some(&name)).await?)).await;
            }
            Job::Rename(name) => backend.rename(self.current()?, &name).await?,
            Job::Archive => {
                backend.archive(self.current()?).await?;
                self.tell(News::Note("This conversation is archived until its next message.".into()));
            }
            Job::Fork(at, name) => self.fork(at, name).await?,
            Job::Rewind(at, name) => self.rewind(at, name).await?,
            Job::UndoAndFork(at, name) => {
                let undone = backend.undo(self.current()?, Some(at)).await?;
                let forked = self.fork(at, name).await;
                self.tell(News::FileChanges(undone));
                forked?;
            }
            Job::Diff(to) => self.tell(News::FileChanges(backend.diff(self.current()?, to).await?)),
            Job::Undo(to) => self.tell(News::FileChanges(backend.undo(self.current()?, to).await?)),
            Job::FetchDiffs(subjects) => {
                drop(tokio::spawn(diffs::fetch(backend, self.current()?, subjects, self.post.clone())));
            }
            Job::FetchBefore(entry) => {
                let (entries, has_more) = backend.entries_before(self.current()?, entry).await?;
                self.tell(News::Earlier(entry, entries, has_more));
            }
            Job::ListConversations => self.tell(News::Conversations(backend.conversations().await?)),
            Job::ListModels => self.tell(News::Models(backend.models())),
        }
        Ok(())
    }

    async fn fork(&mut self, at: EntryId, name: Option<String>) -> Result<()> {
        self.open(Some(self.backend.fork(self.current()?, at, name.as_deref()).await?)).await;
        self.tell(News::Note("This is a fork. The original is unchanged, and /open leads back to it.".into()));
        Ok(())
    }

    async fn rewind(&mut self, at: EntryId, name: Option<String>) -> Result<()> {
        // Someone who may not see the changes may still fork.
        let changes = self.backend.diff(self.current()?, Some(at)).await.unwrap_or_default();
        match changes.count(FileState::Changed) {
            0 => self.fork(at, name).await?,
            files => self.tell(News::MayUndo(files, at, name)),
        }
        Ok(())
    }

    /// Tries for as long as the server is away. The request id keeps a message that did arrive from counting twice.
    async fn send(&mut self, text: String, when_busy: WhenBusy) -> Result<()> {
        let request_id = format!("{REQUEST_PREFIX}{:016x}", RandomState::new().hash_one(()));
        let content = self.files.attach_to(&text).await?;
        if !content.notes.is_empty() {
            self.tell(News::Note(content.notes.join(" ")));
        }
        let message = Outgoing { content, request_id, when_busy };
        let mut has_told = false;
        loop {
            match self.try_to_send(&message).await {
                Err(error) if error.is::<Unreachable>() => {
                    if !std::mem::replace(&mut has_told, true) {
                        self.tell(News::Note(format!("The message waits, because {error}")));
                    }
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                result => return result,
            }
        }
    }

    async fn try_to_send(&mut self, message: &Outgoing) -> Result<()> {
        let id = self.current_or_new().await?;
        self.queued.extend(self.backend.send(id, message).await?.map(|submission| (id, submission)));
        Ok(())
    }

    /// Each text goes ahead of what the composer has, so give the newest first.
    async fn give_back(&mut self, submission: SubmissionId) -> Result<()> {
        let Some(place) = self.queued.iter().position(|(_, queued)| *queued == submission) else { return Ok(()) };
        if let Some(text) = self.backend.withdrawn(self.queued[place].0, submission).await? {
            self.tell(News::Withdrawn(mentions::typed(&text).into()));
        }
        self.queued.remove(place);
        Ok(())
    }

    /// Withdraws what this chat has queued, and then stops the run. Other people's inputs run next.
    async fn abort(&mut self, background: bool) -> Result<()> {
        let id = self.current()?;
        let own = self.queued.iter().filter(|(conversation, _)| *conversation == id).map(|(_, submission)| *submission);
        for submission in Vec::from_iter(own.rev()) {
            let taken_back = match self.backend.withdraw(id, submission).await {
                Ok(_) => self.give_back(submission).await,
                Err(error) => Err(error),
            };
            match taken_back {
                Err(error) if error.is::<Unreachable>() => return Err(error),
                // It may have been pruned since, which must not keep the run from stopping.
                _ => {}
            }
        }
        self.queued.retain(|(conversation, _)| *conversation != id);
        self.backend.abort(id, background).await
    }
}

async fn compact(backend: Arc<dyn Backend>, id: ConversationId, instructions: Option<String>, post: Post) {
    let news = match backend.compact(id, instructions.as_deref()).await {
        Ok(Compacted::Summarized) => return,
        Ok(Compacted::Queued) => News::Note("The summary takes effect after the present turn.".into()),
        Ok(Compacted::Nothing) => News::Note("The conversation is too short to compact.".into()),
        Ok(Compacted::Stale) => News::Note("The context had been cut meanwhile.".into()),
        Ok(Compacted::Declined) => News::Note("An extension declined to compact.".into()),
        Err(error) => problem(&error),
    };
    post.send(news).ok();
}

fn problem(error: &anyhow::Error) -> News {
    News::Problem(format!("{error:#}"))
}
