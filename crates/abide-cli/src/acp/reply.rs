//! The model's words, each told once.
//!
//! The protocol cannot take text back. An attempt that breaks after some of it was shown is therefore closed with a
//! note, and the next is a new message. One that was never shown is left out, unless no other attempt follows it.

use abide::{
    message::{Block, Reply},
    view::View,
};
use agent_client_protocol::v1::schema::{MessageId, SessionUpdate};

use super::editor::{Editor, chunk};

const BROKEN_OFF: &str = "The reply above broke off, and does not count.";

pub(super) struct Replies {
    editor: Editor,
    /// The reply that is coming in, and what the editor has of it.
    message: MessageId,
    text: String,
    thinking: String,
    /// The text of an attempt that broke before the editor saw any of it.
    held_back: Option<String>,
    /// Whether streamed text is ignored until its reply is stored.
    is_muted: bool,
}

impl Replies {
    pub(super) fn new(editor: Editor) -> Self {
        let message = editor.new_message();
        Self { editor, message, text: String::new(), thinking: String::new(), held_back: None, is_muted: false }
    }

    /// What has streamed when a conversation is loaded may be all that a killed process left of its attempt.
    pub(super) fn distrust_stream(&mut self, view: &View) {
        self.is_muted = view.status.run.is_some() && !(view.answer.is_empty() && view.thinking.is_empty());
    }

    pub(super) fn tell_stream(&mut self, view: &View) {
        if view.status.run.is_none() {
            self.end_run();
        }
        if self.is_muted {
            return;
        }
        if !view.answer.starts_with(&self.text) || !view.thinking.starts_with(&self.thinking) {
            self.break_off();
        }
        self.extend(&view.thinking, &view.answer);
    }

    pub(super) fn tell_stored(&mut self, reply: &Reply) {
        self.is_muted = false;
        let text = reply.text();
        if !reply.is_sent() {
            self.held_back = Some(text).filter(|text| self.text.is_empty() && !text.is_empty());
            return self.break_off();
        }
        self.held_back = None;
        if !text.starts_with(&self.text) && text.trim() != self.text.trim() {
            self.break_off();
        }
        let thoughts = reply.blocks.iter().filter_map(|block| match block {
            Block::Thinking { text, .. } => Some(text.as_str()),
            _ => None,
        });
        self.extend(&thoughts.collect::<String>(), &text);
        self.begin_anew();
    }

    /// No other attempt will follow.
    pub(super) fn end_run(&mut self) {
        self.is_muted = false;
        if let Some(text) = self.held_back.take().filter(|_| self.text.is_empty()) {
            self.extend("", &text);
            self.break_off();
        }
    }

    /// Tells what these hold beyond what has been told.
    fn extend(&mut self, thinking: &str, text: &str) {
        if let Some(rest) = thinking.strip_prefix(&self.thinking).filter(|rest| !rest.is_empty()) {
            self.editor.update(SessionUpdate::AgentThoughtChunk(chunk(rest.into(), &self.message)));
            self.thinking += rest;
        }
        if let Some(rest) = text.strip_prefix(&self.text).filter(|rest| !rest.is_empty()) {
            self.editor.update(SessionUpdate::AgentMessageChunk(chunk(rest.into(), &self.message)));
            self.text += rest;
        }
    }

    fn break_off(&mut self) {
        // A block of code that is left open would swallow the note, and the next attempt with it.
        let fences = self.text.lines().filter(|line| line.trim_start().starts_with("```")).count();
        if fences % 2 == 1 {
            self.editor.update(SessionUpdate::AgentMessageChunk(chunk("\n```".into(), &self.message)));
        }
        if !self.text.is_empty() {
            self.editor.note(BROKEN_OFF);
        }
        self.begin_anew();
    }

    fn begin_anew(&mut self) {
        self.message = self.editor.new_message();
        self.text.clear();
        self.thinking.clear();
    }
}
