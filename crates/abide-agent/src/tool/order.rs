//! Which of a reply's or a tool's calls may start: those that conflict with none that is running, and with no earlier one that
//! still waits. It all follows from the calls themselves, so nothing is stored, and a restart decides alike.

use abide_vocabulary::{ToolCall, ToolUse, Touches};
use futures_util::future::join_all;

use crate::scene::Scene;

/// How many waiting calls are looked at for one that can go ahead.
pub(crate) const LOOKAHEAD: usize = 64;

/// What a round's calls touch.
pub(crate) struct Lineup {
    /// The running calls first, and then the waiting ones in their written order.
    calls: Vec<Touches>,
    running: usize,
}

impl Lineup {
    pub(crate) fn new<'a>(scene: &Scene, running: &[ToolUse], waiting: impl Iterator<Item = &'a ToolCall>) -> Self {
        let selection = &scene.selection;
        let touches = |name: &str, arguments: &dyn Fn() -> _| {
            let touches = selection.tool(name).map(|tool| tool.touched_by(arguments)).unwrap_or_default();
            // A hook may yet give the call other arguments.
            if selection.hooks.before_tool.is_empty() { touches } else { touches.anywhere() }
        };
        let mut calls = Vec::from_iter(running.iter().map(|call| touches(&call.tool, &|| call.arguments.clone())));
        calls.extend(waiting.take(LOOKAHEAD).map(|call| touches(&call.name, &|| call.tool_use().arguments)));
        Self { calls, running: running.len() }
    }

    /// Whether it matters which file each path leads to.
    pub(crate) fn needs_resolving(&self) -> bool {
        self.calls.iter().any(Touches::writes_a_path) && self.calls.iter().filter(|it| it.names_a_path()).count() > 1
    }

    /// Only a call that has the whole environment can change where a path leads, and the calls behind it wait for it.
    pub(crate) async fn resolved(self, scene: &Scene) -> Self {
        if !self.needs_resolving() {
            return self;
        }
        let calls = match scene.environment().await {
            Ok(environment) => join_all(self.calls.into_iter().map(|call| call.resolved(&*environment))).await,
            Err(_) => self.calls.into_iter().map(Touches::anywhere).collect(),
        };
        Self { calls, ..self }
    }

    /// The positions of the running calls with which the first waiting one conflicts.
    pub(super) fn in_the_way(&self) -> impl Iterator<Item = usize> {
        (0..self.running).filter(|at| self.calls[*at].conflicts_with(&self.calls[self.running]))
    }

    /// The positions, among the waiting calls, of those that may start.
    pub(crate) fn ready(&self) -> impl Iterator<Item = usize> {
        let is_ready = |at: &usize| !self.calls[..*at].iter().any(|ahead| ahead.conflicts_with(&self.calls[*at]));
        (self.running..self.calls.len()).filter(is_ready).map(|at| at - self.running)
    }
}
