//! Runs one workload on one of Abide's own backends, and prints one line of JSON.

mod compare;

use abide::storage::{Jsonl, Memory, Sqlite};
use abide_bench::{Args, run, run_on_postgres};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    if words.first().is_some_and(|word| word == "compare") {
        return compare::compare(&words[1..]);
    }
    let args = Args::parse(words)?;
    let figures = match args.text("backend").unwrap_or("sqlite") {
        "sqlite" => run(&args, async |dir| Ok(Sqlite::open(dir.join("store.sqlite")).await?)).await?,
        "postgres" => run_on_postgres(&args).await?,
        "jsonl" => run(&args, async |dir| Ok(Jsonl::open(dir).await?)).await?,
        "memory" => run(&args, async |_| Ok(Memory::new())).await?,
        other => anyhow::bail!("there is no backend {other:?}; use sqlite, postgres, jsonl or memory"),
    };
    println!("{figures}");
    Ok(())
}
