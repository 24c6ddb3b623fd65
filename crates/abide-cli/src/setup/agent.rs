//! The agent that the binary runs: its tools and its prompt.

use abide::{
    Extension, HarnessBuilder, Invocation, Section, Settings,
    tools::{Local, code::CodeMode, extensions, memory},
};
use anyhow::Result;

use super::Setup;
use crate::{demo::Planner, exit::nearest, terminal};

/// The names of all tools.
pub(crate) struct Toolbox {
    names: Vec<String>,
    /// How the names of MCP tools start. The rest is known only once their servers run.
    prefixes: Vec<String>,
}

impl Toolbox {
    pub(crate) fn check(&self, name: &str) -> Result<(), String> {
        if self.names.iter().any(|tool| tool == name) || self.prefixes.iter().any(|prefix| name.starts_with(prefix)) {
            return Ok(());
        }
        let nearest = nearest(name, self.names.iter().chain(&self.prefixes).map(String::as_str)).unwrap_or_default();
        Err(format!("there is no tool `{name}`; the nearest is `{nearest}`, of {}", self.names.join(", ")))
    }
}

impl Setup {
    /// Gives a harness the agent's models, tools and limits.
    pub(crate) fn equip(&self, builder: HarnessBuilder) -> HarnessBuilder {
        let mut builder = abide::channels::install(self.subscribe_webhooks(self.config.limit(builder)))
            .models(self.providers.models())
            .environments(self.machines().clone())
            .fallback_models(self.fallback_models().filter(|model| self.check_model(model).is_ok()).cloned())
            .on_report(|report| terminal::warning(report));
        if let Some(mebibytes) = self.config.cache_mb {
            builder = builder.memory_cap(usize::from(mebibytes) << 20);
        }
        // Only conversations that an application made lack a model of their own.
        if let Ok(model) = self.default_model() {
            builder = builder.model(model);
        }
        let instructions = self.config.instructions.clone().unwrap_or_default();
        let prompt = [
            Extension::new("cli").section(Section::new("identity", identity)),
            Extension::new("configuration").required().section(Section::text("operator", instructions)),
            extensions::workplace(),
            extensions::agents_md(),
            extensions::skills(Some(self.home.join("skills"))),
            self.date.clone().required(),
        ];
        let tools = extensions::all().into_iter().chain([self.web.clone().extension(), CodeMode::new().extension()]);
        let builder = tools.chain(prompt).fold(builder, HarnessBuilder::install);
        self.schedules.clone().install(memory::install(builder)).install(Planner::guest().extension())
    }

    /// This machine, without what the agent's tools must not see.
    pub(crate) fn local(&self) -> Local {
        let local = Local::new().hide_variables(self.secret_variables()).shared_directories(self.home.join("shared"));
        let local = self.script_files().fold(local, Local::private).hide_variables_where(self.scripts.secret_names());
        let local = self.config.sandbox.applied_to(local.mask_from(self.own_secrets()));
        // Any of these may be a link that leads out of the home.
        let home =
            ["", "secrets.env", "token", "extensions", "skills", super::mcp::SIGN_INS].map(|name| self.home.join(name));
        let own = [self.config.path.clone()].into_iter().chain(std::env::current_exe());
        home.into_iter().chain(own).chain(self.store.paths()).chain(self.messages_paths()).fold(local, Local::private)
    }

    /// Checks what only running the agent depends on, and gives its tools.
    pub(crate) async fn check_agent(&self) -> Result<Toolbox> {
        self.check_fallbacks()?;
        self.webhooks()?;
        let (trial, _) = self.trial().await?;
        let names = trial.tools(&Settings::default()).into_iter().map(|tool| tool.name).collect();
        let toolbox = Toolbox { names, prefixes: self.mcp_prefixes() };
        for name in &self.config.approval.tools {
            toolbox.check(name.get_ref()).or_else(|why| self.check_future_tool(&trial, name, why))?;
        }
        Ok(toolbox)
    }
}

/// It is short because small models lose their way in more, and constant so that providers can cache it.
async fn identity(invocation: Invocation) -> Result<Option<String>> {
    // In a remote environment it may be relative, which would tell the model nothing.
    let cwd = invocation.cwd().filter(|cwd| cwd.is_absolute());
    let place = cwd.map(|cwd| format!(" The working directory is {}.", cwd.display()));
    Ok(Some(format!("You are Abide, a helpful assistant.{}", place.unwrap_or_default())))
}
