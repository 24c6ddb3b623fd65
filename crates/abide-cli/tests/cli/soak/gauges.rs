//! What the server holds. Work in flight makes each figure jump about, whereas a leak raises its lowest value.

use std::{array, fmt, fs, path::Path};

use super::clients::TOKEN;
use crate::{
    listening::{Listening, client_of},
    world::World,
};

/// Each gauge, and how much it may rise and still be level.
const GAUGES: [(&str, u64); 8] = [
    // SQLite's page caches fill as the store grows.
    ("memory KiB", 6 << 10),
    // How many fit in the cache depends on their sizes. Without eviction, there would be hundreds more.
    ("trees", 30),
    ("handles", 6),
    ("threads", 6),
    ("children", 2),
    ("watchers", 2),
    ("files", 2),
    // It grows to the size at which it is checkpointed.
    ("log KiB", 8 << 10),
];

#[derive(Clone, Copy)]
pub(super) struct Gauges([u64; GAUGES.len()]);

impl Gauges {
    pub(super) async fn read(world: &World, server: &Listening) -> Self {
        let request = client_of(&server.address).get(format!("{}/metrics", server.url())).bearer_auth(TOKEN);
        let metrics = request.send().await.unwrap().text().await.unwrap();
        let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
        Self([
            figure(&status, "RssAnon:").unwrap(),
            figure(&metrics, "abide_resident_trees").unwrap(),
            figure(&metrics, "process_open_fds").unwrap(),
            figure(&status, "Threads:").unwrap(),
            children(world, server.process.id()),
            figure(&metrics, "abide_watchers").unwrap(),
            files(&world.path("home")) + files(&world.path("tmp")),
            figure(&metrics, "abide_store_log_bytes").unwrap_or(0) >> 10,
        ])
    }

    pub(super) fn lowest(samples: &[Self]) -> Self {
        Self(array::from_fn(|gauge| samples.iter().map(|sample| sample.0[gauge]).min().unwrap()))
    }

    pub(super) fn assert_level_with(self, earlier: Self) {
        for (((name, slack), now), before) in GAUGES.into_iter().zip(self.0).zip(earlier.0) {
            assert!(now <= before + slack, "{name} rose from {before} to {now}");
        }
    }

    pub(super) fn heading() -> String {
        GAUGES.map(|(name, _)| format!("{name:>12}")).concat()
    }
}

impl fmt::Display for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|value| write!(f, "{value:12}"))
    }
}

/// The number on the line that starts with this word.
fn figure(lines: &str, name: &str) -> Option<u64> {
    let mut words = lines.lines().map(str::split_whitespace);
    words.find_map(|mut words| words.next().filter(|word| *word == name).and(words.next()))?.parse().ok()
}

/// The server's children, zombies included, and whatever earlier servers left running in the working directory.
fn children(world: &World, server: u32) -> u64 {
    let work = world.path("work").canonicalize().unwrap();
    let is_counted = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        figure(&status, "PPid:") == Some(server.into())
            || *process != server && fs::read_link(format!("/proc/{process}/cwd")).is_ok_and(|cwd| cwd == work)
    };
    let processes = fs::read_dir("/proc").unwrap().flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    processes.filter(is_counted).count() as u64
}

fn files(directory: &Path) -> u64 {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| 1 + files(&entry.path())).sum()
}
