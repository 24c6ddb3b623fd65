//! Keeps file access off the async runtime.

use std::io;

use futures_util::FutureExt;
use tokio::task::spawn_blocking;

tokio::task_local! {
    /// Set while a future is polled on a thread that may block.
    static MAY_BLOCK: ();
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    if MAY_BLOCK.try_with(|()| ()).is_ok() { work() } else { spawn_blocking(work).await? }
}

/// Runs a series of small local look-ups on one trip to a blocking thread, since the trip costs more than a look-up.
/// From the first wait for anything else, such as a remote machine, it goes on as usual.
pub(crate) async fn in_one_trip<T: Send + 'static>(
    look_ups: impl Future<Output = T> + Send + 'static,
) -> io::Result<T> {
    let mut look_ups = Box::pin(look_ups);
    let trip = spawn_blocking(move || MAY_BLOCK.sync_scope((), || (&mut look_ups).now_or_never()).ok_or(look_ups));
    Ok(match trip.await? {
        Ok(output) => output,
        Err(rest) => rest.await,
    })
}
