//! Runs in which one thing is large: a reply, a script, a document, or the files to search.

use std::{fmt::Write, fs, sync::Arc};

use abide::{
    Conversation, NewConversation,
    storage::Storage,
    testing::{Script, ScriptedModel},
};
use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    Args, Figures,
    agent::Agent,
    measure::{metered, quantile, timed},
    model::{self, Counts},
    workloads::{Bench, ask_in_turn},
};

/// One reply that makes many calls.
pub(crate) async fn round(args: &Args, storage: impl Storage) -> Result<Figures> {
    let calls = args.count("calls", 5000)?;
    let arguments = |call| json!({ "key": format!("{call:020}") });
    let model = ScriptedModel::new(move |request| match request.follows_tools() {
        true => Script::text("Done."),
        false => (0..calls).fold(Script::text("Looking."), |reply, call| reply.and_call("lookup", arguments(call))),
    });
    let counts = Arc::<Counts>::default();
    let agent = Agent::open(args, storage, model.context_window(1 << 30), counts.clone()).await?;
    let conversation = agent.harness.conversation("root").await?;
    let (_, ms) = metered(async { Ok(conversation.ask(model::input()).await?) }).await?;
    ensure!(counts.executions() == calls, "the tool did not run once for each call");
    agent.close().await?;
    Ok(Figures::default().with("cpu_ms", ms).with("cpu_us_per_call", ms * 1000.0 / calls as f64))
}

/// The usual runs, beside a script whose four hooks do nothing. Each hook is called twice in a run.
pub(crate) async fn hooks(args: &Args, storage: impl Storage) -> Result<Figures> {
    let bytes = args.count("bytes", 530_000)?;
    let mut script = "export default { hooks: { beforeTool() {}, afterTool() {}, beforeRequest() {}, \
                      afterResponse() {} } };\n"
        .to_owned();
    while script.len() < bytes {
        let name = format!("check{}", script.len());
        writeln!(
            script,
            "function {name}(value, options = {{}}) {{\n  const faults = [];\n  for (const [key, item] of \
             Object.entries(value ?? {{}})) {{\n    if (typeof item !== options.type) faults.push({{ key, message: \
             `{name}: ${{key}} is wrong` }});\n  }}\n  return faults.length > 0 ? {{ faults }} : {{ value }};\n}}"
        )?;
    }
    write_script(args, &script)?;
    let bench = Bench::open(args, storage).await?;
    let runs = args.count("runs", 50)?;
    let (_, ms) = metered(ask_in_turn(bench.root().await?, runs)).await?;
    bench.close(runs).await?;
    Ok(Figures::default().with("cpu_ms_per_run", ms / runs as f64).with("cpu_ms_per_hook", ms / runs as f64 / 8.0))
}

const COUNTER: &str = r#"
const row = (id) => ({ id, name: `customer ${id}`, note: "n".repeat(60) });
const first = (rows) => ({ count: 0, rows: Array.from({ length: rows }, (_, id) => row(id)) });
async function execute({ rows }, call) {
  const add = (old = first(rows)) => ({ ...old, count: old.count + 1 });
  return String((await call.document("ledger").update(add)).count);
}
const parameters = { type: "object", properties: { rows: { type: "integer" } } };
export default { tools: [{ name: "count", description: "Add 1", parameters, execute }] };
"#;

/// A script adds 1 to a number in a large document, whose rows have about 100 bytes.
pub(crate) async fn document(args: &Args, storage: impl Storage) -> Result<Figures> {
    write_script(args, COUNTER)?;
    let arguments = json!({ "rows": args.count("bytes", 10_000_000)? / 105 });
    let (agent, conversation) = calling(args, storage, "count", arguments).await?;
    let mut times = Vec::new();
    for count in 1..=args.count("runs", 5)? + 1 {
        let (answer, ms) = metered(async { Ok(conversation.ask(model::input()).await?) }).await?;
        ensure!(answer.text == count.to_string(), "the script gave {:?}", answer.text);
        times.push(ms);
    }
    agent.close().await?;
    // The first run made the document.
    Ok(Figures::default().with("cpu_ms", quantile(&times[1..], 0.5)))
}

/// A search through files of 100 KB, of which the last holds the one match. They stay in `project/files`.
pub(crate) async fn grep(args: &Args, storage: impl Storage) -> Result<Figures> {
    let line = |number| format!("    let total_{number} = items.iter().map(|item| item.price * {number}).sum();\n");
    let text: String = (1000..2370).map(line).collect();
    let files = args.dir.join("project/files");
    for number in 0..args.count("bytes", 1_000_000_000)?.div_ceil(text.len()) {
        let folder = files.join((number / 100).to_string());
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{number}.rs")), &text)?;
    }
    fs::write(files.join("z.rs"), "fn refund_order() {}\n")?;

    let arguments = json!({ "pattern": r"fn \w+_order", "path": "files" });
    let (agent, conversation) = calling(args, storage, "grep", arguments).await?;
    let ((answer, cpu_ms), ms) = timed(metered(async { Ok(conversation.ask(model::input()).await?) })).await?;
    ensure!(answer.text.trim() == "files/z.rs:1:fn refund_order() {}", "the search gave {:?}", answer.text);
    agent.close().await?;
    Ok(Figures::default().with("ms", ms).with("cpu_ms", cpu_ms))
}

fn write_script(args: &Args, text: &str) -> Result<()> {
    let folder = args.dir.join("project/extensions");
    fs::create_dir_all(&folder)?;
    Ok(fs::write(folder.join("large.js"), text)?)
}

/// A conversation in `project`, whose model makes this call in each run and answers with its result.
async fn calling(
    args: &Args,
    storage: impl Storage,
    tool: &'static str,
    arguments: Value,
) -> Result<(Agent, Conversation)> {
    let model = ScriptedModel::new(move |request| match request.follows_tools() {
        true => Script::text(request.last_text()),
        false => Script::call(tool, arguments.clone()),
    });
    let agent = Agent::open(args, storage, model, Arc::default()).await?;
    let cwd = Some(std::path::absolute(args.dir.join("project"))?);
    let conversation = agent.harness.create(NewConversation::new().configure(move |it| it.cwd = cwd.clone())).await?;
    Ok((agent, conversation))
}
