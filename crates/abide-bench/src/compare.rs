//! Runs Abide and its peer in turn, and prints the medians and their ratios.

use std::{
    ops::RangeInclusive,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use abide_bench::Figures;
use anyhow::{Context, Result, ensure};

/// Each workload is repeated for this long, within [`REPEATS`]. Short ones are the noisiest.
const TIME_EACH: Duration = Duration::from_secs(30);
const REPEATS: RangeInclusive<usize> = 3..=15;

/// Each workload, and whether the peer runs it too.
const WORKLOADS: [(&str, bool); 36] = [
    ("runs conversations=100 runs=20", true),
    ("runs conversations=1 runs=500", true),
    ("runs conversations=10000 runs=2", false),
    // The peer still offers one tool.
    ("runs tools=all conversations=100 runs=20", true),
    ("runs tools=all conversations=1 runs=500", true),
    ("floor conversations=100 runs=20", false),
    ("floor conversations=1 runs=500", false),
    ("long runs=2000", true),
    ("long runs=2000 window=200000", false),
    ("long runs=20000 window=200000", false),
    // This ends with as large a context as the one above, while 2,000 runs end just after a compaction.
    ("long runs=2400 window=200000", false),
    ("code calls=1000", true),
    ("code calls=1000 at_once=16", true),
    ("code calls=4000", true),
    ("shell runs=200", false),
    ("sleepers tasks=10000", true),
    ("sleepers tasks=1000000", false),
    ("streams conversations=1000", true),
    ("watchers watchers=1000", false),
    ("http tokens=1000 runs=50", false),
    ("http tokens=100000 runs=50", false),
    ("round calls=500", false),
    ("round calls=5000", false),
    ("hooks bytes=1 runs=10", false),
    ("hooks bytes=530000 runs=10", false),
    ("document bytes=10000000", false),
    ("grep bytes=1000000000", false),
    ("forks forks=1000", false),
    ("store conversations=50000", false),
    ("erase bytes=2000000000", false),
    ("runs backend=postgres conversations=100 runs=20", false),
    ("runs backend=postgres conversations=1 runs=500", false),
    ("sleepers backend=postgres tasks=1000000", false),
    ("nodes backend=postgres nodes=3 cap=25", false),
    ("search entries=1000000", false),
    ("search backend=postgres entries=1000000", false),
];

/// Takes a scratch folder, the peer's `node` and `bench.mjs`, and optionally the start of the workloads to run.
pub(crate) fn compare(words: &[String]) -> Result<()> {
    let [scratch, node, peer, only @ ..] = words else {
        anyhow::bail!("usage: abide-bench compare SCRATCH_DIR NODE BENCH_MJS [WORKLOAD ...]");
    };
    let store = Path::new(scratch).join("abide-bench-store");
    println!("| Workload | Figure | Abide | Pi Durable | Abide / Pi |\n|---|---|--:|--:|--:|");
    for (line, both) in WORKLOADS {
        if !only.is_empty() && !only.iter().any(|start| line.starts_with(start.as_str())) {
            continue;
        }
        let mut ours = Vec::new();
        let mut theirs = Vec::new();
        let started = Instant::now();
        while !is_enough(ours.len(), started) {
            ours.push(measure(&mut Command::new(std::env::current_exe()?), line, &store)?);
            if both {
                theirs.push(measure(Command::new(node).arg(peer), line, &store)?);
            }
        }
        for (index, key) in ours[0].keys().filter(|key| *key != "runs").enumerate() {
            let own = median(&ours, key).context("a run left out a figure")?;
            let other = median(&theirs, key).map_or("|".into(), |other| format!("{other} | {:.3}", own / other));
            let name = if index == 0 { format!("`{line}`, {} times", ours.len()) } else { String::new() };
            println!("| {name} | `{key}` | {own} | {other} |");
        }
    }
    Ok(())
}

/// Only an odd number of measurements has a median among them.
fn is_enough(count: usize, started: Instant) -> bool {
    count == *REPEATS.end() || (REPEATS.contains(&count) && count % 2 == 1 && started.elapsed() >= TIME_EACH)
}

fn measure(command: &mut Command, line: &str, store: &Path) -> Result<Figures> {
    let (workload, options) = line.split_once(' ').context("a workload has no options")?;
    ensure!(!store.exists(), "{} is in the way; remove it", store.display());
    let output = command.arg(workload).arg(store).args(options.split(' ')).output()?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::remove_dir_all(store)?;
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn median(runs: &[Figures], key: &str) -> Option<f64> {
    let mut values = runs.iter().map(|figures| figures.get(key)).collect::<Option<Vec<_>>>()?;
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
