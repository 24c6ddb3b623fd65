//! The editor, as one tab speaks to it.

use std::fmt::Display;

use agent_client_protocol::{
    Client,
    v1::{
        ConnectionTo,
        schema::{ContentBlock, ContentChunk, MessageId, SessionId, SessionNotification, SessionUpdate},
    },
};

use crate::session::Session;

#[derive(Clone)]
pub(super) struct Editor {
    pub(super) session: Session,
    pub(super) connection: ConnectionTo<Client>,
    /// As the editor gave it, so it may be the conversation's name.
    pub(super) id: SessionId,
    pub(super) shows_forms: bool,
}

impl Editor {
    pub(super) fn update(&self, update: SessionUpdate) {
        // It fails only if the editor has left, and the process then ends.
        let _ = self.connection.send_notification(SessionNotification::new(self.id.clone(), update));
    }

    /// Tells the person something in Abide's own voice. An editor may run messages together, so it is set apart.
    pub(super) fn note(&self, words: impl Display) {
        let quoted = format!("**Abide:** {words}").replace('\n', "\n> ");
        let note = chunk(format!("\n\n> {quoted}\n\n").into(), &self.new_message());
        self.update(SessionUpdate::AgentMessageChunk(note));
    }

    pub(super) fn new_message(&self) -> MessageId {
        MessageId::new(format!("{:016x}", self.session.harness.random()))
    }
}

pub(super) fn chunk(content: ContentBlock, message: &MessageId) -> ContentChunk {
    ContentChunk::new(content).message_id(message.clone())
}
