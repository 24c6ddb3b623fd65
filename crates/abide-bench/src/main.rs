//! Runs one workload on one of Abide's own backends, and prints one line of JSON.

use abide::storage::{Jsonl, Memory, Sqlite};
use abide_bench::{Args, run};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse(std::env::args().skip(1))?;
    let figures = match args.text("backend").unwrap_or("sqlite") {
        "sqlite" => run(&args, async |dir| Ok(Sqlite::open(dir.join("store.sqlite")).await?)).await?,
        "jsonl" => run(&args, async |dir| Ok(Jsonl::open(dir).await?)).await?,
        "memory" => run(&args, async |_| Ok(Memory::new())).await?,
        other => anyhow::bail!("there is no backend {other:?}; use sqlite, jsonl or memory"),
    };
    println!("{figures}");
    Ok(())
}
