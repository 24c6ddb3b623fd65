//! The agent that the binary runs: its tools, its prompt and its guard.

use std::collections::BTreeSet;

use abide::{
    BeforeTool, Document, Extension, Harness, HarnessBuilder, Invocation, Limits, ModelError, Reply, Section, Settings,
    ToolUse,
    storage::{Memory, Storage},
    tools::{Local, extensions},
};
use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Setup, providers};
use crate::{exit::nearest, terminal};

/// The tools that need approval in a tree. They are stored as each run starts, so that they hold whichever process
/// carries it on, and with whatever configuration.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Guarded {
    tools: BTreeSet<String>,
}

impl Document for Guarded {
    const KIND: &str = "cli.guarded";
}

/// The names of all tools.
pub(crate) struct Toolbox(Vec<String>);

impl Toolbox {
    pub(crate) fn check(&self, name: &str) -> Result<(), String> {
        if self.0.iter().any(|tool| tool == name) {
            return Ok(());
        }
        let nearest = nearest(name, self.0.iter().map(String::as_str)).unwrap_or_default();
        Err(format!("there is no tool `{name}`; the nearest is `{nearest}`, of {}", self.0.join(", ")))
    }
}

impl Setup {
    pub(crate) fn harness(&self, storage: impl Storage) -> HarnessBuilder {
        let hidden = providers::key_variables(&self.config).chain(self.variables.secret_names());
        let mut limits = Limits::default();
        limits.retry_for = self.config.retry_for.unwrap_or(limits.retry_for);
        let mut builder = Harness::builder(storage)
            .models(self.providers.models.clone())
            .environments(Local::new().hide_variables(hidden))
            .fallback_models(self.config.fallback_models.iter().map(|model| model.get_ref().clone()))
            .limits(limits)
            .on_report(|report| terminal::warning(report));
        // Only conversations that an application made lack a model of their own.
        if let Ok(model) = self.default_model() {
            builder = builder.model(model);
        }
        extensions::all().into_iter().chain([self.extension()]).fold(builder, HarnessBuilder::install)
    }

    /// Checks what only running the agent depends on, and gives its tools.
    pub(crate) async fn check_agent(&self) -> Result<Toolbox> {
        let trial = self.harness(Memory::new()).open().await?;
        let toolbox = Toolbox(trial.tools(&Settings::default()).into_iter().map(|tool| tool.name).collect());
        for name in &self.config.approval.tools {
            toolbox.check(name.get_ref()).map_err(|why| self.config.error(name, why))?;
        }
        Ok(toolbox)
    }

    pub(crate) fn guarded(&self) -> Guarded {
        Guarded { tools: self.config.approval.tools.iter().map(|name| name.get_ref().clone()).collect() }
    }

    fn extension(&self) -> Extension {
        let configured = self.guarded();
        Extension::new("cli")
            .section(Section::new("identity", identity))
            .section(Section::text("operator", self.config.instructions.clone().unwrap_or_default()))
            .before_tool(|call: ToolUse, invocation: Invocation| guard(call, invocation, configured))
            .after_response(report_subagent_failure)
    }
}

/// It is short because small models lose their way in more, and constant so that providers can cache it.
async fn identity(invocation: Invocation) -> Result<Option<String>> {
    let place = invocation.settings().cwd.as_ref().map(|cwd| format!(" The working directory is {}.", cwd.display()));
    Ok(Some(format!("You are Abide, a helpful assistant.{}", place.unwrap_or_default())))
}

async fn guard(call: ToolUse, invocation: Invocation, configured: Guarded) -> Result<BeforeTool> {
    let root = invocation.conversation().id().tree.root();
    let stored = invocation.document(Guarded::doc().of(root)).await?.unwrap_or_default();
    let asks = configured.tools.contains(&call.tool) || stored.tools.contains(&call.tool);
    Ok(if asks { BeforeTool::Ask("it is listed in [approval] tools".into()) } else { BeforeTool::Allow })
}

/// A subagent's events are not shown, so without this its retries would look like a hang.
async fn report_subagent_failure(response: Result<Reply, ModelError>, invocation: Invocation) -> Result<()> {
    let id = invocation.conversation().id();
    if let Some(error) = response.err().filter(|_| id != id.tree.root()) {
        terminal::warning(format_args!("subagent {id}: {error}"));
    }
    Ok(())
}
