//! Configuring a harness.

use std::{any::Any, sync::Arc, time::Duration};

use abide_agent::{
    notices::{Notice, Subscribers},
    policy::HostPolicy,
    providers::Providers,
    scene::{Agent, callback},
    task_kind,
    trace::{Tracer, Tracing},
};
use abide_core::{Clock, Engine, EngineBuilder, Error, Report, Request, Result, Task, Tx};
use abide_storage::Storage;
use abide_system::SystemClock;
use abide_vocabulary::{
    CommandPattern, Limits, Model, ModelId, Models, Sandboxing,
    environment::{Environments, MaskCache},
};
use futures_util::future::BoxFuture;

use crate::{
    extension::{AsyncCallback, Extension, QuestionTask, Respond},
    handles::{Conversation, Harness, Parts, SharingHooks},
    operations::{
        Archive, DormancyTests, Erasing, ErasureHooks, Handover, HandoverHooks, Leave, StopInput, admit_erasures,
    },
    registry::Installed,
};

/// The settings of a [`Harness`].
#[must_use = "a builder does nothing until it is opened"]
pub struct HarnessBuilder {
    engine: EngineBuilder,
    storage: Arc<dyn Storage>,
    tasks: Vec<&'static str>,
    models: Models,
    model: Option<String>,
    fallbacks: Vec<String>,
    extensions: Vec<Extension>,
    environments: Option<Arc<dyn Environments>>,
    needs_approval: Option<Vec<String>>,
    allowed_when_shared: Vec<String>,
    allowed_commands: Vec<CommandPattern>,
    sandboxing: Sandboxing,
    erasure_hooks: ErasureHooks,
    sharing_hooks: SharingHooks,
    handover_hooks: HandoverHooks,
    dormancy_tests: DormancyTests,
    subscribers: Subscribers,
    tracing: Tracing,
    limits: Limits,
    expects_resume: bool,
}

impl Harness {
    /// Starts to configure a harness on `storage`.
    pub fn builder(storage: impl Storage) -> HarnessBuilder {
        HarnessBuilder::on(Arc::new(storage))
    }
}

impl HarnessBuilder {
    /// Like [`Harness::builder`], for a backend that is chosen at run time.
    pub fn on(storage: Arc<dyn Storage>) -> Self {
        Self {
            engine: Engine::builder(storage.clone(), Arc::new(SystemClock)),
            storage,
            tasks: vec![
                task_kind::GENERATION,
                task_kind::TOOL,
                task_kind::APPROVAL,
                task_kind::COMPACTION,
                QuestionTask::KIND,
            ],
            models: Models::default(),
            model: None,
            fallbacks: Vec::new(),
            extensions: Vec::new(),
            environments: None,
            needs_approval: None,
            allowed_when_shared: Vec::new(),
            allowed_commands: Vec::new(),
            sandboxing: Sandboxing::default(),
            erasure_hooks: ErasureHooks::default(),
            sharing_hooks: SharingHooks::default(),
            handover_hooks: HandoverHooks::default(),
            dormancy_tests: DormancyTests::default(),
            subscribers: Subscribers::default(),
            tracing: Tracing::default(),
            limits: Limits::default(),
            expects_resume: true,
        }
    }

    fn engine(mut self, change: impl FnOnce(EngineBuilder) -> EngineBuilder) -> Self {
        self.engine = change(self.engine);
        self
    }

    /// Adds providers, replacing any of the same names.
    pub fn models(mut self, models: Models) -> Self {
        self.models.append(models);
        self
    }

