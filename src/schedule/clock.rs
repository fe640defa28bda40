//! The time of a run, which all its parts share.

use crate::host::sentry::Sentry;
use crate::record::DeviceWaits;
use std::time::{Duration, Instant};

/// Tests replace the real clock with that of a simulated disk.
pub trait Clock {
    /// The time since the run began.
    fn now(&self) -> Duration;

    /// How much of that time the whole machine was seen to be paused.
    fn paused(&self) -> Duration {
        Duration::ZERO
    }

    /// The times in which each disk that is watched was seen to finish nothing.
    fn waits(&self) -> Vec<DeviceWaits> {
        Vec::new()
    }
}

impl Clock for Sentry {
    fn now(&self) -> Duration {
        self.start.elapsed()
    }

    fn paused(&self) -> Duration {
        self.paused()
    }

    fn waits(&self) -> Vec<DeviceWaits> {
        self.waits()
    }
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
