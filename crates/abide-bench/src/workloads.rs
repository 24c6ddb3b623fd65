//! The workloads that Pi Durable's side has too.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use abide::{
    Conversation, EntryId, EntryRange, Harness, NewConversation, Sleep, Step, Task, TaskContext, Timestamp, Watch,
    models::Model, storage::Storage, view::Update,
};
use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use crate::{
    Args, Figures,
    agent::Agent,
    args::Workload,
    measure::{cpu_seconds, disk_bytes, quantile, rss_mb, timed, wall_ms},
    model::{self, Counts, Instant},
};

/// Carries the moment before the reopening process was started, so that its start-up counts.
const STARTED_AT: &str = "ABIDE_BENCH_STARTED_AT";

pub(crate) struct Bench<'a> {
    args: &'a Args,
    pub(crate) harness: Harness,
    agent: Agent,
    counts: Arc<Counts>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Sleeper {
    Wait { at: Timestamp },
    Wake,
}

impl Task for Sleeper {
    const KIND: &str = "bench.sleeper";
    type Output = ();

    async fn step(self, _: &mut TaskContext) -> Result<Step<Self>> {
        Ok(match self {
            Self::Wait { at } => Step::sleep(Sleep::until(at), Self::Wake),
            Self::Wake => Step::done(()),
        })
    }
}

async fn ask(conversation: &Conversation, expected_bytes: usize) -> Result<EntryId> {
    let answer = conversation.ask(model::input()).await?;
    ensure!(answer.text.len() == expected_bytes, "a run was answered with {:?}", answer.text);
    Ok(answer.id)
}

/// Makes runs one after another. Gives the last answer, and how many milliseconds each took.
pub(crate) async fn ask_in_turn(conversation: Conversation, runs: usize) -> Result<(EntryId, Vec<f64>)> {
    let mut last = None;
    let mut latencies = Vec::with_capacity(runs);
    let answer_bytes = model::answer().len();
    for _ in 0..runs {
        let (answer, ms) = timed(ask(&conversation, answer_bytes)).await?;
        last = Some(answer);
        latencies.push(ms);
    }
    Ok((last.context("there were no runs")?, latencies))
}

/// Runs each piece of work in a task of its own, as a server would.
pub(crate) async fn at_once<T: Send + 'static>(
    work: impl IntoIterator<Item: Future<Output = Result<T>> + Send + 'static>,
) -> Result<Vec<T>> {
    try_join_all(work.into_iter().map(tokio::spawn)).await?.into_iter().collect()
}

impl<'a> Bench<'a> {
    pub(crate) async fn open(args: &'a Args, storage: impl Storage) -> Result<Self> {
        let counts = Arc::<Counts>::default();
        let window = args.number("window")?.map(|tokens| tokens as u64);
        let streams = args.workload == Workload::Streams;
        let model = Instant { counts: counts.clone(), streams, window, sizes: Default::default() };
        Self::with_model(args, storage, model, counts).await
    }

    pub(crate) async fn with_model(
        args: &'a Args,
        storage: impl Storage,
        model: impl Model,
        counts: Arc<Counts>,
    ) -> Result<Self> {
        let agent = Agent::open(args, storage, model, counts.clone()).await?;
        Ok(Self { args, harness: agent.harness.clone(), agent, counts })
    }

    pub(crate) async fn create(&self, count: usize) -> Result<Vec<Conversation>> {
        Ok(try_join_all((0..count).map(|_| self.harness.create(self.agent.equip(NewConversation::new())))).await?)
    }

    pub(crate) async fn root(&self) -> Result<Conversation> {
        Ok(self.harness.create(self.agent.equip(NewConversation::named("root"))).await?)
    }

    /// Closes the harness, after checking that each run executed its two calls once.
    pub(crate) async fn close(self, runs: usize) -> Result<()> {
        let executions = self.counts.executions();
        ensure!(executions == 2 * runs, "{runs} runs executed {executions} calls");
        self.agent.close().await
    }

    pub(crate) async fn runs(self) -> Result<Figures> {
        let conversations = self.create(self.args.count("conversations", 100)?).await?;
        let each = self.args.count("runs", 20)?;
        let (results, ms) =
            timed(at_once(conversations.into_iter().map(|conversation| ask_in_turn(conversation, each)))).await?;
        let latencies: Vec<f64> = results.into_iter().flat_map(|(_, latencies)| latencies).collect();
        let dir = &self.args.dir;
        self.close(latencies.len()).await?;
        let runs = latencies.len() as f64;
        Ok(Figures::default()
            .with("runs", runs)
            .with("runs_per_s", runs / ms * 1000.0)
            .with("p50_ms", quantile(&latencies, 0.5))
            .with("p99_ms", quantile(&latencies, 0.99))
            .with("disk_bytes_per_run", disk_bytes(dir)? as f64 / runs))
    }

