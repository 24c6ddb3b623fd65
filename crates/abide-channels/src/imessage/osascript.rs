//! Asking Messages to send. The scripts are constant, and what people or models wrote is only ever an argument.

use std::{
    ffi::OsStr,
    fs::{self, File, TryLockError},
    io::{self, Seek, Write},
    path::Path,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::{sleep, timeout},
};

use super::{address::Service, programs::Programs};

/// Less than the outbox allows a send, so that there is time to note the outcome.
const TIME_LIMIT: Duration = Duration::from_secs(45);
const PROBE_TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_ERROR_CHARS: usize = 300;

pub(super) const AUTOMATION_DENIED: i32 = -1743;
pub(super) const TIMED_OUT: i32 = -1712;
pub(super) const NOT_FOUND: i32 = -1728;
pub(super) const WRONG_TYPE: i32 = -1700;

/// Has sends take turns, also with those of processes that have died.
///
/// The script is a file, which the sender locks and `osascript` inherits as its standard input. The lock then lasts
/// until both are gone, so holding it proves that no earlier `osascript` can still send.
#[derive(Default)]
pub(super) struct Turns {
    queue: Arc<Mutex<()>>,
    /// Hands the turn from the preparation of a send to the send.
    reserved: parking_lot::Mutex<Weak<Reservation>>,
}

pub(super) struct Turn {
    script: File,
    _place: OwnedMutexGuard<()>,
}

/// A turn that is freed when this is dropped, unless it was taken.
pub(super) struct Reservation(parking_lot::Mutex<Option<Turn>>);

impl Turns {
    /// Waits for this process's sends, and for up to `patience` for another's.
    pub(super) async fn wait(&self, scratch: &Path, patience: Duration) -> io::Result<Option<Turn>> {
        const PAUSE: Duration = Duration::from_millis(20);
        let place = self.queue.clone().lock_owned().await;
        fs::create_dir_all(scratch)?;
        let path = scratch.join("send.applescript");
        let script = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        for _ in 0..=patience.as_millis() / PAUSE.as_millis() {
            match script.try_lock() {
                Ok(()) => return Ok(Some(Turn { script, _place: place })),
                Err(TryLockError::WouldBlock) => sleep(PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    pub(super) fn reserve(&self, turn: Turn) -> Arc<Reservation> {
        let reservation = Arc::new(Reservation(Some(turn).into()));
        *self.reserved.lock() = Arc::downgrade(&reservation);
        reservation
    }

    pub(super) fn take_reserved(&self) -> Option<Turn> {
        self.reserved.lock().upgrade()?.0.lock().take()
    }
}

/// Whom to send to.
pub(super) enum Target<'a> {
    Chat(&'a str),
    Participant(&'a str, Service),
}

/// What to send.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Text(&'a str),
    File(&'a Path),
}

pub(super) enum Ending {
    /// This proves nothing: Messages reports its failures only in chat.db.
    Done,
    NotStarted(io::Error),
    Failed {
        code: Option<i32>,
        words: String,
    },
}

impl Turn {
    pub(super) async fn run(&mut self, programs: &Programs, target: Target<'_>, payload: Payload<'_>) -> Ending {
        let (recipient, name) = match target {
            Target::Chat(guid) => ("chat id theName".into(), guid),
            Target::Participant(address, service) => {
                let service = match service {
                    Service::Imessage => "iMessage",
                    Service::Rcs => "RCS",
                    Service::Sms => "SMS",
                };
                (format!("participant theName of (1st account whose service type = {service})"), address)
            }
        };
        let (body, argument): (_, &OsStr) = match payload {
            Payload::Text(text) => ("item 2 of argv", text.as_ref()),
            Payload::File(path) => ("POSIX file (item 2 of argv) as alias", path.as_ref()),
        };
        let script = format!(
            "on run argv\n\
             \tset theName to item 1 of argv\n\
             \tset theBody to {body}\n\
             \ttell application \"Messages\" to send theBody to {recipient}\n\
             end run\n"
        );
        // The name comes before the text, so that a text that starts with a dash is past all options.
        self.execute(programs, &script, &[name.as_ref(), argument], TIME_LIMIT).await
    }

    /// Asks Messages something that changes nothing, and needs the same permission as a send.
    pub(super) async fn probe(&mut self, programs: &Programs) -> Ending {
        self.execute(programs, "tell application \"Messages\" to count of chats\n", &[], PROBE_TIME_LIMIT).await
    }

    async fn execute(&mut self, programs: &Programs, script: &str, arguments: &[&OsStr], limit: Duration) -> Ending {
        let mut command = programs.command(&programs.osascript);
        let output = match self.load(script).and_then(|input| command.arg("-").args(arguments).stdin(input).spawn()) {
            Ok(child) => timeout(limit, child.wait_with_output()).await,
            Err(error) => return Ending::NotStarted(error),
        };
        match output {
            Ok(Ok(output)) if output.status.success() => Ending::Done,
            Ok(Ok(output)) => failure(String::from_utf8_lossy(&output.stderr).trim(), output.status),
            Ok(Err(error)) => failure("", error),
            Err(_) => Ending::Failed {
                code: Some(TIMED_OUT),
                words: format!("osascript timed out after {} s", limit.as_secs()),
            },
        }
    }

    fn load(&mut self, script: &str) -> io::Result<File> {
        self.script.set_len(0)?;
        self.script.rewind()?;
        self.script.write_all(script.as_bytes())?;
        self.script.rewind()?;
        self.script.try_clone()
    }
}

/// An error ends in its number, in brackets. Numbers before that may be quoted from the message.
fn failure(stderr: &str, status: impl std::fmt::Display) -> Ending {
    let code = stderr.strip_suffix(')').and_then(|rest| rest.rsplit_once('(')).and_then(|(_, code)| code.parse().ok());
    let start = stderr.char_indices().rev().nth(MAX_ERROR_CHARS).map_or(0, |(start, _)| start);
    let words = if stderr.is_empty() { status.to_string() } else { stderr[start..].into() };
    Ending::Failed { code, words: format!("osascript failed: {words}") }
}
