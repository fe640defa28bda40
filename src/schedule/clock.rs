//! The time of a run, which all its parts share.

use std::time::{Duration, Instant};

/// Tests replace the real clock with that of a simulated disk.
pub trait Clock {
    /// The time since the run began.
    fn now(&self) -> Duration;
}

impl Clock for Instant {
    fn now(&self) -> Duration {
        self.elapsed()
    }
}

#[cfg(test)]
impl Clock for std::cell::Cell<Duration> {
    fn now(&self) -> Duration {
        self.get()
    }
}