    pub(crate) async fn long(self) -> Result<Figures> {
        let root = self.root().await?;
        let runs = self.args.count("runs", 2000)?;
        let (last, latencies) = tokio::spawn(ask_in_turn(root.clone(), runs)).await??;
        let mut forks = Vec::new();
        for _ in 0..100 {
            forks.push(timed(async { Ok(root.fork(last, NewConversation::new()).await?) }).await?.1);
        }
        let mut figures = Figures::default()
            .with("early_ms", quantile(latencies.get(100..runs.min(200)).unwrap_or(&latencies), 0.5))
            .with("late_ms", quantile(&latencies[runs.saturating_sub(100)..], 0.5))
            .with("mean_ms", latencies.iter().sum::<f64>() / runs as f64)
            .with("fork_ms", quantile(&forks, 0.5));
        if self.args.number("window")?.is_some() {
            let compactions = root.entries(EntryRange::ALL.heads()).await?.len();
            let summaries = self.counts.summaries.load(Ordering::Relaxed);
            ensure!(
                compactions > 0 && compactions <= summaries,
                "{summaries} summaries made {compactions} compactions"
            );
            // Reopening reads the active context, whose size depends on how long ago the last compaction was.
            let tokens = root.context(last).await?.tokens();
            figures = figures.with("compactions", compactions as f64).with("context_tokens", tokens as f64);
        }
        self.reopen_elsewhere(runs, figures).await
    }

    pub(crate) async fn sleepers(self) -> Result<Figures> {
        let root = self.root().await?;
        let park = async {
            let mut left = self.args.count("tasks", 10_000)?.div_ceil(10);
            let mut last = None;
            while left > 0 {
                let conversations = self.create(left.min(100)).await?;
                left -= conversations.len();
                last = conversations.last().cloned();
                at_once(conversations.into_iter().map(remind)).await?;
                self.harness.quiet().await?;
            }
            last.context("there were no tasks")
        };
        let (last, park_ms) = timed(park).await?;
        let asleep =
            last.read(|reader| Ok(reader.live_tasks().filter(|task| task.state.name() == "sleeping").count())).await?;
        ensure!(asleep == 10, "{asleep} of a conversation's ten tasks are asleep");

        let (_, latencies) = tokio::spawn(ask_in_turn(root, 100)).await??;
        let figures = Figures::default().with("park_s", park_ms / 1000.0).with("p50_ms", quantile(&latencies, 0.5));
        self.reopen_elsewhere(100, figures).await
    }

    pub(crate) async fn streams(self) -> Result<Figures> {
        let conversations = self.create(self.args.count("conversations", 1000)?).await?;
        let count = conversations.len();
        let updates = Arc::new(AtomicUsize::new(0));
        let mut listeners = Vec::new();
        for conversation in &conversations {
            let mut watch = conversation.watch();
            let updates = updates.clone();
            ensure!(matches!(watch.next().await?, Update::Snapshot(_)), "a watch did not start with a snapshot");
            listeners.push(watch.listen(move |_| {
                updates.fetch_add(1, Ordering::Relaxed);
                async { Ok(()) }
            }));
        }
        let cpu_before = cpu_seconds()?;
        let answers = conversations.into_iter().map(|chat| async move { ask(&chat, 4 * model::STREAMED_PIECES).await });
        let (_, ms) = timed(at_once(answers)).await?;
        let cpu = cpu_seconds()? - cpu_before;
        self.close(0).await?;
        Ok(Figures::default()
            .with("wall_s", ms / 1000.0)
            .with("cpu_s", cpu)
            .with("updates_per_stream", updates.load(Ordering::Relaxed) as f64 / count as f64))
    }

    /// Closes the harness after its runs, and adds the figures of opening it in a new process.
    async fn reopen_elsewhere(self, runs: usize, mut figures: Figures) -> Result<Figures> {
        let mut reopen = self.args.again("reopen")?;
        self.close(runs).await?;
        let output = reopen.env(STARTED_AT, wall_ms()?.to_string()).output()?;
        ensure!(output.status.success(), "reopening failed: {}", String::from_utf8_lossy(&output.stderr));
        figures.0.append(&mut serde_json::from_slice(&output.stdout)?);
        Ok(figures)
    }

    pub(crate) async fn reopen(self) -> Result<Figures> {
        let started: f64 = std::env::var(STARTED_AT).context("`reopen` is run by `long` and `sleepers`")?.parse()?;
        let root = self.harness.find("root").await.context("the store did not outlive its process")?;
        ask_in_turn(root, 1).await?;
        let figures = Figures::default().with("reopen_ms", wall_ms()? - started).with("reopen_rss_mb", rss_mb()?);
        self.close(1).await?;
        Ok(figures)
    }
}

async fn remind(conversation: Conversation) -> Result<()> {
    let ten = |tx: &mut abide::Tx<'_>| {
        let at = tx.now() + Duration::from_secs(86_400);
        (0..10).try_for_each(|_| tx.spawn_background(Sleeper::Wait { at }).map(drop))
    };
    Ok(conversation.commit(ten).await?)
}
