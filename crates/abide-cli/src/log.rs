//! Abide's own events and spans, on standard error. Other libraries' are left out, since they may hold content.

use std::{env, io};

use anyhow::Result;
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt::format::FmtSpan,
    layer::SubscriberExt,
    util::SubscriberInitExt,
};

use crate::exit::misuse;

/// Starts to log at the level of `ABIDE_LOG`. Without that, only a server logs.
pub(crate) fn start(serves: bool) -> Result<()> {
    let level = match env::var("ABIDE_LOG").ok().filter(|level| !level.is_empty()) {
        Some(level) => level.parse().map_err(|_| misuse("ABIDE_LOG must be off, error, warn, info, debug or trace"))?,
        None if serves => LevelFilter::INFO,
        None => return Ok(()),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let registry = tracing_subscriber::registry().with(lines.with_span_events(FmtSpan::CLOSE));
    Ok(registry.with(Targets::new().with_target("abide", level)).try_init()?)
}
