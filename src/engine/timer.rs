//! Times each thread's reading, apart from its setting up and tearing down.

use crate::host::counters::thread_cpu_seconds;
use anyhow::Result;
use std::sync::RwLock;
use std::sync::mpsc::Sender;
use std::time::Instant;

/// A point where threads wait while the counters are read, so that neither setting up nor tearing
/// down is measured. A thread that fails drops it, which counts as arriving.
pub struct Checkpoint<'a> {
    /// A thread says that it has arrived by dropping this.
    pub arrived: Sender<()>,
    /// The thread that reads the counters holds this for writing until it has done so.
    pub released: &'a RwLock<()>,
}

impl Checkpoint<'_> {
    fn wait(self) {
        drop(self.arrived);
        drop(self.released.read());
    }
}

/// Marks the timed part of one thread.
pub struct Timer<'a> {
    pub start: Checkpoint<'a>,
    pub end: Checkpoint<'a>,
}

pub struct Timing {
    pub start: Instant,
    pub end: Instant,
    pub cpu_seconds: f64,
}

impl Timer<'_> {
    pub fn time(self, timed: impl FnOnce(Instant) -> Result<()>) -> Result<Timing> {
        let cpu_before = thread_cpu_seconds();
        self.start.wait();
        let start = Instant::now();
        timed(start)?;
        let timing = Timing { start, end: Instant::now(), cpu_seconds: thread_cpu_seconds() - cpu_before };
        self.end.wait();
        Ok(timing)
    }
}
