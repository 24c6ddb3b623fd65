//! Abide's benchmark workloads. They use the public API at its default durability, and check every answer.
//!
//! To measure a backend of your own, give it a `main` like this one. Some workloads start that program again.
//!
//! ```no_run
//! # #[tokio::main]
//! # async fn main() -> anyhow::Result<()> {
//! let args = abide_bench::Args::parse(std::env::args().skip(1))?;
//! let open = async |_dir: &std::path::Path| Ok(abide::storage::Memory::new());
//! println!("{}", abide_bench::run(&args, open).await?);
//! # Ok(())
//! # }
//! ```

mod agent;
mod args;
mod code;
mod floor;
mod http;
mod large_store;
mod large_turn;
mod measure;
mod model;
mod nodes;
mod postgres;
mod search;
mod shell;
mod watchers;
mod workloads;

use std::path::Path;

use abide::storage::Storage;
use anyhow::Result;

pub use self::{args::Args, measure::Figures, postgres::run_on_postgres};
use self::{args::Workload, workloads::Bench};

/// Runs the workload that `args` names, on the storage that `open` makes in the folder that it is given.
pub async fn run<S: Storage>(args: &Args, open: impl AsyncFnOnce(&Path) -> Result<S>) -> Result<Figures> {
    std::fs::create_dir_all(&args.dir)?;
    let storage = async || open(&args.dir).await;
    let figures = match args.workload {
        Workload::Runs => Bench::open(args, storage().await?).await?.runs().await?,
        Workload::Long => Bench::open(args, storage().await?).await?.long().await?,
        Workload::Code => code::measure(args, storage().await?).await?,
        Workload::Shell => shell::measure(args, storage().await?).await?,
        Workload::Sleepers => Bench::open(args, storage().await?).await?.sleepers().await?,
        Workload::Streams => Bench::open(args, storage().await?).await?.streams().await?,
        Workload::Watchers => watchers::measure(args, storage().await?).await?,
        Workload::Http => http::measure(args, storage().await?).await?,
        Workload::Nodes => nodes::measure(args, storage().await?).await?,
        Workload::Search => search::measure(args, storage().await?).await?,
        Workload::Floor => floor::measure(args)?,
        Workload::Round => large_turn::round(args, storage().await?).await?,
        Workload::Hooks => large_turn::hooks(args, storage().await?).await?,
        Workload::Document => large_turn::document(args, storage().await?).await?,
        Workload::Grep => large_turn::grep(args, storage().await?).await?,
        Workload::Forks => large_store::forks(args, storage().await?).await?,
        Workload::Store => large_store::store(args, storage().await?).await?,
        Workload::Erase => large_store::erase(args, storage().await?).await?,
        Workload::Reopen => return Bench::open(args, storage().await?).await?.reopen().await,
        Workload::Node => return nodes::serve(args, storage().await?).await,
        Workload::Audience => return watchers::audience(args).await,
        Workload::Server => return http::serve().await,
    };
    Ok(figures.with("peak_rss_mb", measure::peak_rss_mb()?))
}
