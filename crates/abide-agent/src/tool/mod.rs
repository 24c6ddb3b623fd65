//! Tools, and the task that runs one call.

mod approval;
mod arguments;
mod bound;
mod call;
mod check;
mod execute;
mod interrupted;
mod output;
mod result;
mod task;
mod touches;

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use abide_core::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::arguments::Schema;
pub(crate) use self::{
    approval::Decide,
    call::OUTPUT_LANE,
    result::Ending,
    task::{CallSummary, Standing, ToolTask, UnknownEffect},
};
pub use self::{
    approval::{Approval, Decision},
    bound::{Keep, OutputLimit},
    call::Call,
    interrupted::Interrupted,
    output::{Image, Park, ToolOutput},
    touches::Touches,
};
use crate::{
    AsyncCallback, ToolSpec,
    extension::{Callback, callback},
    policy::CallFacts,
};

/// The most that a call's arguments or result may take up, leaving room for the rest of the record that holds them.
const MAX_PAYLOAD_BYTES: usize = abide_core::MAX_RECORD_BYTES - (1 << 20);

/// Something that a model can call.
///
/// ```
/// use abide_agent::Tool;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Shout {
///     /// What to shout.
///     text: String,
/// }
///
/// let shout = Tool::new("shout", "Shout some text", |args: Shout, _call| async move {
///     Ok(args.text.to_uppercase())
/// })
/// .replay_safe();
/// ```
#[derive(Clone)]
#[must_use = "a tool does nothing until it is added to an extension"]
pub struct Tool {
    spec: Arc<ToolSpec>,
    schema: Arc<Schema>,
    execute: Callback<Value, Call, ToolOutput>,
    happened: Option<Callback<Value, Call, bool>>,
    cancel: Option<Callback<Value, Call, ()>>,
    touches: Option<Declaration<Touches>>,
    /// The argument that holds the shell command that it runs.
    command: Option<Arc<str>>,
    replay_safe: bool,
    harmless: bool,
    repeatable: bool,
    sequential: bool,
    limit: OutputLimit,
}

/// What a tool says of a call, given its arguments.
type Declaration<T> = Arc<dyn Fn(Value) -> T + Send + Sync>;

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// Makes a callback that takes typed arguments take JSON.
fn typed<A: DeserializeOwned + Send, T: Into<U>, U, F: Future<Output = Result<T>> + Send + 'static>(
    closure: impl AsyncCallback<A, Call, F>,
) -> Callback<Value, Call, U> {
    callback(|arguments, call| async move { Ok(closure(serde_json::from_value(arguments)?, call).await?.into()) })
}

impl Tool {
    /// A tool whose arguments are `A`, whose doc comments describe them to the model.
    ///
    /// An `Err` reaches the model as an error result, and aborts whatever the call owns. If the harness stops while
    /// it runs, it is not run again: the model is told that its effects are unknown.
    pub fn new<A, O, F>(
        name: impl Into<String>,
        description: impl Into<String>,
        execute: impl AsyncCallback<A, Call, F>,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        O: Into<ToolOutput> + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        let spec = ToolSpec {
            name: name.into(),
            description: description.into(),
            parameters: arguments::schema_of::<A>().into(),
        };
        Self::build::<A>(spec, typed(execute))
    }

    /// A tool whose schema is known only at run time.
    pub fn from_spec<O, F>(spec: ToolSpec, execute: impl AsyncCallback<Value, Call, F>) -> Self
    where
        O: Into<ToolOutput> + 'static,
        F: Future<Output = Result<O>> + Send + 'static,
    {
        Self::build::<serde::de::IgnoredAny>(spec, typed(execute))
    }

