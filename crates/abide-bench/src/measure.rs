use std::{
    fmt,
    path::Path,
    time::{Instant, SystemTime},
};

use anyhow::{Context, Result};
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde_json::{Map, Value};

const MIB: f64 = (1 << 20) as f64;

/// What a workload measured. It displays as one line of JSON.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct Figures(pub(crate) Map<String, Value>);

impl Figures {
    pub(crate) fn with(mut self, key: &str, value: f64) -> Self {
        let four_digits = format!("{value:.3e}").parse().unwrap_or(value);
        self.0.insert(key.into(), four_digits.into());
        self
    }

    /// The figures' names, in order.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// One figure.
    pub fn get(&self, key: &str) -> Option<f64> {
        self.0.get(key)?.as_f64()
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::Object(self.0.clone()).fmt(f)
    }
}

/// The result of `work`, and how many milliseconds it took.
pub(crate) async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work.await?, start.elapsed().as_secs_f64() * 1000.0))
}

/// The result of `work`, and how many milliseconds of processor time all threads used meanwhile.
pub(crate) async fn metered<T>(work: impl Future<Output = Result<T>>) -> Result<(T, f64)> {
    let before = cpu_seconds()?;
    Ok((work.await?, (cpu_seconds()? - before) * 1000.0))
}

pub(crate) fn quantile(values: &[f64], q: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted.get((values.len().saturating_sub(1) as f64 * q) as usize).copied().unwrap_or(f64::NAN)
}

pub(crate) fn disk_bytes(path: &Path) -> Result<u64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len());
    }
    path.read_dir()?.map(|entry| disk_bytes(&entry?.path())).sum()
}

pub(crate) fn cpu_seconds() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

pub(crate) fn peak_rss_mb() -> Result<f64> {
    let unit = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };
    Ok(getrusage(UsageWho::RUSAGE_SELF)?.max_rss() as f64 * unit / MIB)
}

pub(crate) fn rss_mb() -> Result<f64> {
    Ok(memory_stats::memory_stats().context("cannot read this process's memory use")?.physical_mem as f64 / MIB)
}

/// A time that two processes can compare.
pub(crate) fn wall_ms() -> Result<f64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64() * 1000.0)
}
