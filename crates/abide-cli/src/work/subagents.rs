//! What subagents are doing. A conversation's events leave that out, and a long silence would look like a hang.

use abide::{ConversationId, Extension, Invocation, hooks::ToolUse, message::Reply, models::ModelError};
use serde::Serialize;
use tokio::sync::broadcast;

/// A listener that falls this far behind misses some news, which the subagent's transcript still has.
const BACKLOG: usize = 256;

#[derive(Clone, Serialize)]
#[serde(tag = "type")]
pub(crate) enum News {
    #[serde(rename = "subagent_call")]
    Call { subagent: ConversationId, call: ToolUse },
    #[serde(rename = "subagent_error")]
    Error { subagent: ConversationId, error: String },
}

impl News {
    pub(super) fn subagent(&self) -> ConversationId {
        let (Self::Call { subagent, .. } | Self::Error { subagent, .. }) = self;
        *subagent
    }
}

/// The news of all subagents that this process runs.
#[derive(Clone)]
pub(crate) struct Subagents(broadcast::Sender<News>);

impl Subagents {
    pub(crate) fn new() -> Self {
        Self(broadcast::Sender::new(BACKLOG))
    }

    pub(super) fn listen(&self) -> broadcast::Receiver<News> {
        self.0.subscribe()
    }

    /// The extension that gathers it.
    pub(crate) fn extension(&self) -> Extension {
        let subagents = self.clone();
        Extension::new("cli-subagents").after_response(
            |response: Result<Reply, ModelError>, invocation: Invocation| async move {
                subagents.publish(invocation.conversation().id(), response);
                Ok(())
            },
        )
    }

    fn publish(&self, subagent: ConversationId, response: Result<Reply, ModelError>) {
        // It fails only if nobody listens.
        let send = |news| drop(self.0.send(news));
        match response {
            _ if subagent == subagent.tree.root() => {}
            Ok(reply) => reply.calls().for_each(|call| send(News::Call { subagent, call: call.tool_use() })),
            Err(error) => send(News::Error { subagent, error: error.message }),
        }
    }
}
