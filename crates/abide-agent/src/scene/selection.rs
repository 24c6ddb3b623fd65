//! The tools, sections and hooks that one conversation has.

use std::{any::Any, collections::BTreeMap, sync::Arc};

use abide_core::{Engine, TreeId};
use abide_vocabulary::{
    AfterAnswer, BeforeCompaction, BeforeTool, Entry, FinishedCall, ModelError, ModelRequest, PlannedCompaction, Reply,
    Settings, ToolOutput, ToolSpec, ToolUse,
};
use parking_lot::Mutex;

use super::{Callback, Callers, Offer, Scene, ToolCode, read_rest};
use crate::context::{READ_REST, schemas};

/// The section that holds a conversation's own instructions.
pub const INSTRUCTIONS: &str = "instructions";

/// The installed extensions. The agent knows nothing else of how they are made or changed.
pub trait Extensions: Send + Sync {
    /// What a conversation of this tree, with these settings, has now.
    fn select(&self, tree: TreeId, settings: &Settings, engine: &Engine) -> Arc<Selection>;

    /// The names of those that a conversation gets if it names none.
    fn usual_names(&self) -> Vec<String>;

    /// The kinds of all their after-run hooks. This is asked inside a commit, so it may run no application code.
    fn after_run(&self) -> Vec<String>;
}

/// What a conversation's extensions come to, with overrides and wrappers applied.
pub struct Selection {
    /// All the tools, offered or not.
    pub tools: Vec<ToolCode>,
    positions: BTreeMap<String, usize>,
    pub(crate) sections: Vec<SectionCode>,
    pub(crate) hooks: Hooks,
    /// The tools that a model is offered from the first request.
    pub specs: Vec<ToolSpec>,
    /// The name of the tool that finds the deferred ones, if there are any.
    pub(crate) finder: Option<String>,
    /// Why no tool may run: an extension is missing, and it may be a guard.
    pub problem: Option<String>,
    /// What extensions have worked out from the tools, one value of each type.
    pub derived: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Selection {
    /// Puts one together.
    pub fn new(tools: Vec<ToolCode>, sections: Vec<SectionCode>, hooks: Hooks, problem: Option<String>) -> Self {
        let mut specs: Vec<_> =
            tools.iter().filter(|tool| tool.is_offered()).map(|tool| ToolSpec::clone(&tool.spec)).collect();
        schemas::share(&mut specs);
        let positions = tools.iter().enumerate().map(|(position, tool)| (tool.name().into(), position)).collect();
        let finder = tools.iter().find(|tool| tool.offer == Offer::Finder).map(|tool| tool.name().into());
        Self { tools, positions, sections, hooks, specs, finder, problem, derived: Mutex::default() }
    }

    /// The tool of this name, if the model is offered it once it is loaded.
    pub fn loadable(&self, name: &str) -> Option<&ToolSpec> {
        let tool = self.tool(name).filter(|tool| tool.offer == Offer::Deferred && tool.callers != Callers::Tools);
        tool.map(|tool| &*tool.spec)
    }

    /// The tool of this name.
    pub fn tool(&self, name: &str) -> Option<&ToolCode> {
        let built_in = || (name == READ_REST).then(|| &*read_rest::TOOL);
        self.positions.get(name).map(|position| &self.tools[*position]).or_else(built_in)
    }
}

/// A part of the system prompt.
#[derive(Clone)]
pub struct SectionCode {
    /// Its name.
    pub name: String,
    /// Gives its text, unless it is to be left out. It has no effects, and so does not wait at the gate.
    pub render: Callback<(), Scene, Option<String>>,
    /// Whether the prompt keeps its first text, and later ones are notes.
    pub changes_by_note: bool,
}

/// A hook that is given an `A`, and answers with a `T`.
#[derive(Clone)]
pub struct Hook<A, T> {
    pub(crate) extension: String,
    pub(super) run: Callback<A, Scene, T>,
}

impl<A, T> Hook<A, T> {
    /// A hook of the extension with this name.
    pub fn new(extension: &str, run: Callback<A, Scene, T>) -> Self {
        Self { extension: extension.into(), run }
    }
}

/// The hooks of each sort, in the order in which they run.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "`Extension` describes each sort")]
pub struct Hooks {
    pub before_request: Vec<Hook<ModelRequest, ModelRequest>>,
    pub after_response: Vec<Hook<Result<Reply, ModelError>, ()>>,
    pub before_tool: Vec<Hook<ToolUse, BeforeTool>>,
    pub after_tool: Vec<Hook<FinishedCall, ToolOutput>>,
    pub after_answer: Vec<Hook<Entry, AfterAnswer>>,
    pub before_compaction: Vec<Hook<PlannedCompaction, BeforeCompaction>>,
    /// This and the following are tasks, and are known by their kinds.
    pub after_round: Vec<String>,
    pub review: Vec<String>,
    pub after_run: Vec<String>,
}

impl Hooks {
    /// Adds those of a later extension.
    pub fn append(&mut self, later: &Self) {
        self.before_request.extend_from_slice(&later.before_request);
        self.after_response.extend_from_slice(&later.after_response);
        self.before_tool.extend_from_slice(&later.before_tool);
        self.after_tool.extend_from_slice(&later.after_tool);
        self.after_answer.extend_from_slice(&later.after_answer);
        self.before_compaction.extend_from_slice(&later.before_compaction);
        self.after_round.extend_from_slice(&later.after_round);
        self.review.extend_from_slice(&later.review);
        self.after_run.extend_from_slice(&later.after_run);
    }
}
