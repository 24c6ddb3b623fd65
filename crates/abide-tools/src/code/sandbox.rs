//! A script in QuickJS. What it does follows from its code, its seed and the news that it is given, in their order.

use std::sync::Arc;

use abide_harness::{BlobId, CallError, NestedResult, OutputLimit, Timestamp};
use parking_lot::Mutex;
use rquickjs::{Ctx, Exception, Function, Object, Promise, context::EvalOptions};
use serde_json::json;

use super::{report::Log, run::Source};
use crate::quickjs::OwnModule;

static PRELUDE: OwnModule = OwnModule::new("abide:prelude", include_str!("prelude.js"));

pub(super) const FILE: &str = "script.js";

/// Something that a script is to learn, at this time on its clock.
pub(super) enum News {
    /// The call with this number has ended. The rest is JSON for `prelude.js`.
    Result(Timestamp, u32, String),
    TimersDue(Timestamp),
}

impl News {
    pub(super) fn of_result(at: Timestamp, call: u32, result: &NestedResult) -> Self {
        let NestedResult { text, diagnostics, value, .. } = result;
        let json = match (result.error, value) {
            (Some(code), _) => json!({ "code": code, "message": result.message(), "value": value }),
            (None, Some(value)) => json!({ "value": value, "notes": diagnostics }),
            // A script would take the part for the whole.
            (None, None) if result.is_cut => {
                let message = "It ran, but its result is too large for a script. Ask for less at once.";
                json!({ "code": CallError::ToolError, "message": message })
            }
            // It would take the text for the declared type.
            (None, None) if result.lacks_value => {
                let message = format!("It ran, but its structured result is withheld or missing. Its text is:\n{text}");
                json!({ "code": CallError::ToolError, "message": message })
            }
            (None, None) => json!({ "value": text, "notes": diagnostics }),
        };
        Self::Result(at, call, json.to_string())
    }

    pub(super) fn bytes(&self) -> usize {
        if let Self::Result(_, _, json) = self { json.len() } else { 0 }
    }
}

/// How a script stands, once it can do no more without news.
#[derive(Default)]
pub(super) struct Standing {
    /// The calls that were just taken from it, each as the JSON of `[tool, arguments]`.
    pub(super) calls: Vec<String>,
    /// A hash of all the calls that have been taken.
    pub(super) trace: Option<BlobId>,
    pub(super) next_timer: Option<Timestamp>,
    pub(super) returned: Option<Returned>,
}

pub(super) struct Returned {
    pub(super) text: Option<String>,
    /// How many calls it had asked for and not heard of.
    pub(super) unfinished: u32,
}

pub(super) struct Sandbox<'js> {
    ctx: Ctx<'js>,
    bridge: Object<'js>,
    script: Promise<'js>,
    taken: u32,
    trace: Option<BlobId>,
}

impl<'js> Sandbox<'js> {
    pub(super) fn start(ctx: Ctx<'js>, source: &Source, log: Arc<Mutex<Log>>) -> rquickjs::Result<Self> {
        let log = Function::new(ctx.clone(), move |text: String| log.lock().push(&text))?;
        let prelude = PRELUDE.default_export(&ctx)?;
        let bridge: Object = prelude.call((log, source.seed, source.began.0 as f64))?;
        // The code starts on the first line, so that errors name the lines that the model wrote.
        let body = function(&ctx, format!("(async function () {{{}\n}})", source.code))?;
        let script = bridge.get::<_, Function>("run")?.call((body,))?;
        Ok(Self { ctx, bridge, script, taken: 0, trace: None })
    }

    /// Gives it the news, and then takes the calls that it has asked for, until `most` have been taken in all.
    pub(super) fn advance(&mut self, news: Vec<News>, most: u32) -> rquickjs::Result<Standing> {
        self.settle()?;
        for news in news {
            match news {
                News::Result(at, call, json) => {
                    // In a replay, nobody has taken it yet.
                    self.take_calls(call + 1)?;
                    self.method("deliver")?.call::<_, ()>((at.0 as f64, call, json))?;
                    self.settle()?;
                }
                News::TimersDue(at) => {
                    let due: Vec<u32> = self.method("dueTimers")?.call((at.0 as f64,))?;
                    for timer in due {
                        self.method("fire")?.call::<_, ()>((timer,))?;
                        self.settle()?;
                    }
                }
            }
        }
        if let Some(result) = self.script.result::<Option<String>>() {
            let cut = |mut text: String| {
                text.truncate(text.floor_char_boundary(OutputLimit::NESTED_BYTES));
                text
            };
            let returned = Returned { text: result?.map(cut), unfinished: self.method("finish")?.call(())? };
            return Ok(Standing { returned: Some(returned), ..Standing::default() });
        }
        let calls = self.take_calls(most)?;
        let next_timer = self.method("nextTimer")?.call::<_, Option<f64>>(())?.map(|at| Timestamp(at as i64));
        Ok(Standing { calls, trace: self.trace, next_timer, returned: None })
    }

    fn take_calls(&mut self, most: u32) -> rquickjs::Result<Vec<String>> {
        let mut calls = Vec::new();
        while self.taken < most
            && let Some(call) = self.method("take")?.call::<_, Option<String>>((self.taken,))?
        {
            let before = self.trace.map(|trace| trace.to_string()).unwrap_or_default();
            self.trace = Some(BlobId::of((before + &call).as_bytes()));
            self.taken += 1;
            calls.push(call);
        }
        Ok(calls)
    }

    /// Runs what promises have made ready.
    fn settle(&self) -> rquickjs::Result<()> {
        self.ctx.drain_jobs().or_else(|failed| Err(self.ctx.throw(failed.into_value(&self.ctx)?)))
    }

    fn method(&self, name: &str) -> rquickjs::Result<Function<'js>> {
        self.bridge.get(name)
    }
}

fn function<'js>(ctx: &Ctx<'js>, code: String) -> rquickjs::Result<Function<'js>> {
    if code.contains('\0') {
        return Err(Exception::throw_syntax(ctx, "the code holds a NUL; write it as \\0"));
    }
    let mut options = EvalOptions::default();
    // Models assign to variables that they have not declared.
    options.strict = false;
    options.filename = Some(FILE.into());
    ctx.eval_with_options(code, options)
}