    /// Sets the model, as `provider/id`, of conversations that name none.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.model = Some(model.into());
        self
    }

    /// Sets the [fallback models](crate::Settings::fallback_models), each as `provider/id`, of conversations that name
    /// none.
    pub fn fallback_models(mut self, models: impl IntoIterator<Item: Into<String>>) -> Self {
        self.fallbacks = models.into_iter().map(Into::into).collect();
        self
    }

    /// Adds a model for tests, such as a scripted one, as the provider `scripted`, and makes it the default.
    pub fn scripted(mut self, model: impl Model) -> Self {
        self.models = self.models.with("scripted", model);
        self.model("scripted/model")
    }

    /// Installs an extension.
    pub fn install(mut self, extension: Extension) -> Self {
        self.extensions.push(extension);
        self
    }

    /// Sets where tools find files and a shell. Without this they have neither.
    pub fn environments(mut self, environments: impl Environments) -> Self {
        self.environments = Some(Arc::new(environments));
        self
    }

    /// Makes calls of these tools wait for a person, in every conversation.
    ///
    /// The list is also stored with each input, in place of the last one, so that it holds when a process with another
    /// list carries the run on. A harness that never calls this leaves the stored list as it is.
    pub fn require_approval(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.needs_approval.get_or_insert_default().extend(tools.into_iter().map(Into::into));
        self
    }

    /// Lets these shell commands run although [`require_approval`](Self::require_approval) or
    /// [sharing](crate::Sharing) would make them wait. A conversation's own `needs_approval` still holds.
    pub fn allow_commands(mut self, commands: impl IntoIterator<Item = CommandPattern>) -> Self {
        self.allowed_commands.extend(commands);
        self
    }

    /// Lets these tools run without approval in [shared](crate::Sharing) conversations, as harmless ones do.
    pub fn allow_when_shared(mut self, tools: impl IntoIterator<Item: Into<String>>) -> Self {
        self.allowed_when_shared.extend(tools.into_iter().map(Into::into));
        self
    }

    /// Sets which conversations are confined to their directories. Like the list of approvals, `own` is stored with
    /// each input.
    pub fn sandbox(mut self, sandboxing: Sandboxing) -> Self {
        self.sandboxing = sandboxing;
        self
    }

    /// Has `hook` called with a tree's top-level conversation before anything in it is erased, to remove the
    /// application's own copies. If it fails, so does the erasure. It may be called more than once.
    pub fn before_erasure<F: Future<Output = Result<()>> + Send + 'static>(
        mut self,
        hook: impl AsyncCallback<Erasing, Conversation, F>,
    ) -> Self {
        self.erasure_hooks.0.push(callback(hook));
        self
    }

    /// Has `hook` called with a tree's top-level conversation just before and just after it is first
    /// [shared](Conversation::share), and with a shared fork of one that is not. It can
    /// [take out](Conversation::erase_section) what others must not read. If it fails, so does the call that shares.
    pub fn on_sharing<F: Future<Output = Result<()>> + Send + 'static>(
        mut self,
        hook: impl FnOnce(Conversation) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        self.sharing_hooks.0.push(callback(|(), conversation| hook(conversation)));
        self
    }

    /// Has `hook` add to the commit in which a conversation is [left for a later version](Conversation::hand_over), to
    /// end its standing tasks or [post](Tx::post) them there.
    pub fn on_handover(
        mut self,
        hook: impl Fn(&mut Tx<'_>, Handover) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.handover_hooks.0.push(Box::new(hook));
        self
    }

    /// Adds a test of whether a top-level conversation is [dormant](Conversation::is_dormant).
    pub fn dormant_when<F: Future<Output = Result<bool>> + Send + 'static>(
        mut self,
        test: impl FnOnce(Conversation) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        self.dormancy_tests.0.push(callback(|(), conversation| test(conversation)));
        self
    }

    /// Has `subscriber` add to each commit of this process that ends a run, or asks a person something, in any
    /// conversation. Like any commit's body it may run more than once, so it enqueues a message or starts a task, and has
    /// no effect of its own. If it fails, that is reported, and the rest of the commit stands.
    pub fn on_notice(
        mut self,
        subscriber: impl Fn(&mut Tx<'_>, &Notice) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Self {
        self.subscribers.0.push(Box::new(subscriber));
        self
    }

    /// Has the runs that this process begins traced, and gives `tracer` the spans that end here.
    pub fn tracer(mut self, tracer: impl Tracer) -> Self {
        self.tracing = Tracing(Some(Box::new(tracer)));
        self
    }

    /// Says that this process will leave other work alone, and never call [`resume`](Harness::resume). Otherwise work
    /// that is due and that no process runs is [reported](Self::on_report), once, after a few seconds.
    pub fn without_resume(mut self) -> Self {
        self.expects_resume = false;
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Installs the code of a task for good. To be able to replace it, put it in an extension instead.
    pub fn task<T: Task>(mut self) -> Self {
        if !self.tasks.contains(&T::KIND) {
            self.tasks.push(T::KIND);
        }
        self.engine(EngineBuilder::task::<T>)
    }

    /// Lets this process admit [requests](Request) of type `R` that other processes send.
    pub fn request<R: Request>(self) -> Self {
        self.engine(EngineBuilder::request::<R>)
    }

    /// Makes a value, such as a client, available to steps and commit bodies by its type.
    pub fn service<T: Any + Send + Sync>(self, service: T) -> Self {
        self.engine(|engine| engine.service(service))
    }

    /// Replaces the system's clock, as a test does with a `ManualClock`.
    pub fn clock(self, clock: impl Clock) -> Self {
        self.engine(|engine| engine.clock(clock))
    }

    /// Receives failures that no caller is waiting for, such as a faulted task. By default they are logged with
    /// `tracing`.
    pub fn on_report(self, callback: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.engine(|engine| engine.on_report(callback))
    }

    /// Makes ids and jitter repeatable. Processes that share a store need different seeds.
    pub fn seed(self, seed: u64) -> Self {
        self.engine(|engine| engine.seed(seed))
    }

    /// Sets about how many bytes of idle trees stay in memory. The default is 128 MiB.
    pub fn memory_cap(self, bytes: usize) -> Self {
        self.engine(|engine| engine.memory_cap(bytes))
    }

    /// Sets how often the store is checked for what other processes did. The default is 100 ms.
    pub fn poll_interval(self, interval: Duration) -> Self {
        self.engine(|engine| engine.poll_interval(interval))
    }

    /// Sets how long [`close`](Harness::close) lets running steps finish. The default is 3 s.
    pub fn grace(self, grace: Duration) -> Self {
        self.engine(|engine| engine.grace(grace))
    }

    /// Opens the harness. It runs nothing until [`resume`](Harness::resume), a submission or a wait asks for that.
    ///
    /// # Errors
    ///
    /// A model's name or an extension is not valid. Nothing has been written.
    pub fn open(self) -> BoxFuture<'static, Result<Harness, Error>> {
        Box::pin(async move {
            let providers = Providers {
                models: self.models,
                default_model: self.model.as_deref().map(str::parse::<ModelId>).transpose()?,
                default_fallbacks: self.fallbacks.iter().map(|model| model.parse()).collect::<Result<_, _>>()?,
            };
            let installed = Arc::new(Installed::default());
            let agent = Arc::new(Agent {
                providers,
                extensions: installed.clone(),
                environments: self.environments,
                policy: HostPolicy::new(
                    self.needs_approval.as_deref(),
                    &self.allowed_when_shared,
                    &self.allowed_commands,
                    self.sandboxing,
                ),
                limits: self.limits,
                masks: MaskCache::default(),
            });
            let engine = admit_erasures(abide_agent::install(self.engine, agent.clone()))
                .task::<QuestionTask>()
                .request::<Respond>()
                .request::<Archive>()
                .request::<Leave>()
                .request::<StopInput>()
                .service(self.handover_hooks)
                .expect_resume(self.expects_resume)
                .service(self.erasure_hooks)
                .service(self.sharing_hooks)
                .service(self.dormancy_tests)
                .service(self.subscribers)
                .service(self.tracing)
                .service(Parts { agent, installed, storage: self.storage, reserved_tasks: self.tasks });

            let harness = Harness::on(engine.open().await)?;
            for extension in self.extensions {
                harness.install(extension)?;
            }
            Ok(harness)
        })
    }
}
