//! One script of code mode, which calls the unsafe tool again and again.

use std::sync::Arc;

use abide::{
    storage::Storage,
    testing::{Script, ScriptedModel},
};
use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    Args, Figures,
    agent::Agent,
    measure::{disk_bytes, timed},
    model::{self, Counts},
};

/// The peer runs the same text.
const SCRIPT: &str = include_str!("script.js");

pub(crate) async fn measure(args: &Args, storage: impl Storage) -> Result<Figures> {
    let calls = args.count("calls", 1000)?;
    let code = format!("const calls = {calls}, atOnce = {};\n{SCRIPT}", args.count("at_once", 1)?);
    let model = ScriptedModel::new(move |request| match request.follows_tools() {
        true => Script::text(request.last_text()),
        false => Script::call("run_code", json!({ "code": code })),
    });
    let counts = Arc::<Counts>::default();
    let agent = Agent::open(args, storage, model, counts.clone()).await?;
    let conversation = agent.harness.conversation("root").await?;
    let (answer, ms) = timed(async { Ok(conversation.ask(model::input()).await?) }).await?;
    ensure!(answer.text == (calls * model::tool_result().len()).to_string(), "the script gave {:?}", answer.text);
    ensure!(counts.executions() == calls, "the tool did not run once for each call");
    agent.close().await?;
    let figures = Figures::default().with("calls_per_s", calls as f64 / ms * 1000.0);
    Ok(figures.with("disk_bytes_per_call", disk_bytes(&args.dir)? as f64 / calls as f64))
}
