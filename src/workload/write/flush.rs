//! The strategies for getting dirty pages to storage while the writer runs.

use crate::interrupt::spawn;
use crate::meter::LatencyMeter;
use crate::settings::Flush;
use crate::sys::start_writeback;
use anyhow::Result;
use std::fs::File;
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

/// The background thread passes over the file in this many steps, with a pause before each. A pass takes a second.
const STEPS: u64 = 50;
const PAUSE: Duration = Duration::from_millis(20);

pub struct Flusher<'scope> {
    file: &'scope File,
    file_bytes: u64,
    strategy: Flush,
    unflushed: u64,
    calls: LatencyMeter,
    /// Dropping the sender stops the thread.
    background: Option<(Sender<()>, ScopedJoinHandle<'scope, io::Result<LatencyMeter>>)>,
}

fn timed(calls: &mut LatencyMeter, call: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let start = Instant::now();
    call()?;
    calls.record(start.elapsed().as_nanos() as u64);
    Ok(())
}

/// Starts the write-back of one part of the file after another, until the sender of `stopped` is dropped.
fn sweep(file: &File, file_bytes: u64, stopped: Receiver<()>) -> io::Result<LatencyMeter> {
    let mut calls = LatencyMeter::default();
    let step_bytes = file_bytes.div_ceil(STEPS);
    let mut step = 0;
    while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
        let start = step * step_bytes;
        timed(&mut calls, || start_writeback(file, start..start + step_bytes))?;
        step = (step + 1) % STEPS;
    }
    Ok(calls)
}

impl<'scope> Flusher<'scope> {
    pub fn new(scope: &'scope Scope<'scope, '_>, file: &'scope File, file_bytes: u64, strategy: Flush) -> Result<Self> {
        let mut background = None;
        if strategy == Flush::Background {
            let (running, stopped) = mpsc::channel();
            background = Some((running, spawn(scope, move || sweep(file, file_bytes, stopped))?));
        }
        Ok(Self { file, file_bytes, strategy, unflushed: 0, calls: LatencyMeter::default(), background })
    }

    /// Tells whether the write was followed by a flush, which the writer had to wait for.
    #[inline]
    pub fn wrote(&mut self, bytes: usize) -> io::Result<bool> {
        self.unflushed += bytes as u64;
        match self.strategy {
            Flush::Each => timed(&mut self.calls, || self.file.sync_data())?,
            Flush::After(due) if self.unflushed >= due => {
                self.unflushed = 0;
                timed(&mut self.calls, || start_writeback(self.file, 0..self.file_bytes))?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The latency of the strategy's calls.
    pub fn finish(self) -> io::Result<LatencyMeter> {
        let Some((running, thread)) = self.background else { return Ok(self.calls) };
        drop(running);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
