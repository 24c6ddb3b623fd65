//! One run of a script, in a QuickJS runtime and a thread of its own. A runtime's limits apply to all that runs in it,
//! so this is what lets a call that loops or eats memory fail alone.

use std::{
    cell::RefCell,
    io,
    rc::Rc,
    sync::{Arc, OnceLock, mpsc::RecvTimeoutError},
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rquickjs::{
    Context, Ctx, Exception, Function, Object, Promise,
    loader::{BuiltinLoader, ImportAttributes, Resolver},
};
use tokio::sync::mpsc;

use super::{ScriptError, ScriptLimits, secrets::Keyring, source::Source};
use crate::quickjs::{self, Limited, OwnModule, ThreadClock, Thrown};

static RUNTIME: OwnModule = OwnModule::new("abide:runtime", include_str!("js/runtime.js"));
static PERFORM: OwnModule = OwnModule::new("abide:perform", include_str!("js/perform.js"));
static DESCRIBE: OwnModule = OwnModule::new("abide:describe", include_str!("js/describe.js"));

/// What a script tells the harness.
pub(super) enum Event {
    /// It waits for a [`Reply`] with this number.
    Request(u32, String),
    Write(String),
    Log(String),
    /// Its result as JSON.
    Ended(Result<String, ScriptError>),
}

/// A request's number, with JSON or the message of an error.
pub(super) type Reply = (u32, Result<String, String>);

/// The script runs until it ends or `events` is closed.
pub(super) struct Sandbox {
    pub(super) source: Arc<Source>,
    /// Which function to call, as JSON. Without it, the script is described.
    pub(super) job: Option<String>,
    pub(super) limits: ScriptLimits,
    pub(super) keyring: Keyring,
    pub(super) events: mpsc::Sender<Event>,
    pub(super) replies: std::sync::mpsc::Receiver<Reply>,
}

/// A script's thread, as its caller sees it.
pub(super) struct Running {
    clock: OnceLock<ThreadClock>,
    /// What the thread is counted against, until its memory is freed and its caller has gone.
    pub(super) slot: Mutex<Arc<dyn Send + Sync>>,
}

impl Running {
    pub(super) fn computed(&self) -> Duration {
        self.clock.get().map_or(Duration::ZERO, |clock| clock.used())
    }
}

impl Sandbox {
    pub(super) fn spawn(self, slot: Arc<dyn Send + Sync>) -> io::Result<Arc<Running>> {
        let running = Arc::new(Running { clock: OnceLock::new(), slot: Mutex::new(slot) });
        let own = running.clone();
        let work = move || {
            let clock = *own.clock.get_or_init(ThreadClock::of_this_thread);
            let events = self.events.clone();
            let source = self.source.clone();
            if let Err(error) = self.run(clock) {
                let error = source.error(None, format!("it could not be started: {error}"));
                let _ = events.blocking_send(Event::Ended(Err(error)));
            }
        };
        quickjs::thread("abide-script").spawn(work).map(|_| running)
    }

    fn run(self, clock: ThreadClock) -> rquickjs::Result<()> {
        let events = self.events.clone();
        let engine = Limited::new(self.limits.memory_bytes, self.limits.compute, clock, move || events.is_closed())?;
        engine.runtime.set_loader(NoImports, BuiltinLoader::default());

        let keyring = Rc::new(RefCell::new(self.keyring.clone()));
        let result = Context::full(&engine.runtime)?.with(|ctx| {
            let result = self.drive(&ctx, &keyring).map_err(|error| self.explain(&ctx, error, &keyring.borrow()));
            match result {
                result if !engine.is_interrupted() => result,
                result => Err(self.source.error(result.err().and_then(|error| error.line), self.out_of_time())),
            }
        });
        let _ = self.events.blocking_send(Event::Ended(result));
        Ok(())
    }

    /// The line that QuickJS gives for an interruption may be that of the function, and not of the loop.
    fn out_of_time(&self) -> String {
        format!("it was stopped after {:?} of computing; look for an endless loop from here on", self.limits.compute)
    }

    fn drive(&self, ctx: &Ctx<'_>, keyring: &Rc<RefCell<Keyring>>) -> rquickjs::Result<String> {
        let bridge: Object = RUNTIME.default_export(ctx)?.call((self.natives(ctx, keyring)?,))?;
        let perform = if self.job.is_some() { &PERFORM } else { &DESCRIBE }.default_export(ctx)?;
        let Source { bytecode, file, text, .. } = &*self.source;
        let (script, evaluation) = bytecode.declare(ctx, file, text)?.eval()?;
        let method = |name| bridge.get::<_, Function>(name);
        let job = self.job.as_deref().unwrap_or("null");
        let run: Promise = method("run")?.call((perform, evaluation, script.namespace()?, job))?;
        loop {
            if let Err(failed) = ctx.drain_jobs() {
                return Err(ctx.throw(failed.into_value(ctx)?));
            }
            if let Some(result) = run.result() {
                return result;
            }
            let Some(ms) = method("patience")?.call::<_, Option<f64>>(())? else {
                return Err(Exception::throw_message(ctx, "it waits for a promise that nothing will ever settle"));
            };
            match self.replies.recv_timeout(Duration::try_from_secs_f64(ms / 1000.0).unwrap_or(Duration::MAX)) {
                Ok((id, reply)) => method("settle")?.call((id, reply.is_ok(), reply.unwrap_or_else(|why| why)))?,
                Err(RecvTimeoutError::Timeout) => method("fire")?.call::<_, ()>(())?,
                Err(RecvTimeoutError::Disconnected) => return Err(rquickjs::Error::WouldBlock),
            }
        }
    }

    /// The functions that `js/runtime.js` builds on.
    fn natives<'js>(&self, ctx: &Ctx<'js>, keyring: &Rc<RefCell<Keyring>>) -> rquickjs::Result<Object<'js>> {
        // If nobody listens any more, the watchdog ends the script.
        let sender = || {
            let events = self.events.clone();
            move |event| drop(events.blocking_send(event))
        };
        let request = sender();
        let write = sender();
        let log = sender();
        let reveals = keyring.clone();
        let hides = keyring.clone();
        let secret = move |ctx: Ctx<'js>, name: String| {
            reveals.borrow_mut().reveal(&name).map_err(|error| Exception::throw_message(&ctx, &format!("{error:#}")))
        };
        let to_text = |base64: String| {
            let bytes = BASE64_STANDARD.decode(base64).unwrap_or_default();
            String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
        };

        let native = Object::new(ctx.clone())?;
        native.set("isFirstLoad", self.job.is_none())?;
        native.set("request", Function::new(ctx.clone(), move |id, json| request(Event::Request(id, json)))?)?;
        native.set("write", Function::new(ctx.clone(), move |text| write(Event::Write(text)))?)?;
        native.set("log", Function::new(ctx.clone(), move |text| log(Event::Log(text)))?)?;
        native.set("secret", Function::new(ctx.clone(), secret)?)?;
        native.set("hide", Function::new(ctx.clone(), move |text| hides.borrow().hide(text))?)?;
        native.set("textToBase64", Function::new(ctx.clone(), |text: String| BASE64_STANDARD.encode(text))?)?;
        native.set("base64ToText", Function::new(ctx.clone(), to_text)?)?;
        Ok(native)
    }

    fn explain(&self, ctx: &Ctx<'_>, error: rquickjs::Error, keyring: &Keyring) -> ScriptError {
        let Thrown { message, stack, near } = Thrown::catch(ctx, error, self.limits.memory_bytes);
        let line = stack.and_then(|stack| self.source.line_in_stack(&stack));
        self.source.error(line.or_else(|| self.source.line_with(&near?)), keyring.hide(message))
    }
}

/// A script is one file, which is what makes saving it a single step.
struct NoImports;

impl Resolver for NoImports {
    fn resolve<'js>(
        &mut self,
        ctx: &Ctx<'js>,
        _: &str,
        name: &str,
        _: Option<ImportAttributes<'js>>,
    ) -> rquickjs::Result<String> {
        let message = format!("it imports {name:?}, but a script is one file, without Node's modules; bundle it first");
        let error = Exception::from_message(ctx.clone(), &message)?;
        error.set("near", name)?;
        Err(error.throw())
    }
}
