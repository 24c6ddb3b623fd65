//! One open conversation. A single task does all that concerns it, so a prompt's response follows its last update.
//!
//! The conversation is followed whether or not a prompt waits, since a run may also come from before a kill, from a
//! subagent's report, or from another process.

use std::collections::{BTreeMap, BTreeSet};

use abide::{
    Abort, Approval, Conversation, Submission, TaskId,
    core::Observer,
    view::{Retry, Status},
};
use agent_client_protocol::{
    Responder, V1,
    v1::schema::{
        ConfigOptionUpdate, ContentBlock, PromptResponse, SessionUpdate, SetSessionConfigOptionRequest,
        SetSessionConfigOptionResponse, StopReason,
    },
};
use anyhow::{Result, anyhow};
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender, WeakUnboundedSender},
    task::JoinHandle,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    approval::{self, Asked},
    editor::Editor,
    errors::respond,
    feed::Feed,
    options, outcome, prompt, question,
};
use crate::{
    commands::restored::refuse_if_held,
    terminal::text,
    work::{self, Lock},
};

pub(super) enum Command {
    Prompt(Vec<ContentBlock>, Responder<PromptResponse, V1>),
    SetOption(SetSessionConfigOptionRequest, Responder<SetSessionConfigOptionResponse, V1>),
    Cancel,
    /// The editor has answered a request for permission with `cancelled`.
    Dismissed(Approval),
    /// Take up what was left unfinished.
    CarryOn,
}

impl Command {
    pub(super) fn refuse(self, error: anyhow::Error) {
        match self {
            Self::Prompt(_, responder) => respond(responder, Err(error)),
            Self::SetOption(_, responder) => respond(responder, Err(error)),
            Self::Cancel | Self::Dismissed(_) | Self::CarryOn => {}
        }
    }
}

pub(super) struct Tab {
    editor: Editor,
    conversation: Conversation,
    observer: Observer,
    feed: Feed,
    /// Weak, so that the tab ends when its owner lets go.
    commands: WeakUnboundedSender<Command>,
    prompts: Vec<Prompt>,
    /// The approvals and questions that have been put to the editor. Dropping one withdraws its request.
    asking: BTreeMap<TaskId, AbortOnDropHandle<()>>,
    /// What runs the conversation, once it has had work.
    attendance: Option<(Lock, AbortOnDropHandle<()>)>,
    /// The status at the last look, of which only changes are told.
    status: Status,
}

/// A prompt that waits for its response.
struct Prompt {
    input: Submission,
    responder: Responder<PromptResponse, V1>,
    is_cancelled: bool,
}

impl Tab {
    /// Replays the conversation, and starts the task that follows it from the first command on.
    pub(super) async fn start(
        editor: Editor,
        conversation: Conversation,
    ) -> Result<(UnboundedSender<Command>, JoinHandle<()>)> {
        let (commands, inbox) = mpsc::unbounded_channel();
        let settings = (*conversation.settings().await?).clone();
        let tab = Self {
            observer: conversation.observe(),
            feed: Feed::replay(editor.clone(), conversation.clone()).await?,
            editor,
            conversation,
            commands: commands.downgrade(),
            prompts: Vec::new(),
            asking: BTreeMap::new(),
            attendance: None,
            status: Status { settings, ..Status::default() },
        };
        Ok((commands, tokio::spawn(tab.run(inbox))))
    }

    async fn run(mut self, mut inbox: UnboundedReceiver<Command>) {
        let why = match self.follow(&mut inbox).await {
            Ok(()) => "the session was closed or loaded again before its run ended; the run is kept".into(),
            Err(error) => {
                let why = format!("this conversation cannot be followed any longer: {error:#}; load it again");
                self.editor.note(&why);
                why
            }
        };
        inbox.close();
        for prompt in self.prompts {
            respond(prompt.responder, Err(anyhow!(why.clone())));
        }
        while let Ok(command) = inbox.try_recv() {
            command.refuse(anyhow!(why.clone()));
        }
    }

