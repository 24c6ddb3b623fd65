//! What a step works with, and the application's code as the agent sees it.
//!
//! Hooks and tools run only through `Scene::hook` and `Scene::run_tool_code`. Both go to the gate first, so no
//! caller can forget to.

mod agent;
mod callback;
mod preview;
pub(crate) mod read_rest;
pub(crate) mod rewrites;
mod running;
mod selection;
mod tool;

use std::{fmt::Display, sync::Arc};

use abide_core::{ConversationId, Engine, Error, Failure, Result, TaskContext, TaskId, Timestamp};
use abide_vocabulary::{Caller, ModelId, ModelRequest, OutputLimit, Place, Settings, environment::Environment};

use self::rewrites::Rewrites;
pub use self::{
    agent::Agent,
    callback::{Callback, callback, contain},
    preview::{NewFile, Preview},
    running::{OUTPUT_LANE, RunningCall},
    selection::{Extensions, Hook, Hooks, INSTRUCTIONS, SectionCode, Selection},
    tool::{Callers, Declaration, Offer, ToolCode},
};
use crate::{
    context::{StatedWindows, Window},
    policy::Terms,
};

/// A step's conversation, with the limits and the extensions that held when the step began.
#[derive(Clone)]
pub struct Scene {
    engine: Engine,
    agent: Arc<Agent>,
    conversation: ConversationId,
    task: TaskId,
    pub(crate) terms: Arc<Terms>,
    /// The step finishes on the code that it started with.
    pub selection: Arc<Selection>,
    /// The policy's, unless a call began in another.
    pub(crate) place: Place,
    /// Who made the call, in a step of a nested one.
    pub(crate) caller: Option<Arc<Caller>>,
}

impl Scene {
    /// That of a step of any task.
    pub async fn of(task: &TaskContext) -> Result<Self, Error> {
        let engine = task.engine().clone();
        let agent = engine.service::<Agent>()?;
        let conversation = task.conversation();
        let terms = Terms::of(&engine, conversation, &agent.policy).await?;
        let selection = agent.extensions.select(conversation.tree, &terms.settings, &engine);
        let place = terms.policy.place.clone();
        Ok(Self { engine, agent, conversation, task: task.id(), terms, selection, place, caller: None })
    }

    /// The engine, bound to the step.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(crate) fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The conversation.
    pub fn conversation(&self) -> ConversationId {
        self.conversation
    }

    /// The step's task.
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// The conversation's settings, as those of its sources fill in and narrow them.
    pub fn settings(&self) -> &Settings {
        &self.terms.settings
    }

    /// Where its tools work.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Where the conversation worked when the step began, even if this call runs elsewhere.
    pub fn usual_place(&self) -> &Place {
        &self.terms.policy.place
    }

    /// Who made the call, in a step of a nested one.
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_deref()
    }

    /// How much of a tool's output goes to whoever called it.
    pub(crate) fn limit_of(&self, tool: &ToolCode) -> OutputLimit {
        if self.caller.is_some() { tool.limit.for_programs() } else { tool.limit }
    }

    /// How many calls of one reply, or of one caller, may run at once.
    pub fn parallel_calls(&self) -> usize {
        if self.settings().sequential_tools { 1 } else { self.agent.limits.parallel_calls.max(1) }
    }

    /// Whether the conversation uses the after-run hook of this kind.
    pub fn runs_after_run(&self, kind: &str) -> bool {
        self.selection.hooks.after_run.iter().any(|used| used == kind)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.place.shared
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.engine.now()
    }

    /// The files and the shell in that place.
    pub async fn environment(&self) -> Result<Arc<dyn Environment>> {
        self.agent.open_environment(&self.engine, self.conversation, self.place.clone()).await
    }

    pub(crate) fn window(&self, model: &ModelId, stated: &StatedWindows) -> Result<Window, Failure> {
        Window::of(&self.agent.providers, &self.agent.limits, model, stated, self.now())
    }

    pub(crate) fn report(&self, source: impl Into<String>, error: impl Display) {
        self.engine.report(Some(self.conversation), source, error);
    }

    /// Passes a request through the hooks. They may guard or redact, so if one fails nothing may be sent.
    pub(crate) async fn rewrite_request(
        &self,
        task: &TaskContext,
        mut request: ModelRequest,
    ) -> Result<Result<(ModelRequest, Rewrites), Failure>, Error> {
        let mut rewrites = Rewrites::new();
        for hook in &self.selection.hooks.before_request {
            let old = (request.prompt.clone(), request.messages.clone());
            request = match self.hook(task, "before-request", hook, request).await? {
                Ok(request) => request,
                Err(why) => return Ok(Err(Failure::new("hook_error", why))),
            };
            rewrites::note(&mut rewrites, &hook.extension, old, &request);
        }
        Ok(Ok((request, rewrites)))
    }

    /// Runs one hook, once all that it can see is flushed. A failure is reported, and returned for the caller to act on.
    pub(crate) async fn hook<A, T>(
        &self,
        task: &TaskContext,
        name: &str,
        hook: &Hook<A, T>,
        value: A,
    ) -> Result<Result<T, String>, Error> {
        task.gate().await?;
        let result = contain(&self.engine, (hook.run)(value, self.clone())).await?;
        Ok(result.map_err(|error| {
            let source = format!("the {name} hook of extension {}", hook.extension);
            self.report(&source, &error);
            format!("{source} failed: {error}")
        }))
    }

    /// Runs a tool, its check or its cancel routine. After a crash we must know that it may have run, so the intent is
    /// flushed first.
    pub(crate) async fn run_tool_code<T, F: Future<Output = Result<T>>>(
        &self,
        task: &TaskContext,
        code: impl FnOnce() -> F,
    ) -> Result<Result<T, String>, Error> {
        task.gate().await?;
        contain(&self.engine, code()).await
    }
}
