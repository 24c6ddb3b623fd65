//! QuickJS under limits, for the operator's scripts and for a model's code.

mod allocator;
mod bytecode;
mod thread_clock;

use std::{cell::Cell, rc::Rc, thread, time::Duration};

use rquickjs::{CaughtError, Coerced, Ctx, Function, Runtime};

use self::allocator::UntilAbandoned;
pub(crate) use self::{
    bytecode::{Bytecode, OwnModule},
    thread_clock::ThreadClock,
};

const SCRIPT_STACK_BYTES: usize = 8 << 20;

/// A thread with the stack that a runtime needs.
pub(crate) fn thread(name: &str) -> thread::Builder {
    // QuickJS checks its depth only now and then, and the harness's callbacks run on top of it.
    thread::Builder::new().name(name.into()).stack_size(2 * SCRIPT_STACK_BYTES)
}

/// A runtime whose limits apply to all that runs in it. It tells the global `__trackRejection` of promises that fail
/// with nobody waiting.
pub(crate) struct Limited {
    pub(crate) runtime: Runtime,
    is_interrupted: Rc<Cell<bool>>,
}

impl Limited {
    /// `compute` is processor time on `clock`, so that neither waiting nor a busy machine counts against it.
    pub(crate) fn new(
        memory_bytes: usize,
        compute: Duration,
        clock: ThreadClock,
        is_abandoned: impl Fn() -> bool + Clone + 'static,
    ) -> rquickjs::Result<Self> {
        let runtime = Runtime::new_with_alloc(UntilAbandoned(is_abandoned.clone()))?;
        // The engine counts its memory itself, whichever allocator it has.
        runtime.set_memory_limit(memory_bytes);
        runtime.set_max_stack_size(SCRIPT_STACK_BYTES);
        let is_interrupted = Rc::new(Cell::new(false));
        let verdict = is_interrupted.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || {
            verdict.set(clock.used() > compute || is_abandoned());
            verdict.get()
        })));
        runtime.set_host_promise_rejection_tracker(Some(Box::new(|ctx, promise, reason, is_handled| {
            let track = ctx.globals().get::<_, Function>("__trackRejection");
            if track.and_then(|track| track.call::<_, ()>((promise, reason, is_handled))).is_err() {
                // It has no room to run, and the script has worse to report.
                ctx.catch();
            }
        })));
        Ok(Self { runtime, is_interrupted })
    }

    /// Ask this whatever the result, since a promise can turn the interruption into a rejection that a script catches.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.is_interrupted.get()
    }
}

/// What JavaScript threw.
pub(crate) struct Thrown {
    pub(crate) message: String,
    pub(crate) stack: Option<String>,
    /// A word of the source that the harness's own errors point to.
    pub(crate) near: Option<String>,
}

impl Thrown {
    pub(crate) fn catch(ctx: &Ctx<'_>, error: rquickjs::Error, memory_bytes: usize) -> Self {
        let out_of_memory = || format!("it needed more than {} MiB of memory", memory_bytes >> 20);
        let message = match CaughtError::from_error(ctx, error) {
            CaughtError::Exception(exception) => {
                let field = |name| exception.get::<_, Option<String>>(name).ok().flatten();
                let message = match (field("name").unwrap_or_default(), exception.message().unwrap_or_default()) {
                    (name, message) if name == "InternalError" && message == "out of memory" => out_of_memory(),
                    (name, message) if name == "Error" => message,
                    (name, message) => format!("{name}: {message}"),
                };
                return Self { message, stack: exception.stack(), near: field("near") };
            }
            // QuickJS throws null when it has no room for an error.
            CaughtError::Value(value) if value.is_null() => out_of_memory(),
            CaughtError::Value(value) => {
                let json = ctx.json_stringify(value.clone()).ok().flatten().filter(|_| value.is_object());
                let text = json.map_or(value, |json| json.into_value()).get::<Coerced<String>>();
                text.map_or_else(|_| "it threw a value that is not an error".into(), |text| text.0)
            }
            CaughtError::Error(error) => error.to_string(),
        };
        Self { message, stack: None, near: None }
    }
}

/// The innermost line of a file in a stack trace, whose frames read `at f (FILE:1:2)` or `at FILE:1:2`.
pub(crate) fn line_in_stack(stack: &str, file: &str) -> Option<u32> {
    let (_, place) = stack.split_once(&format!("{file}:"))?;
    place.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
