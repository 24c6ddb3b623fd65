//! Signals. The first asks the command to stop, and a second ends the process, which is as safe as any crash.

use std::{io, mem, process, ptr, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
    time::timeout,
};

use crate::terminal;

/// How long stopping may take, should the store or standard output be stuck.
const PATIENCE: Duration = Duration::from_secs(15);

/// How long stopping may take without a word.
const NOTICEABLE: Duration = Duration::from_secs(1);

/// How the process was asked to stop.
pub(crate) enum Stop {
    /// Ctrl-C.
    Interrupt,
    /// SIGTERM or SIGHUP.
    Terminate,
}

/// Turns a write past the file size limit from a sudden death into an error, as on a full disk.
pub(crate) fn survive_size_limit() -> io::Result<()> {
    signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())).map(drop)
}

/// Starts to catch signals now, and gives a future of the first.
pub(crate) fn catch() -> io::Result<impl Future<Output = Stop>> {
    let mut signals = Signals {
        interrupt: signal(SignalKind::interrupt())?,
        terminate: signal(SignalKind::terminate())?,
        hangup: (!ignores_hangup()).then(|| signal(SignalKind::hangup())).transpose()?,
    };
    let (send, first) = oneshot::channel();
    tokio::spawn(async move {
        let _ = send.send(signals.next().await);
        // A closing terminal can send two hangups, so only Ctrl-C cuts stopping short.
        if timeout(NOTICEABLE, signals.interrupt.recv()).await.is_err() {
            tokio::task::spawn_blocking(|| terminal::note("Stopping. Press Ctrl-C to exit at once."));
            let _ = timeout(PATIENCE, signals.interrupt.recv()).await;
        }
        process::exit(1);
    });
    Ok(async {
        let stop = first.await.unwrap_or(Stop::Terminate);
        if let Stop::Interrupt = stop {
            terminal::after_echo();
        }
        stop
    })
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Option<Signal>,
}

impl Signals {
    async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.interrupt.recv() => Stop::Interrupt,
            _ = self.terminate.recv() => Stop::Terminate,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Stop::Terminate,
        }
    }
}

/// Whether the process was started by `nohup`, which catching SIGHUP would undo.
#[expect(unsafe_code, reason = "neither Tokio nor rustix tells how a signal is handled")]
fn ignores_hangup() -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGHUP, ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
