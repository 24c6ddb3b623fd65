//! A hook asks a person before a refund. The question is stored, so a restart does not ask it again.

use std::sync::atomic::{AtomicUsize, Ordering};

use abide::{
    Decision, Extension, Harness, Result, Tool,
    hooks::BeforeTool,
    storage::Memory,
    testing::{Script, ScriptedModel},
};
use serde_json::json;

static QUESTIONS: AtomicUsize = AtomicUsize::new(0);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    dollars: u32,
}

async fn start(store: &Memory) -> Result<Harness> {
    let shop = Extension::new("shop")
        .tool(Tool::new("refund", "Refund an order", |refund: Refund, _| async move {
            Ok(format!("Refunded ${}.", refund.dollars))
        }))
        .before_tool(|call, _| async move {
            if call.arguments["dollars"].as_u64() <= Some(100) {
                return Ok(BeforeTool::Allow);
            }
            QUESTIONS.fetch_add(1, Ordering::Relaxed);
            Ok(BeforeTool::Ask("refunds over $100 need a manager".into()))
        });
    let model = ScriptedModel::new(|request| match request.follows_tools() {
        false => Script::call("refund", json!({ "dollars": 250 })),
        true => Script::text(request.last_text()),
    });
    Ok(Harness::builder(store.connect()).scripted(model).install(shop).open().await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let store = Memory::new();
    let harness = start(&store).await?;
    let receipt = harness.conversation("chat").await?.submit("Refund my order.").await?.id();
    harness.quiet().await?;
    harness.close().await?;

    let harness = start(&store).await?;
    let approval = harness.conversation("chat").await?.approvals().await?.remove(0);
    println!("{} {}: {}", approval.tool, approval.arguments, approval.reason);
    harness.decide(approval.id, Decision::approve("manager")).await?;

    assert_eq!(harness.submission(receipt).answer().await?.text, "Refunded $250.");
    assert_eq!(QUESTIONS.load(Ordering::Relaxed), 1);
    Ok(harness.close().await?)
}
