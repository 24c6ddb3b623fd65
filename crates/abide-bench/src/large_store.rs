//! Work on a store that has grown: many conversations, or a long chain of forks.

use std::time::Duration;

use abide::{AgentTx, Harness, NewConversation, Write, app::Application, storage::Storage};
use anyhow::{Result, ensure};

use crate::{
    Args, Figures,
    measure::{disk_bytes, metered, quantile, timed},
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

/// One entry is erased from a store of about `bytes`, while another conversation makes runs.
pub(crate) async fn erase(args: &Args, storage: impl Storage) -> Result<Figures> {
    const ENTRIES_EACH: usize = 1000;
    const ENTRY_BYTES: usize = 2000;
    let bench = Bench::open(args, storage).await?;
    let harness = &bench.harness;
    let mut random = fastrand::Rng::with_seed(1);
    let words = Vec::from_iter((0..5000).map(|number| format!("word{number} ")));
    for _ in 0..args.count("bytes", 2_000_000_000)?.div_ceil(ENTRIES_EACH * ENTRY_BYTES) {
        // Twenty words, each said again and again, keep the index to the share that real talk gives it.
        let text =
            |_| (0..20).map(|_| words[random.usize(..words.len())].repeat(ENTRY_BYTES / 180)).collect::<String>();
        let texts = Vec::from_iter((0..ENTRIES_EACH).map(text));
        let fill =
            move |tx: &mut abide::Tx<'_>| texts.iter().try_for_each(|text| tx.write(Write::note(text)).map(drop));
        harness.create(NewConversation::new().init(fill)).await?;
    }
    let [erased, busy] = [bench.root().await?, bench.create(1).await?.remove(0)];
    let (answer, _) = ask_in_turn(erased.clone(), 1).await?;
    while args.text("index") != Some("off") && harness.index().await? > 0 {}

    let erasing = tokio::spawn(timed(async move { Ok(erased.erase_entry(answer, "operator").await?) }));
    let (_, mut latencies) = ask_in_turn(busy.clone(), 1).await?;
    while !erasing.is_finished() {
        latencies.extend(ask_in_turn(busy.clone(), 1).await?.1);
    }
    let (erased, ms) = erasing.await??;
    ensure!(erased.entries > 0, "nothing was erased");
    bench.close(1 + latencies.len()).await?;
    Ok(Figures::default()
        .with("erase_s", ms / 1000.0)
        .with("runs", latencies.len() as f64)
        .with("longest_run_ms", quantile(&latencies, 1.0))
        .with("store_mb", disk_bytes(&args.dir)? as f64 / 1e6))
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
