//! What a server does for the store on the side.

use std::{convert::Infallible, time::Duration};

use abide::{
    Harness,
    core::{Clock, SystemClock},
    operations::Pruned,
};

use crate::{commands::prune::describe, setup::Period, terminal};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Prunes now, and then daily, or more often for a short period. Without a period it only finishes interrupted erasures.
pub(super) async fn keep_pruning(harness: &Harness, period: Option<Period>) -> Infallible {
    if let Err(error) = harness.finish_erasures().await {
        terminal::warning(format_args!("An interrupted erasure could not be finished: {error}"));
    }
    loop {
        let Some(Period(period)) = period else { std::future::pending().await };
        match harness.prune(period).await {
            Ok(pruned) if pruned == Pruned::default() => {}
            Ok(pruned) => terminal::note(describe(pruned)),
            Err(error) => terminal::warning(format_args!("Retention failed, and will be tried again: {error}")),
        }
        // Timers stand still while a laptop sleeps, and the time of day may be set back.
        let pause = (period / 4).min(DAY);
        let _ = tokio::time::timeout(pause, SystemClock.sleep_until(harness.now() + pause)).await;
    }
}
