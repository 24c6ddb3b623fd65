//! Runs seeds, each on a runtime of its own, and notices those that never end.

use std::{
    collections::BTreeMap,
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use tokio::{runtime::Builder, task::LocalSet, time::timeout};

use crate::{
    journal::{Counts, Journal, Record},
    scenario,
    world::World,
};

/// The simulated time in which a seed must finish.
const HANG_AFTER: Duration = Duration::from_secs(300);

/// The real time after which a thread counts as stuck in a loop or on a lock. A seed takes milliseconds.
const STUCK_AFTER: Duration = Duration::from_secs(120);

pub(crate) fn simulate(seed: u64, scenario: impl AsyncFnOnce(Arc<World>)) -> Record {
    simulate_into(&Journal::default(), seed, scenario)
}

fn simulate_into(journal: &Journal, seed: u64, scenario: impl AsyncFnOnce(Arc<World>)) -> Record {
    journal.catching_panics(|| {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        LocalSet::new().block_on(&runtime, async {
            let world = Arc::new(World::new(seed, journal.clone()));
            let finished = timeout(HANG_AFTER, scenario(world.clone())).await;
            assert!(finished.is_ok(), "a hang; unfinished in the store: {:#?}", world.store.unfinished());
        });
    });
    journal.record()
}

/// Runs seeds `0..seeds` on all cores and adds up what they exercised. If any fail, it panics with the shortest trace.
pub(crate) fn run_all(seeds: u64) -> Counts {
    let (next, (sender, events)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
    for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
        let (next, sender) = (next.clone(), sender.clone());
        // Not scoped: a thread that is stuck can never be joined.
        thread::spawn(move || {
            for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < seeds)
            {
                let journal = Journal::default();
                sender.send((seed, Event::Started(journal.clone()))).unwrap();
                sender.send((seed, Event::Ended(simulate_into(&journal, seed, scenario::run)))).unwrap();
            }
        });
    }
    drop(sender);

    let (mut counts, mut running, mut failed) = (Counts::new(), BTreeMap::new(), BTreeMap::new());
    while let Ok((seed, event)) = events.recv_timeout(STUCK_AFTER) {
        match event {
            Event::Started(journal) => drop(running.insert(seed, journal)),
            Event::Ended(record) => {
                running.remove(&seed);
                record.counts.iter().for_each(|(what, count)| *counts.entry(what.clone()).or_default() += count);
                failed.extend(record.failure.is_some().then_some((seed, record)));
            }
        }
    }
    for (seed, journal) in running {
        journal.fail("a livelock or deadlock: its thread never came back".into());
        failed.insert(seed, journal.record());
    }
    assert!(failed.is_empty(), "{}", describe(&failed, seeds));
    counts
}

enum Event {
    Started(Journal),
    Ended(Record),
}

fn describe(failed: &BTreeMap<u64, Record>, seeds: u64) -> String {
    let why = |record: &Record| record.failure.clone().unwrap_or_default();
    // A panic's first line is its place in the source, which tells the checks apart.
    let mut by_check = BTreeMap::<String, Vec<u64>>::new();
    for (seed, record) in failed {
        by_check.entry(why(record).lines().next().unwrap_or_default().into()).or_default().push(*seed);
    }
    let mut lines = Vec::new();
    if let Some((seed, record)) = failed.iter().min_by_key(|(_, record)| record.trace.len()) {
        lines.extend(record.trace.iter().cloned());
        lines.push(format!("\nseed {seed} {}\nReplay it with ABIDE_SIM_SEED={seed}.\n", why(record)));
    }
    lines.push(format!("{} of {seeds} seeds failed:", failed.len()));
    lines.extend(
        by_check
            .iter()
            .map(|(check, seeds)| format!("{:>6} {check} such as {:?}", seeds.len(), &seeds[..seeds.len().min(5)])),
    );
    lines.join("\n")
}
