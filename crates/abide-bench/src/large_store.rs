//! Work on a store that has grown: many conversations, or a long chain of forks.

use std::time::Duration;

use abide::{Harness, NewConversation, app::Application, storage::Storage};
use anyhow::{Result, ensure};

use crate::{
    Args, Figures,
    measure::{metered, timed},
    workloads::{Bench, ask_in_turn, at_once},
};

/// Each fork is cut at the end of the one before, and makes one run.
pub(crate) async fn forks(args: &Args, storage: impl Storage) -> Result<Figures> {
    let bench = Bench::open(args, storage).await?;
    let forks = args.count("forks", 1000)?;
    let mut conversation = bench.create(1).await?.remove(0);
    let (mut answer, _) = ask_in_turn(conversation.clone(), 1).await?;
    let mut run_ms = 0.0;
    for _ in 0..forks {
        conversation = conversation.fork(answer, NewConversation::new()).await?;
        ((answer, _), run_ms) = metered(ask_in_turn(conversation.clone(), 1)).await?;
    }
    let (listed, list_ms) = metered(list_all(&bench.harness)).await?;
    ensure!(listed == forks + 1, "{listed} conversations were listed");
    bench.close(forks + 1).await?;
    Ok(Figures::default().with("last_run_cpu_ms", run_ms).with("list_cpu_ms", list_ms))
}

/// Conversations of one run each are listed, summed, and then all pruned.
pub(crate) async fn store(args: &Args, storage: impl Storage) -> Result<Figures> {
    let bench = Bench::open(args, storage).await?;
    let harness = &bench.harness;
    let conversations = args.count("conversations", 50_000)?;
    for made in (0..conversations).step_by(500) {
        let batch = bench.create((conversations - made).min(500)).await?;
        at_once(batch.into_iter().map(|conversation| ask_in_turn(conversation, 1))).await?;
    }
    let operator = Application::builder(harness).build().operator();
    let (_, page_ms) = timed(async { Ok(operator.recent(None, 50).await?) }).await?;
    let (usage, usage_ms) = timed(async { Ok(harness.usage().await?) }).await?;
    ensure!(usage.total().output == 200 * conversations as u64, "the ledger has {usage:?}");
    let (pruned, prune_ms) = timed(async { Ok(harness.prune(Duration::ZERO).await?) }).await?;
    ensure!(pruned.conversations == conversations, "{pruned:?}");
    ensure!(harness.usage().await? == usage, "pruning changed the ledger");
    bench.close(conversations).await?;
    Ok(Figures::default().with("page_ms", page_ms).with("usage_ms", usage_ms).with("prune_s", prune_ms / 1000.0))
}

async fn list_all(harness: &Harness) -> Result<usize> {
    let operator = Application::builder(harness).build().operator();
    let mut page = operator.recent(None, 200).await?;
    let mut listed = page.items.len();
    while page.next.is_some() {
        page = operator.recent(page.next, 200).await?;
        listed += page.items.len();
    }
    Ok(listed)
}
