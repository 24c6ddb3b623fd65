//! Running estimates of a context's parts, by which a turn knows at a glance whether anything needs to give.

use crate::Message;

/// In estimated tokens, whatever a provider has reported.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Weights {
    /// The system prompt and tools.
    pub(crate) prompt: u64,
    /// Everything else.
    pub(crate) messages: u64,
    /// The summary among the messages.
    pub(crate) summary: u64,
    /// The results of the latest round.
    round: u64,
    /// The least share under which nothing would be clipped.
    pub(crate) heaviest: u64,
    /// The same for the inputs and results that no model has answered.
    pub(crate) heaviest_new: u64,
}

impl Weights {
    pub(super) fn add(&mut self, message: &Message, tokens: u64, is_summary: bool) {
        match message {
            Message::System(_) => return,
            Message::Assistant(_) => (self.round, self.heaviest) = (0, self.heaviest.max(2 * tokens)),
            Message::User(_) if is_summary => {
                (self.summary, self.heaviest) = (self.summary + tokens, self.heaviest.max(2 * tokens));
            }
            Message::User(_) => self.heaviest_new = self.heaviest_new.max(tokens),
            Message::ToolResult(_) => {
                self.round += tokens;
                self.heaviest_new = self.heaviest_new.max(self.round);
            }
        }
        self.messages += tokens;
        self.heaviest = self.heaviest.max(self.heaviest_new);
    }
}