    fn build<A: DeserializeOwned>(spec: ToolSpec, execute: Callback<Value, Call, ToolOutput>) -> Self {
        Self {
            schema: Arc::new(Schema::new::<A>(&spec.parameters)),
            spec: Arc::new(spec),
            execute,
            happened: None,
            cancel: None,
            touches: None,
            command: None,
            replay_safe: false,
            harmless: false,
            repeatable: false,
            sequential: false,
            limit: OutputLimit::default(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// What the model is told of it.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Declares that running a call twice does no harm, so an interrupted one runs again.
    pub fn replay_safe(mut self) -> Self {
        self.replay_safe = true;
        self
    }

    /// Declares that anyone may have it called, so that it needs no approval in a [shared](crate::Sharing) conversation.
    pub fn harmless(mut self) -> Self {
        self.harmless = true;
        self
    }

    /// Declares that it runs the shell command in this argument and does nothing else, so that it can be
    /// [approved by command](crate::HarnessBuilder::allow_commands).
    pub fn runs_command(mut self, argument: &str) -> Self {
        self.command = Some(argument.into());
        self
    }

    pub(crate) fn facts<'a>(&'a self, arguments: &'a Value) -> CallFacts<'a> {
        let command = self.command.as_ref().and_then(|name| arguments[&**name].as_str());
        CallFacts { tool: self.name(), harmless: self.harmless, command }
    }

    /// Lets the model repeat a call whose effects are unknown. Otherwise that is refused for the rest of the run.
    pub fn allow_repeats(mut self) -> Self {
        self.repeatable = true;
        self
    }

    /// Gives a way to find out whether an interrupted call took effect, say by looking up [`Call::key`]. Only if it
    /// answers `false` is the call run again.
    ///
    /// After a lease has expired, as on PostgreSQL, the check is not asked: the old holder may be only frozen, and
    /// act later. If the destination honours the key, declare the tool [`replay_safe`](Self::replay_safe) instead.
    pub fn happened<A, F>(mut self, check: impl AsyncCallback<A, Call, F>) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        self.happened = Some(typed(check));
        self
    }

    /// Gives a routine that undoes what a parked call set going, for when the call is given up. It may run more than
    /// once, and cannot start children.
    pub fn on_cancel<A, F>(mut self, cancel: impl AsyncCallback<A, Call, F>) -> Self
    where
        A: DeserializeOwned + Send + 'static,
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.cancel = Some(typed(cancel));
        self
    }

    /// Says what a call shares with others. A call waits for every earlier call of its reply with which it could
    /// conflict, and runs beside the rest. Without this, it shares nothing.
    pub fn touches<A: DeserializeOwned>(mut self, touches: impl Fn(A) -> Touches + Send + Sync + 'static) -> Self {
        let of_json =
            move |arguments| serde_json::from_value(arguments).map_or(Touches::nothing().environment(), &touches);
        self.touches = Some(Arc::new(of_json));
        self
    }

    pub(crate) fn touched_by(&self, arguments: impl FnOnce() -> Value) -> Touches {
        let Some(touches) = &self.touches else { return Touches::nothing() };
        // Such a call is refused, and does nothing.
        let Ok(arguments) = self.schema.conform(&self.spec.parameters, arguments()) else { return Touches::nothing() };
        catch_unwind(AssertUnwindSafe(|| touches(arguments))).unwrap_or_else(|_| Touches::nothing().environment())
    }

    /// Makes any round that calls it run one call at a time.
    pub fn sequential(mut self) -> Self {
        self.sequential = true;
        self
    }

    pub(crate) fn is_sequential(&self) -> bool {
        self.sequential
    }

    /// Sets how much of its output the model gets.
    pub fn output_limit(mut self, limit: OutputLimit) -> Self {
        self.limit = limit;
        self
    }

    /// Replaces its description.
    pub fn describe(mut self, description: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.spec).description = description.into();
        self
    }

    /// Runs `around` in its place, which gets the tool as it was, to [`run`](Self::run) or not.
    pub fn around<F: Future<Output = Result<ToolOutput>> + Send + 'static>(
        self,
        around: impl FnOnce(Self, Value, Call) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let inner = self.clone();
        // It may pass other arguments on.
        let anywhere = |touches: Declaration<Touches>| Arc::new(move |arguments| touches(arguments).anywhere()) as _;
        let touches = self.touches.map(anywhere);
        Self { execute: callback(|arguments, call| around(inner, arguments, call)), touches, ..self }
    }

    /// Runs its code, with no checks or hooks.
    pub async fn run(&self, arguments: Value, call: Call) -> Result<ToolOutput> {
        (self.execute)(arguments, call).await
    }

    /// Whether every provider accepts its name and schema. An extension with a tool that fails this is refused.
    pub fn check_definition(&self) -> Result<(), String> {
        let name = self.name();
        let portable = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && name.len() <= 64
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !portable {
            return Err(format!(
                "the tool name {name:?} must be up to 64 letters, digits, `_` or `-`, and start with a letter"
            ));
        }
        self.schema.check().map_err(|why| format!("the schema of tool {name} is not usable: {why}"))
    }
}