    async fn follow(&mut self, inbox: &mut UnboundedReceiver<Command>) -> Result<()> {
        // Until then, the editor may not have the response that opens the session.
        let Some(first) = inbox.recv().await else { return Ok(()) };
        self.obey(first).await?;
        loop {
            self.look().await?;
            tokio::select! {
                biased;
                command = inbox.recv() => match command {
                    Some(command) => self.obey(command).await?,
                    None => return Ok(()),
                },
                () = self.observer.changed() => {}
            }
        }
    }

    async fn obey(&mut self, command: Command) -> Result<()> {
        match command {
            Command::Prompt(blocks, responder) => match self.submit(blocks).await {
                Ok(input) => self.prompts.push(Prompt { input, responder, is_cancelled: false }),
                Err(error) => respond(responder, Err(error)),
            },
            Command::SetOption(request, responder) => respond(responder, self.set_option(&request).await),
            Command::Cancel => self.cancel().await?,
            // If it is no longer asked, the cancellation has been seen to, and another run may have begun.
            Command::Dismissed(waiting) if self.asking.contains_key(&waiting.id) => {
                self.cancel().await?;
                if self.conversation.approvals().await?.contains(&waiting) {
                    approval::tell_how_to_decide(&self.editor, &waiting, "Work in the background goes on.");
                }
            }
            Command::Dismissed(_) => {}
            Command::CarryOn => {
                if let Err(error) = self.carry_on().await {
                    self.editor.note(format_args!("The unfinished run cannot go on: {error:#}"));
                }
            }
        }
        Ok(())
    }

    async fn submit(&mut self, blocks: Vec<ContentBlock>) -> Result<Submission> {
        let input = prompt::input(blocks, &self.conversation.harness().mask())?;
        self.attend().await?;
        Ok(self.conversation.submit(input).await?)
    }

    async fn set_option(&mut self, request: &SetSessionConfigOptionRequest) -> Result<SetSessionConfigOptionResponse> {
        options::set(&self.editor.session, &self.conversation, request).await?;
        self.status.settings = (*self.conversation.settings().await?).clone();
        let options = options::of(&self.editor.session, &self.status.settings);
        // The model may have been what kept a run from going on. If something else does, the next prompt says so.
        let _ = self.carry_on().await;
        Ok(SetSessionConfigOptionResponse::new(options))
    }

    /// Only reading a conversation needs no model, and takes no work from a server on the same store.
    async fn carry_on(&mut self) -> Result<()> {
        let is_at_rest = self.conversation.read(|reader| Ok(work::is_at_rest(reader) && reader.is_idle())).await?;
        if !is_at_rest || !self.conversation.approvals().await?.is_empty() {
            self.attend().await?;
        }
        Ok(())
    }

    /// Runs the conversation from now on, unless that could only fail.
    async fn attend(&mut self) -> Result<()> {
        let session = &self.editor.session;
        let settings = self.conversation.settings().await?;
        session.check(&settings)?;
        refuse_if_held(&self.conversation).await?;
        work::hasten(&self.conversation).await?;
        if self.attendance.as_ref().is_none_or(|(_, running)| running.is_finished()) {
            self.attendance = None;
            let lock = session.locks.attend(self.conversation.id().tree)?;
            let conversation = self.conversation.clone();
            let running = tokio::spawn(async move { drop(conversation.wait(|_| Ok(None::<()>)).await) });
            self.attendance = Some((lock, AbortOnDropHandle::new(running)));
        }
        Ok(())
    }

    /// Stops the editor's prompts, or else the run that it is being shown. Other people's queued inputs stay.
    async fn cancel(&mut self) -> Result<()> {
        let mut had_own_run = false;
        // The newest first, or aborting one would start the next.
        for prompt in self.prompts.iter_mut().rev() {
            prompt.is_cancelled = true;
            work::abort(&self.conversation, &prompt.input).await?;
            had_own_run |= prompt.input.record().await?.state.entry().is_some();
        }
        if !had_own_run {
            self.conversation.abort_with(Abort { keep_queued: true, ..Abort::default() }).await?;
        }
        Ok(())
    }

