//! Opening and closing the editor's conversations.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use abide::{Conversation, ConversationId};
use agent_client_protocol::{
    Client,
    v1::{
        ConnectionTo,
        schema::{
            ClientCapabilities, LoadSessionRequest, LoadSessionResponse, NewSessionRequest, NewSessionResponse,
            SessionId,
        },
    },
};
use anyhow::Result;
use tokio::{sync::mpsc::UnboundedSender, task::JoinHandle};

use super::{
    editor::Editor,
    options,
    servers::{Plan, Servers},
    tab::{Command, Tab},
};
use crate::{
    exit::misuse,
    session::Session,
    work::{Changes, working_directory},
};

pub(super) struct Tabs {
    pub(super) session: Session,
    /// The command's flags, for new conversations.
    changes: Changes,
    shows_forms: AtomicBool,
    open: Mutex<BTreeMap<ConversationId, Open>>,
    /// Held while a tab is loaded or closed, so that a conversation never has two.
    changing: tokio::sync::Mutex<()>,
}

struct Open {
    id: SessionId,
    commands: UnboundedSender<Command>,
    task: JoinHandle<()>,
    servers: Servers,
}

impl Open {
    /// Ends the tab once it has seen to the commands that it has been sent.
    async fn leave(self) -> Servers {
        drop(self.commands);
        // A panic has been printed, and its prompts have got an error.
        let _ = self.task.await;
        self.servers
    }
}

impl Tabs {
    pub(super) fn new(session: Session, changes: Changes) -> Self {
        Self { session, changes, shows_forms: false.into(), open: Mutex::default(), changing: ().into() }
    }

    pub(super) fn meet(&self, editor: ClientCapabilities) {
        self.shows_forms.store(editor.elicitation.is_some_and(|it| it.form.is_some()), Ordering::Relaxed);
    }

    pub(super) async fn create(
        &self,
        request: NewSessionRequest,
        connection: ConnectionTo<Client>,
    ) -> Result<NewSessionResponse> {
        let session = &self.session;
        let cwd = directory(&request.cwd)?;
        let plan = Plan::check(session, request.mcp_servers, &cwd)?;
        let first = self.changes.first_settings(&session.setup, &cwd)?;
        let options = options::of(session, &first);
        let new = session.operator.new_conversation(None)?.configure(move |settings| settings.clone_from(&first));
        let conversation = session.harness.create(new).await?;
        let id = SessionId::new(conversation.id().to_string());
        let servers = plan.start(session, conversation.id().tree, None).await?;
        self.add(self.editor(id.clone(), connection), conversation, servers).await?;
        Ok(NewSessionResponse::new(id).config_options(options))
    }

    /// Replays a conversation. Its work stays as it is until the tab is told to carry on.
    pub(super) async fn load(
        &self,
        request: LoadSessionRequest,
        connection: ConnectionTo<Client>,
    ) -> Result<LoadSessionResponse> {
        let session = &self.session;
        let cwd = directory(&request.cwd)?;
        let conversation = session.find(&request.session_id.0).await?;
        let root = conversation.id().tree.root();
        if conversation.id() != root {
            return Err(misuse(format_args!("{} is a subagent; load its conversation, {root}", conversation.id())));
        }
        let plan = Plan::check(session, request.mcp_servers, &cwd)?;

        let _changing = self.changing.lock().await;
        let earlier = self.open().remove(&root);
        let old_servers = match earlier {
            Some(earlier) => Some(earlier.leave().await),
            None => None,
        };
        let servers = plan.start(session, root.tree, old_servers).await?;
        let editor = self.editor(request.session_id, connection);
        self.add(editor.clone(), conversation.clone(), servers).await?;
        let place = conversation.permissions().await?.place;
        if place.environment.is_some() || place.cwd.as_ref() != Some(&cwd) {
            editor.note(format_args!("This conversation works in {place}, and not in the editor's directory."));
        }
        Ok(LoadSessionResponse::new().config_options(options::of(session, &*conversation.settings().await?)))
    }

    /// Aborts the run, as the protocol demands, and stops the editor's servers.
    pub(super) async fn close(&self, id: &SessionId) -> Result<()> {
        let _changing = self.changing.lock().await;
        let found = self.open().extract_if(.., |_, open| open.id == *id).next();
        let (_, open) = found.ok_or_else(|| not_open(id))?;
        let _ = open.commands.send(Command::Cancel);
        open.leave().await.close().await;
        Ok(())
    }

    /// Hands a command to its tab, or refuses it.
    pub(super) fn send(&self, id: &SessionId, command: Command) {
        let refused = match self.open().values().find(|open| open.id == *id) {
            Some(open) => open.commands.send(command).err().map(|unsent| unsent.0),
            None => Some(command),
        };
        refused.into_iter().for_each(|command| command.refuse(not_open(id)));
    }

    /// Ends every tab and aborts nothing. Gives their servers, which still run.
    pub(super) async fn leave_all(&self) -> Vec<Servers> {
        let all = std::mem::take(&mut *self.open());
        futures_util::future::join_all(all.into_values().map(Open::leave)).await
    }

    async fn add(&self, editor: Editor, conversation: Conversation, servers: Servers) -> Result<()> {
        let id = editor.id.clone();
        match Tab::start(editor, conversation.clone()).await {
            Ok((commands, task)) => self.open().insert(conversation.id(), Open { id, commands, task, servers }),
            Err(error) => {
                servers.close().await;
                return Err(error);
            }
        };
        Ok(())
    }

    fn editor(&self, id: SessionId, connection: ConnectionTo<Client>) -> Editor {
        Editor { session: self.session.clone(), connection, id, shows_forms: self.shows_forms.load(Ordering::Relaxed) }
    }

    fn open(&self) -> MutexGuard<'_, BTreeMap<ConversationId, Open>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn not_open(id: &SessionId) -> anyhow::Error {
    misuse(format_args!("the session {:?} is not open; load it, or start a new one", id.0))
}

fn directory(cwd: &Path) -> Result<PathBuf> {
    if !cwd.is_absolute() || !cwd.is_dir() {
        return Err(misuse(format_args!("cwd must be the absolute path of a directory, which {cwd:?} is not")));
    }
    working_directory(cwd)
}
