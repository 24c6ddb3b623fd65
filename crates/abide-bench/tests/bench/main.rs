//! Checks that the workloads run, and guards what can be counted. Nothing here is timed.

use std::{path::Path, process::Command};

use abide::{
    Harness,
    storage::{Counts, Faulty, Memory, Sqlite},
    testing::ScriptedModel,
};
use abide_bench::Args;
use serde_json::Value;

fn bench(dir: &Path, line: &str) -> Value {
    let (workload, options) = line.split_once(' ').unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_abide-bench"))
        .arg(workload)
        .arg(dir)
        .args(options.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn every_workload_prints_its_keys() {
    for (line, keys) in [
        ("runs conversations=3 runs=2", "runs runs_per_s p50_ms p99_ms disk_bytes_per_run"),
        ("runs conversations=3 runs=2 backend=jsonl", "runs runs_per_s p50_ms p99_ms disk_bytes_per_run"),
        ("runs conversations=3 runs=2 tools=all", "runs runs_per_s p50_ms p99_ms disk_bytes_per_run"),
        (
            "long runs=60 window=8000",
            "early_ms late_ms mean_ms fork_ms compactions context_tokens reopen_ms reopen_rss_mb",
        ),
        ("sleepers tasks=30", "park_s p50_ms reopen_ms reopen_rss_mb"),
        ("streams conversations=2", "wall_s cpu_s updates_per_stream"),
        ("watchers watchers=3 pieces=10", "p50_ms p99_ms max_ms cpu_s"),
        ("http tokens=2000 runs=2", "runs_per_s p50_ms cpu_ms_per_run"),
        ("round calls=300", "cpu_ms cpu_us_per_call"),
        ("hooks bytes=2000 runs=2", "cpu_ms_per_run cpu_ms_per_hook"),
        ("document bytes=5000 runs=1", "cpu_ms"),
        ("grep bytes=200000", "ms cpu_ms"),
        ("forks forks=3", "last_run_cpu_ms list_cpu_ms"),
        ("erase bytes=1", "erase_s runs longest_run_ms store_mb"),
        ("store conversations=5", "page_ms usage_ms prune_s"),
        ("floor conversations=3 runs=2", "runs runs_per_s disk_bytes_per_run"),
    ] {
        let figures = bench(tempfile::tempdir().unwrap().path(), line);
        let printed: Vec<_> = figures.as_object().unwrap().keys().cloned().collect();
        assert_eq!(printed.join(" "), format!("{keys} peak_rss_mb"), "{line}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_workloads_run_on_postgres_and_count_its_work() {
    let run = |line| bench(tempfile::tempdir().unwrap().path(), line);
    let figures = run("runs backend=postgres conversations=1 runs=20");
    assert!(figures["flushes_per_run"].as_f64().unwrap() >= 4.0, "{figures}");
    assert!(figures["wal_bytes_per_run"].as_f64().unwrap() > 1200.0, "{figures}");
    assert!(run("nodes backend=postgres conversations=3 runs=2 cap=3")["speedup"].is_number());
    assert!(run("sleepers backend=postgres tasks=30")["reopen_ms"].is_number());
}

#[test]
fn a_run_takes_under_three_kilobytes_of_disk() {
    // How far the index has come by the end depends on the machine's speed.
    let figures = bench(tempfile::tempdir().unwrap().path(), "runs conversations=100 runs=20 index=off");
    let bytes = figures["disk_bytes_per_run"].as_f64().unwrap();
    assert!((1200.0..3000.0).contains(&bytes), "{bytes} bytes a run");
}

async fn counts(conversations: usize, runs: usize) -> Counts {
    let (dir, storage) = (tempfile::tempdir().unwrap(), Faulty::new(Memory::new()));
    let faults = storage.faults();
    let words = [
        "runs".into(),
        dir.path().display().to_string(),
        format!("conversations={conversations}"),
        format!("runs={runs}"),
    ];
    abide_bench::run(&Args::parse(words).unwrap(), async |_| Ok(storage)).await.unwrap();
    faults.counts()
}

#[tokio::test(start_paused = true)]
async fn a_run_takes_four_flushes_and_reads_nothing_and_conversations_share_them() {
    let (fewer, more) = (counts(1, 10).await, counts(1, 20).await);
    assert_eq!(more.batches - fewer.batches, 4 * 10);
    // On opening, the check of the clock reads one row if the first commit has come before it.
    assert!(more.records.max(fewer.records) <= 1, "{fewer:?} and {more:?}");
    let shared = counts(100, 10).await.batches;
    assert!(shared < 4 * 100 * 10 / 20, "{shared} flushes for 1,000 runs");
}

/// How many records a new process reads to resume and answer one input, after the workload.
async fn records_read_on_opening(line: &str) -> u64 {
    let dir = tempfile::tempdir().unwrap();
    bench(dir.path(), line);
    let storage = Faulty::new(Sqlite::open(dir.path().join("store.sqlite")).await.unwrap());
    let faults = storage.faults();
    let harness = Harness::builder(storage).scripted(ScriptedModel::replies(["Hello."])).open().await.unwrap();
    harness.resume();
    assert_eq!(harness.conversation("root").await.unwrap().ask("Hello?").await.unwrap().text, "Hello.");
    harness.quiet().await.unwrap();
    harness.close().await.unwrap();
    faults.counts().records
}

#[tokio::test]
async fn opening_reads_no_more_for_sleeping_tasks() {
    let (few, many) =
        (records_read_on_opening("sleepers tasks=10").await, records_read_on_opening("sleepers tasks=3000").await);
    assert!(many <= few + 10, "{few} records beside 10 sleepers, and {many} beside 3,000");
}

#[tokio::test]
async fn opening_reads_only_the_active_context() {
    // A window of 8,000 tokens holds under 30 runs of five entries each.
    let read = records_read_on_opening("long runs=400 window=8000").await;
    assert!(read < 200, "{read} records");
}