    /// Tells the editor all that has changed, and responds to the prompts that have ended.
    async fn look(&mut self) -> Result<()> {
        let inputs = Vec::from_iter(self.prompts.iter().map(|prompt| prompt.input.clone()));
        // This is read first, so that the updates below cover all that a settled input has led to.
        let settled = self.observer.read(|reader| {
            let mut settled = BTreeSet::new();
            for input in &inputs {
                if reader.submission(input.id())?.is_none_or(|record| record.state.is_settled()) {
                    settled.insert(input.id());
                }
            }
            Ok(settled)
        });
        let settled = settled.await?;
        let status = self.feed.catch_up(&inputs).await?;
        self.ask_about(&status);
        self.tell_changes(status).await?;

        let ended = Vec::from_iter(self.prompts.extract_if(.., |prompt| settled.contains(&prompt.input.id())));
        for Prompt { input, responder, is_cancelled } in ended {
            let response = match is_cancelled {
                true => Ok(PromptResponse::new(StopReason::Cancelled)),
                false => outcome::of(&self.editor, &self.conversation, &input).await,
            };
            respond(responder, response);
        }
        Ok(())
    }

    /// Asks about what has come to wait for a person, and withdraws what no longer does.
    fn ask_about(&mut self, status: &Status) {
        let approvals = status.approvals.iter().map(|approval| approval.id);
        let waiting = BTreeSet::from_iter(approvals.chain(status.questions.iter().map(|question| question.id)));
        self.asking.retain(|id, _| waiting.contains(id));

        for waiting in status.approvals.iter().cloned() {
            let call = self.feed.call_awaiting(&waiting);
            let editor = self.editor.clone();
            let commands = self.commands.clone();
            self.ask_once(waiting.id, async move {
                if approval::ask(&editor, &waiting, call).await == Asked::Cancelled
                    && let Some(commands) = commands.upgrade()
                {
                    let _ = commands.send(Command::Dismissed(waiting));
                }
            });
        }
        for open in status.questions.iter().cloned() {
            let editor = self.editor.clone();
            self.ask_once(open.id, async move { question::ask(&editor, &open).await });
        }
    }

    fn ask_once(&mut self, id: TaskId, ask: impl Future<Output = ()> + Send + 'static) {
        self.asking.entry(id).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(ask)));
    }

    async fn tell_changes(&mut self, status: Status) -> Result<()> {
        let old = std::mem::replace(&mut self.status, status);
        let Self { editor, status: new, .. } = self;
        if let Some(retry) = retry_in(new).filter(|retry| Some(*retry) != retry_in(&old)) {
            let wait = text::roughly(retry.at.since(editor.session.harness.now()));
            let next = retry.switches_to.as_ref().map_or("Retrying".into(), |model| format!("Switching to {model}"));
            editor.note(format_args!("{}\n{next} in {wait}.", retry.error));
        }
        if new.settings.model != old.settings.model || new.settings.thinking != old.settings.thinking {
            let options = options::of(&editor.session, &new.settings);
            editor.update(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(options)));
        }
        // A prompt's own failure is its response.
        let is_news = new.failed_turn != old.failed_turn && self.prompts.is_empty();
        if let Some(failure) = new.failure.as_ref().filter(|failure| is_news && failure.code != "aborted") {
            editor.note(outcome::explain(editor, &self.conversation, failure).await?);
        }
        Ok(())
    }
}

fn retry_in(status: &Status) -> Option<&Retry> {
    let of_compactions = status.compactions.iter().filter_map(|compaction| compaction.retry.as_ref());
    status.run.iter().filter_map(|run| run.retry.as_ref()).chain(of_compactions).next()
}
