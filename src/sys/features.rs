//! Which optional kernel features a trial got, and why it missed the others.

use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

/// The kernel frees a closed ring within tens of milliseconds, so a longer shortage has another cause.
const UNLOCK_PATIENCE: Duration = Duration::from_secs(1);
const UNLOCK_POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Features {
    pub used: BTreeSet<String>,
    /// Each missing feature, with the cause and the remedy.
    pub unavailable: BTreeMap<String, String>,
}

impl Features {
    /// Records the outcome of asking for `feature`, and tells whether it was granted.
    pub fn note(&mut self, feature: &str, outcome: Result<(), String>) -> bool {
        match outcome {
            Ok(()) => {
                self.used.insert(feature.into());
            }
            Err(reason) => {
                self.unavailable.insert(feature.into(), reason);
            }
        }
        self.used.contains(feature)
    }

    /// Adds the features of another thread. A feature counts as used only if no thread missed it.
    pub fn merge(&mut self, other: Self) {
        self.used.extend(other.used);
        self.unavailable.extend(other.unavailable);
        self.used.retain(|feature| !self.unavailable.contains_key(feature));
    }

    /// Registers buffers by calling `register`, where all threads together lock `total_bytes`.
    pub fn register_buffers(&mut self, total_bytes: u64, mut register: impl FnMut() -> io::Result<()>) -> bool {
        let limit = getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX);
        let outcome = if total_bytes < limit { retry_while_memory_is_locked(register) } else { register() };
        let reason = |error: io::Error| match error.raw_os_error() {
            Some(libc::ENOMEM) => format!(
                "the buffers need {} KiB of locked memory, and this user's limit of {} KiB has no room for them; \
                 raise `ulimit -l`",
                total_bytes / 1024,
                limit / 1024
            ),
            _ => format!("the kernel answered: {error}; a newer kernel may allow it"),
        };
        self.note("registered-buffers", outcome.map_err(reason))
    }
}

/// Whether this process may lock so much memory, as registered buffers need.
pub fn may_lock(bytes: u64) -> bool {
    let is_exempt = capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::IPC_LOCK));
    is_exempt || bytes < getrlimit(Resource::Memlock).current.unwrap_or(u64::MAX)
}

/// The kernel gives back the locked memory of a closed ring a little later. Waiting for that keeps
/// quick trials near the limit from getting different features.
pub fn retry_while_memory_is_locked<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.raw_os_error() == Some(libc::ENOMEM) && start.elapsed() < UNLOCK_PATIENCE => {
                std::thread::sleep(UNLOCK_POLL);
            }
            outcome => return outcome,
        }
    }
}
