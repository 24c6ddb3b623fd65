//! Opening and closing a guest's harness.

use std::{sync::Arc, time::Duration};

use abide::{
    Error, Extension, Harness, HarnessBuilder, Section,
    app::{Application, User},
    models,
    storage::StoreAddress,
    tools::{
        Local,
        code::CodeMode,
        extensions,
        guest::{Bridge, ReadyCommit},
        mcp::Mcp,
        memory,
        schedules::Schedules,
        web::{SearchEngine, Web},
    },
    traces::Otlp,
};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use crate::{
    inspector::Inspectors,
    model::GuestModel,
    options::{Builtin, Options},
    session::Shared,
    sqlite_guard::Guard,
    streams::Streams,
};

/// All of a guest's code is one extension. Its tasks and documents are stored under this name.
pub(crate) const EXTENSION: &str = "app";

pub(crate) struct Opened {
    pub(crate) harness: Harness,
    pub(crate) operator: User,
    pub(crate) bridge: Arc<Bridge>,
    pub(crate) streams: Streams,
    pub(crate) inspectors: Inspectors,
    mcp: Mcp,
    traces: Option<Otlp>,
    upkeep: Mutex<JoinSet<()>>,
    guard: Option<Guard>,
}

impl Opened {
    pub(crate) async fn open(mut options: Options, shared: &Shared) -> Result<Self, Error> {
        let store: StoreAddress = options.store.parse().map_err(Error::invalid)?;
        let store = store.or_password(options.variables.get("PGPASSWORD").cloned());
        let local = local(&options, &store);
        let servers = std::mem::take(&mut options.mcp).into_iter().map(|(name, mcp)| mcp.server(&name, &local));
        let servers = servers.collect::<Result<Vec<_>, _>>()?;
        let prefixes = Vec::from_iter(servers.iter().map(|server| server.tool_prefix()));
        let bridge = Bridge::new(EXTENSION, std::mem::take(&mut options.manifest), shared.jobs.clone());
        let models = with_models(&options, shared)?;

        let queue = shared.queue.clone();
        let builder = models(HarnessBuilder::on(store.open().await?))
            .environments(local)
            .request::<ReadyCommit>()
            .on_report(move |report| queue.push("report", 0, &report.to_string()));
        let mut builder = with_policy(with_builtins(builder, &options)?, &mut options)?;
        if let Some(now) = options.clock {
            shared.clock.set(now);
            builder = builder.clock(shared.clock.clone());
        }
        let traces = traces(&options, shared);
        if let Some(traces) = &traces {
            builder = builder.tracer(traces.clone());
        }
        let resumes = options.resume.unwrap_or(true);
        if !resumes {
            builder = builder.without_resume();
        }
        let instructions = options.instructions.take().map(|text| Section::text("instructions_of_app", text));
        // Its hooks may be guards, so no setting leaves it out.
        let own = instructions.into_iter().fold(bridge.extension(), Extension::section).required();
        let harness = builder.install(own).open().await?;
        let guard = Guard::of(&store);

        let mcp = Mcp::start(&harness, servers).await?;
        if let Err(error) = check_tools(&harness, &options.require_approval, &prefixes) {
            harness.close().await?;
            return Err(error);
        }
        let mut upkeep = JoinSet::new();
        if store.has_index() {
            let harness = harness.clone();
            upkeep.spawn(async move { match harness.keep_indexed().await {} });
        }
        if resumes {
            harness.resume();
        }
        let operator = Application::builder(&harness).build().operator();
        let (streams, inspectors) = Default::default();
        Ok(Self { harness, operator, bridge, streams, inspectors, mcp, traces, upkeep: upkeep.into(), guard })
    }

    pub(crate) async fn close(&self, grace: Option<Duration>) -> Result<(), Error> {
        self.inspectors.stop();
        self.upkeep.lock().abort_all();
        self.guard.iter().for_each(Guard::release);
        let closed = match grace {
            Some(grace) => self.harness.close_within(grace).await,
            None => self.harness.close().await,
        };
        self.mcp.close().await;
        if let Some(traces) = &self.traces {
            traces.flush().await;
        }
        closed
    }
}

/// The application's own exporter reads the same variables, and may use what this one cannot.
fn traces(options: &Options, shared: &Shared) -> Option<Otlp> {
    let queue = shared.queue.clone();
    let warn = move |why: &str| queue.push("report", 0, &why.to_owned());
    let traces = Otlp::from_variables(|name| options.variables.get(name).cloned(), warn.clone());
    traces.inspect_err(|why| warn(&format!("no traces are sent: {why}"))).ok()?
}

