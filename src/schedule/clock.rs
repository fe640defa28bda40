//! The time of a run, which all its parts share.

use std::fmt;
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

/// The error that ends whatever asks for a trial after its deadline. `Scheduler::until` turns it into a normal end.
#[derive(Debug)]
pub struct OutOfTime;

impl fmt::Display for OutOfTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the time ran out")
    }
}

impl std::error::Error for OutOfTime {}
