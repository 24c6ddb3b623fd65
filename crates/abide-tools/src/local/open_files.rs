//! The limit on open files. Each running command takes several, and a shell on macOS allows only 256.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each is tried in turn. macOS refuses more than the last, whatever its hard limit says.
const WANTED: [u64; 3] = [1 << 20, 1 << 16, 10_240];

static ORIGINAL: OnceLock<Rlimit> = OnceLock::new();

/// Lets this process open as many files as the system allows it. Call it once, at start.
///
/// Commands still get the limit that the process began with, since some programs break under a high one.
pub fn raise_open_file_limit() {
    let original = *ORIGINAL.get_or_init(|| getrlimit(Resource::Nofile));
    let allowed = WANTED.into_iter().map(|wanted| wanted.min(original.maximum.unwrap_or(u64::MAX)));
    for limit in allowed.filter(|limit| original.current.is_some_and(|current| current < *limit)) {
        if setrlimit(Resource::Nofile, Rlimit { current: Some(limit), ..original }).is_ok() {
            return;
        }
    }
}

/// The limit for commands, if that is not this process's own.
pub(super) fn original_limit() -> Option<Rlimit> {
    ORIGINAL.get().copied()
}