fn local(options: &Options, store: &StoreAddress) -> Local {
    let local = store.paths().into_iter().fold(Local::new(), Local::private);
    let local = local.hide_variables(Otlp::VARIABLES.into_iter().filter(|name| name.ends_with("HEADERS")));
    options.shared_directories.iter().fold(local, Local::shared_directories)
}

/// A harness without its model would fail the runs that it resumes, so that is refused before the store is touched.
fn with_models(
    options: &Options,
    shared: &Shared,
) -> Result<impl FnOnce(HarnessBuilder) -> HarnessBuilder + use<>, Error> {
    let lookup = |name: &str| options.variables.get(name).cloned();
    let models = models::from_config(&options.providers, lookup)?;
    let scripted = options.scripted.then(|| GuestModel(shared.jobs.clone()));
    let model = options.model.clone().or_else(|| models::default_model(lookup));
    match &model {
        _ if scripted.is_some() => {}
        Some(model) if models.get(&model.provider).is_some() => {}
        Some(model) => {
            let provider = &model.provider;
            return Err(Error::invalid(format!(
                "the model {model} needs the provider `{provider}`; set the variable with its key, such as {}_API_KEY, or \
                 describe it in `providers`",
                provider.to_uppercase()
            )));
        }
        None => return Err(Error::invalid("there is no model; give `model`, or set a key such as ANTHROPIC_API_KEY")),
    }
    let fallbacks = options.fallback_models.clone();
    Ok(move |builder: HarnessBuilder| {
        let builder = builder.models(models).fallback_models(fallbacks);
        match scripted {
            Some(scripted) => builder.scripted(scripted),
            None => model.into_iter().fold(builder, HarnessBuilder::model),
        }
    })
}

fn with_builtins(mut builder: HarnessBuilder, options: &Options) -> Result<HarnessBuilder, Error> {
    let zone = options.time_zone.as_deref();
    // It is offered only where some tool is deferred.
    builder = builder.install(extensions::find_tools());
    for builtin in &options.builtins {
        builder = match builtin {
            Builtin::Files => builder.install(extensions::files()).install(extensions::search_files()),
            Builtin::Shell => {
                abide::tools::conceal_process().map_err(Error::application)?;
                builder.install(extensions::shell())
            }
            Builtin::Project => {
                let sections = [extensions::workplace(), extensions::agents_md(), extensions::skills(None)];
                sections.into_iter().fold(builder, HarnessBuilder::install)
            }
            Builtin::Subagent => builder.install(extensions::subagent()),
            Builtin::History => builder.install(extensions::search_history()).install(extensions::handoff()),
            Builtin::Code => builder.install(CodeMode::new().extension()),
            Builtin::Web => builder.install(web(options)?.extension()),
            Builtin::Memory => memory::install(builder),
            Builtin::Schedules => zone.map_or_else(|| Ok(Schedules::local()), Schedules::in_zone)?.install(builder),
            Builtin::Date => builder.install(extensions::date(zone)?),
        };
    }
    Ok(builder)
}

fn web(options: &Options) -> Result<Web, Error> {
    let mut web = Web::new();
    for host in &options.web.allow {
        web = web.allow(host.parse().map_err(Error::invalid)?);
    }
    let engine = match &options.web.searxng_url {
        Some(url) => Some(SearchEngine::searxng(url).map_err(Error::invalid)?),
        None => options.variables.get("BRAVE_API_KEY").filter(|key| !key.is_empty()).map(SearchEngine::brave),
    };
    Ok(engine.into_iter().fold(web, Web::search))
}

fn with_policy(builder: HarnessBuilder, options: &mut Options) -> Result<HarnessBuilder, Error> {
    let commands = options.allow_commands.iter().map(|command| command.parse().map_err(Error::invalid));
    Ok(builder
        .allow_commands(commands.collect::<Result<Vec<_>, _>>()?)
        .require_approval(options.require_approval.clone())
        .allow_when_shared(options.allow_when_shared.clone())
        .sandbox(options.sandbox.into())
        .limits(std::mem::take(&mut options.limits).into()))
}

/// A misspelt name would let its tool run without approval. The tools of an MCP server may come later.
fn check_tools(harness: &Harness, names: &[String], prefixes: &[String]) -> Result<(), Error> {
    let tools = Vec::from_iter(harness.tools(&Default::default()).into_iter().map(|tool| tool.name));
    let is_known = |name: &&String| tools.contains(name) || prefixes.iter().any(|prefix| name.starts_with(prefix));
    match names.iter().find(|name| !is_known(name)) {
        Some(name) => {
            Err(Error::invalid(format!("there is no tool `{name}` to approve; there are {}", tools.join(", "))))
        }
        None => Ok(()),
    }
}
