//! One extension times every tool. Another is replaced while one of its calls is running.

use std::time::Instant;

use abide::{
    EntryRange, Extension, Harness, Result, Tool,
    storage::Memory,
    testing::{Latch, Script, ScriptedModel},
};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

fn timing() -> Extension {
    Extension::new("timing").wrap_tools(|tool| {
        Ok(tool.around(|tool, arguments, call| async move {
            let start = Instant::now();
            let output = tool.run(arguments, call).await?;
            Ok(output.details(json!({ "seconds": start.elapsed().as_secs_f64() })))
        }))
    })
}

fn greeter(greeting: &'static str, latch: Latch) -> Extension {
    Extension::new("greeter").tool(Tool::new("greet", "Say hello", move |_: NoArguments, _| async move {
        latch.pass().await;
        Ok(greeting)
    }))
}

#[tokio::main]
async fn main() -> Result<()> {
    let model = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("greet", json!({})),
        true => Script::text(request.last_text()),
    });
    let latch = Latch::new();
    let builder = Harness::builder(Memory::new()).scripted(model);
    let harness = builder.install(greeter("Hello", latch.clone())).install(timing()).open().await?;
    let chat = harness.conversation("chat").await?;

    let running = chat.submit("Greet me.").await?;
    latch.reached(1).await;
    harness.install(greeter("Bonjour", latch.clone()))?;
    latch.open();

    // The running call finishes on its old code, and the next one uses the new.
    assert_eq!(running.answer().await?.text, "Hello");
    assert_eq!(chat.ask("Again.").await?.text, "Bonjour");

    let entries = chat.entries(EntryRange::ALL).await?;
    let timings: Vec<_> = entries.iter().filter_map(|entry| entry.result()?.details["seconds"].as_f64()).collect();
    println!("{timings:?}");
    assert_eq!(timings.len(), 2);
    Ok(harness.close().await?)
}
