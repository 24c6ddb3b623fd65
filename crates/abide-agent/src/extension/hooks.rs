//! What hooks are given, and what they can say.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Callback, Invocation};
use crate::{CallError, Entry, ModelError, ModelRequest, Reply, ToolOutput, Trigger};

/// A tool call, with its arguments parsed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolUse {
    /// The call's id.
    pub id: String,
    /// The tool's name.
    pub tool: String,
    /// The arguments, as earlier hooks left them. Null if they could not be parsed.
    pub arguments: Value,
}

/// What a hook says about a call that is about to run.
#[derive(Clone, Debug, PartialEq)]
pub enum BeforeTool {
    /// No objection.
    Allow,
    /// Go on with these arguments. The `assistant` entry keeps the model's own.
    Rewrite(Value),
    /// Refuse the call, and tell the model why. Later hooks do not run.
    Block(String),
    /// Park the call until a person decides, and tell them why. Later hooks run first, so the person sees the
    /// arguments that will really be used.
    Ask(String),
}

/// A call whose result is about to be stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FinishedCall {
    /// The call.
    pub call: ToolUse,
    /// Its result, as earlier hooks left it. Streamed output has become its text.
    pub output: ToolOutput,
    /// How it went wrong, if it did.
    pub error: Option<CallError>,
}

/// What a hook says about an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AfterAnswer {
    /// It can stand.
    Accept,
    /// The run goes on with this user message, unless an input or a reset is queued. Later hooks do not run.
    Continue(String),
}

/// A compaction whose range is chosen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlannedCompaction {
    /// What started it.
    pub trigger: Trigger,
    /// The entries that the summary will stand in for, any earlier summary first.
    pub entries: Vec<Entry>,
    /// The instructions of a manual compaction.
    pub instructions: Option<String>,
}

/// What a hook says about a compaction. The first to say anything but `Proceed` decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BeforeCompaction {
    /// No objection.
    Proceed,
    /// Do not compact.
    Decline,
    /// Use this summary, and ask no model.
    Summary(String),
}

/// Hooks of one sort, each with the name of its extension.
type Chain<A, T> = Vec<(String, Callback<A, Invocation, T>)>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) before_request: Chain<ModelRequest, ModelRequest>,
    pub(crate) after_response: Chain<Result<Reply, ModelError>, ()>,
    pub(crate) before_tool: Chain<ToolUse, BeforeTool>,
    pub(crate) after_tool: Chain<FinishedCall, ToolOutput>,
    pub(crate) after_answer: Chain<Entry, AfterAnswer>,
    pub(crate) before_compaction: Chain<PlannedCompaction, BeforeCompaction>,
}

impl Hooks {
    pub(super) fn append(&mut self, later: &Self) {
        self.before_request.extend_from_slice(&later.before_request);
        self.after_response.extend_from_slice(&later.after_response);
        self.before_tool.extend_from_slice(&later.before_tool);
        self.after_tool.extend_from_slice(&later.after_tool);
        self.after_answer.extend_from_slice(&later.after_answer);
        self.before_compaction.extend_from_slice(&later.before_compaction);
    }
}
