//! What a running guest can ask of the harness.

use std::{
    fmt,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide_core::Request as _;
use abide_harness::{
    Call, ConversationId, Harness, HookCall, Invocation, Result, SettingsPatch, TaskId, Tool, ToolOutput, TreeId,
    environment::Environment,
};
use anyhow::{bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::{Mutex, OnceCell};

use super::{
    Bridge, Commit, Described, NewInput, Place, WORK_TIMEOUT,
    documents::{self, Memo},
    durable_hooks::HookRequest,
    files::{self, Command},
    output::Output,
    parking::{self, NewQuestion},
    task::{self, Move, Order, Stepping},
};

/// The harness's side of one job.
pub struct Host<'a> {
    bridge: &'a Bridge,
    invocation: &'a Invocation,
    caller: Caller<'a>,
    environment: OnceCell<Arc<dyn Environment>>,
    /// The tasks that a step has asked for, which are stored only when it ends.
    staged: AtomicUsize,
    /// Each nested call that is waited for holds a clone.
    invoking: Arc<()>,
    has_invoked: AtomicBool,
}

/// What the function is called for, which decides what it may do.
pub(super) enum Caller<'a> {
    Section,
    Hook,
    DurableHook(&'a HookCall),
    /// The check of whether a call took effect.
    Check(&'a Call),
    Tool {
        call: &'a Call,
        name: &'a str,
        timeout: Duration,
    },
    Wrapper {
        call: &'a Call,
        inner: &'a Inner,
    },
    Step(Mutex<Stepping<'a>>),
}

/// The tool inside a wrapper.
pub(super) struct Inner {
    tool: Tool,
    /// What it last gave. The lock also makes its runs take turns, as they share one slot.
    output: Mutex<ToolOutput>,
    has_ended: AtomicBool,
}

impl Inner {
    pub(super) fn new(tool: Tool) -> Self {
        Self { tool, output: Mutex::default(), has_ended: AtomicBool::new(false) }
    }

    pub(super) fn into_output(self) -> ToolOutput {
        self.output.into_inner()
    }

    async fn run(&self, arguments: Value, call: &Call) -> Result<Value> {
        let mut output = self.output.lock().await;
        let result = self.tool.run(arguments, call.clone()).await;
        self.has_ended.store(true, Ordering::Relaxed);
        *output = result?;
        ensure!(!output.is_parked(), Parked);
        Ok(serde_json::to_value(Output::of(&output))?)
    }
}

/// Ends a wrapper whose tool has parked. It runs again when the call wakes.
#[derive(Debug)]
pub(super) struct Parked;

impl fmt::Display for Parked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the call has parked")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    ReadDocument(Place),
    Commit(Commit),
    Decide { commit: Commit, then: Move },
    Recall { key: String },
    Memo { key: String, value: Memo },
    ReadFile { path: PathBuf, as_text: bool },
    WriteFile { path: PathBuf, data: String },
    ListFiles { path: PathBuf },
    StatFile { path: PathBuf },
    Shell { command: Command, timeout: Option<f64> },
    Next { arguments: Value },
    Invoke { key: String, tool: String, arguments: Value },
    Subagent { key: String, settings: Map<String, Value> },
    Question(NewQuestion),
    Start(Order),
    Spawn(Order),
    Submit { text: String, schema: Option<Value> },
    Hook(HookRequest),
    Outcome { task: TaskId },
    Signal { task: TaskId, key: String, value: Option<Value> },
    Cancel { task: TaskId },
}

impl Request {
    fn only_reads(&self) -> bool {
        matches!(self, Self::ReadDocument(_) | Self::ReadFile { .. } | Self::ListFiles { .. } | Self::StatFile { .. })
    }
}

impl<'a> Host<'a> {
    pub(super) fn new(bridge: &'a Bridge, invocation: &'a Invocation, caller: Caller<'a>) -> Self {
        let (staged, invoking, has_invoked) = Default::default();
        Self { bridge, invocation, caller, environment: OnceCell::new(), staged, invoking, has_invoked }
    }

    /// The harness as the job has it. What is done through it counts as the job's, and fails once the job has ended.
    pub fn harness(&self) -> &Harness {
        self.invocation.harness()
    }

    /// The conversation that the job runs in.
    pub fn conversation(&self) -> ConversationId {
        self.invocation.conversation().id()
    }

    /// The tree that the job runs in.
    pub fn tree(&self) -> TreeId {
        self.invocation.task().tree
    }

    /// Fails for a function that must have no effects.
    pub fn check_may_act(&self) -> Result<()> {
        ensure!(!matches!(self.caller, Caller::Section), "a section can only read documents and files");
        Ok(())
    }

    /// The time limit of work that may take long, for a guest that has limits.
    pub fn timeout(&self) -> Option<Duration> {
        match self.caller {
            Caller::Section | Caller::Hook | Caller::DurableHook(_) | Caller::Check(_) => None,
            Caller::Tool { timeout, .. } => Some(timeout),
            Caller::Wrapper { .. } | Caller::Step(_) => Some(WORK_TIMEOUT),
        }
    }

    /// Whether the function runs again from the top after each wait.
    pub fn is_replayed(&self) -> bool {
        matches!(self.caller, Caller::DurableHook(_))
    }

    /// Whether a wrapper's tool, or a nested call, has run since this was last asked.
    pub fn has_delegated(&self) -> bool {
        if self.has_invoked.swap(false, Ordering::Relaxed) || Arc::strong_count(&self.invoking) > 1 {
            return true;
        }
        let Caller::Wrapper { inner, .. } = self.caller else { return false };
        inner.has_ended.swap(false, Ordering::Relaxed) || inner.output.try_lock().is_err()
    }

    /// The plain fields of the context that the function gets.
    pub(super) async fn facts(&self) -> Result<Value> {
        let Self { invocation, .. } = self;
        let mut facts = json!({
            "conversation": invocation.conversation().id(),
            "shared": invocation.is_shared(),
            "key": invocation.task(),
            "now": invocation.now(),
        });
        if let Some(input) = invocation.input().await? {
            input.author.iter().for_each(|author| facts["author"] = author.as_str().into());
            input.metadata().into_iter().for_each(|metadata| facts["metadata"] = metadata.clone());
        }
        if let Some(parent) = invocation.trace_parent().await? {
            facts["traceparent"] = parent.to_string().into();
        }
        if let Some(caller) = invocation.caller() {
            facts["caller"] = caller.tool.as_str().into();
        }
        match &self.caller {
            Caller::Section | Caller::Hook | Caller::DurableHook(_) => {}
            Caller::Check(call) => facts["key"] = call.key().into(),
            Caller::Tool { call, name, .. } => {
                facts["tool"] = (*name).into();
                if let Some(parking::Parked::Asleep { state }) = call.checkpoint()? {
                    facts["wake"] = task::describe_wake(call.wake())?;
                    facts["state"] = state;
                }
            }
            Caller::Wrapper { inner, .. } => facts["tool"] = inner.tool.name().into(),
            Caller::Step(stepping) => {
                let context = &stepping.lock().await.context;
                facts["interrupted"] = context.interrupted().into();
                facts["wake"] = task::describe_wake(context.wake())?;
            }
        }
        Ok(facts)
    }

    /// Streams a tool's output.
    pub fn write(&self, text: &str) {
        if let Caller::Tool { call, .. } | Caller::Wrapper { call, .. } = self.caller {
            call.write(text);
        }
    }

    async fn environment(&self) -> Result<&dyn Environment> {
        Ok(&**self.environment.get_or_try_init(|| self.invocation.environment()).await?)
    }

    /// Carries out a request. Some errors are [final](super::is_final).
    pub async fn serve(&self, request: Value) -> Result<Value> {
        self.carry_out(serde_json::from_value(request)?).await
    }

    /// The same from text to text, so that a large document is never built in memory.
    pub(crate) async fn serve_text(&self, request: &str) -> Result<String> {
        Ok(match serde_json::from_str(request) {
            Ok(Request::ReadDocument(place)) => serde_json::to_string(&self.read_document(&place).await?)?,
            Ok(request) => self.carry_out(request).await?.to_string(),
            // Going through a value keeps positions in JSON that the guest never saw out of the message.
            Err(_) => Box::pin(self.serve(serde_json::from_str(request)?)).await?.to_string(),
        })
    }

    async fn read_document(&self, place: &Place) -> Result<Option<Described>> {
        Ok(self.invocation.conversation().read(|reader| place.get(reader, &self.bridge.name)).await?)
    }

    async fn carry_out(&self, request: Request) -> Result<Value> {
        if !request.only_reads() {
            self.check_may_act()?;
        }
        let Self { bridge, invocation, .. } = *self;
        let name = &*bridge.name;
        if matches!(request, Request::Start(_) | Request::Spawn(_)) {
            let is_staged = matches!(self.caller, Caller::Step(_));
            let staged = self.staged.fetch_add(is_staged.into(), Ordering::Relaxed);
            invocation.conversation().read(|reader| task::check_room(reader, staged + 1)).await?;
        }
        Ok(match (request, &self.caller) {
            (Request::ReadDocument(place), _) => serde_json::to_value(self.read_document(&place).await?)?,
            (Request::Commit(commit), _) => {
                let commit = bridge.prepare(commit).await?;
                json!(invocation.commit(|tx| commit.admit(tx)).await?)
            }
            (Request::Decide { commit, then }, Caller::Step(stepping)) => {
                let commit = bridge.prepare(commit).await?;
                json!(stepping.lock().await.decide(commit, then).await?)
            }
            (Request::Recall { key }, _) => json!(invocation.recall::<Memo>(&documents::memo_key(name, &key)).await?),
            (Request::Memo { key, value }, _) => json!(invocation.memo(&documents::memo_key(name, &key), value).await?),
            (Request::ReadFile { path, as_text }, _) => files::read(self.environment().await?, &path, as_text).await?,
            (Request::WriteFile { path, data }, _) => files::write(self.environment().await?, &path, &data).await?,
            (Request::ListFiles { path }, _) => files::list(self.environment().await?, &path).await?,
            (Request::StatFile { path }, _) => files::stat(self.environment().await?, &path).await?,
            (Request::Shell { command, timeout }, _) => command.run(self.environment().await?, timeout).await?,
            (Request::Outcome { task }, _) => task::outcome(invocation, bridge, task).await?,
            (Request::Signal { task, key, value }, _) => {
                json!(task::signal(invocation, bridge, task, &key, value).await?)
            }
            (Request::Cancel { task }, _) => json!(task::cancel(invocation, bridge, task).await?),
            (Request::Next { arguments }, Caller::Wrapper { call, inner }) => inner.run(arguments, call).await?,
            (Request::Invoke { key, tool, arguments }, Caller::Tool { call, .. } | Caller::Wrapper { call, .. }) => {
                let _waiting = self.invoking.clone();
                let result = call.invoke(&key, &tool, arguments).await?;
                self.has_invoked.store(true, Ordering::Relaxed);
                Output::of_nested(result)
            }
            (Request::Subagent { key, settings }, Caller::Tool { call, .. }) => {
                let patch = SettingsPatch::from_json(&settings)?;
                let adjusted = patch.applied_to(&*call.conversation().settings().await?)?;
                json!(call.subagent(&key, |settings| settings.clone_from(&adjusted)).await?.id())
            }
            (Request::Question(question), Caller::Tool { call, .. }) => question.ask(call).await?,
            (Request::Start(order), Caller::Tool { call, .. } | Caller::Wrapper { call, .. }) => {
                json!(order.start_once(bridge, call).await?)
            }
            (Request::Start(order), Caller::Step(stepping)) => {
                json!(stepping.lock().await.context.spawn_background(order.task(bridge)?))
            }
            (Request::Spawn(order), Caller::Step(stepping)) => {
                json!(stepping.lock().await.context.spawn(order.task(bridge)?))
            }
            (Request::Submit { text, schema }, Caller::Step(stepping)) => {
                stepping.lock().await.submit(NewInput::new(invocation.masked(text), schema).into_input()?);
                Value::Null
            }
            (Request::Hook(request), Caller::DurableHook(call)) => request.serve(bridge, call).await?,
            _ => bail!("that cannot be done here"),
        })
    }
}
