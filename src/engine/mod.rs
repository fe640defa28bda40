//! The ways of issuing reads. Each engine owns its loop; `reader` holds what the loops share.

mod combine;
#[cfg(test)]
mod conformance;
mod files;
mod pacer;
mod pin;
mod postgres;
mod prefetch;
mod queued;
mod reader;
mod sync;
mod timer;
mod tokio;
mod window;

pub use files::{expect_files, file_slots_per_thread};
pub use reader::clock;

use crate::dataset::Dataset;
use crate::host::counters::Counters;
use crate::meter::Gauge;
use crate::plan::Blocks;
use crate::record::Trial;
use crate::settings::{Bounds, Engine, ReadSettings};
use crate::sys::{Aio, Buffers, Ring};
use crate::verify::PageRules;
use anyhow::Result;
use pacer::Pacer;
use reader::Reader;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{RwLock, mpsc};
use timer::{Checkpoint, Timer, Timing};

/// Checks that this kernel lets this process use the engine.
pub fn probe(engine: Engine, sqpoll: bool) -> Result<()> {
    match engine {
        Engine::Sync => Ok(()),
        Engine::Uring | Engine::TokioUring => Ring::probe(sqpoll),
        Engine::Libaio => Aio::probe(),
    }
}

/// One device's part of a trial. It has its own threads, and so its own window.
pub struct Lane<'a> {
    pub name: &'a str,
    pub blocks: Blocks<'a>,
    /// Its share of the runs to read.
    pub count: Option<u64>,
    pub depth: u32,
    /// What the depth may grow to during the trial.
    pub most_depth: u32,
}

/// One trial's reading, shared by its threads.
pub struct Job<'a> {
    pub dataset: &'a Dataset,
    pub lanes: Vec<Lane<'a>>,
    pub settings: &'a ReadSettings,
    pub bounds: Bounds,
    pub seed: u64,
    /// Offsets and lengths must be multiples of this. It is 1 unless the I/O is direct.
    pub alignment: usize,
    /// The most that the kernel fetches for one WILLNEED call.
    pub prefetch_step: u64,
    /// How many files each thread may hold open.
    pub file_slots: usize,
    /// The CPU to keep the reader on, which is the one that takes the disk's interrupts.
    pub pin_to: Option<usize>,
    pub pages: Option<&'a PageRules>,
    /// Through this another thread follows the trial, and may end it.
    pub gauge: Option<&'a Gauge>,
    /// Lets tests turn a result into a short read or an error.
    #[cfg(test)]
    pub tamper: Option<&'a (dyn Fn(usize) -> std::io::Result<usize> + Sync)>,
}

impl Job<'_> {
    /// The size of one buffer, which is that of the longest request. Among small files, a whole block would be
    /// memory that is cleared and never used.
    fn slot_bytes(&self) -> usize {
        if self.settings.postgres.is_some() {
            return self.settings.block_size as usize;
        }
        let longest = self.lanes.iter().map(|lane| lane.blocks.longest).fold(1, u64::max);
        (longest as usize).next_multiple_of(self.alignment)
    }

    /// The size of the buffers of all the threads together, which they lock in memory if they can.
    fn buffer_bytes(&self) -> u64 {
        let each = Buffers::footprint(self.settings.slots(self.settings.depth), self.slot_bytes());
        (each * self.lanes.len()) as u64 * u64::from(self.settings.threads)
    }
}

/// What one thread read, and when.
struct Share<'a> {
    reader: Reader<'a>,
    timing: Timing,
}

fn read_share<'a>(
    job: &'a Job,
    lane: &'a Lane,
    thread: u32,
    failed: &'a AtomicBool,
    pacer: Option<&'a Pacer>,
    scan: Option<&postgres::Scan>,
    timer: Timer,
) -> Result<Share<'a>> {
    if let Some(scan) = scan {
        // Any process may come to any file, so each opens them as a lone reader would.
        let mut reader = Reader::new(job, lane, 0, failed, None)?;
        let timing = postgres::run(&mut reader, scan, thread, timer)?;
        reader.finish();
        return Ok(Share { reader, timing });
    }
    let mut reader = Reader::new(job, lane, thread, failed, pacer)?;
    let timing = match job.settings.engine {
        Engine::Sync => sync::run(&mut reader, timer),
        Engine::Uring => queued::uring(&mut reader, timer),
        Engine::Libaio => queued::libaio(&mut reader, timer),
        Engine::TokioUring => tokio::run(&mut reader, timer),
    };
    reader.finish();
    Ok(Share { reader, timing: timing? })
}

/// Runs one trial. `meanwhile` is called as the reading starts, with a function that waits for its end.
///
/// Every thread sets itself up and waits at a first checkpoint. This thread then reads the counters and lets them go.
/// When they have all reached a second checkpoint, it reads the counters again and lets them tear down.
pub fn run(job: &Job, counters: &Counters, meanwhile: impl FnOnce(&dyn Fn())) -> Result<Trial> {
    let pacer = job.settings.max_rate.map(Pacer::new);
    let failed = AtomicBool::new(false);
    let (start_lock, end_lock) = (RwLock::new(()), RwLock::new(()));
    let mut scans = Vec::new();
    for lane in &job.lanes {
        scans.push(job.settings.postgres.map(|server| postgres::Scan::new(job, lane, server)));
    }
    std::thread::scope(|scope| {
        let (hold_start, hold_end) = (start_lock.write(), end_lock.write());
        // Nothing is ever sent on these channels. `recv` returns when every thread has dropped its sender.
        let (ready, all_ready) = mpsc::channel();
        let (done, all_done) = mpsc::channel();
        let mut threads = Vec::new();
        for (lane, scan) in job.lanes.iter().zip(&scans) {
            for thread in 0..job.settings.threads {
                let timer = Timer {
                    start: Checkpoint { arrived: ready.clone(), released: &start_lock },
                    end: Checkpoint { arrived: done.clone(), released: &end_lock },
                };
                let (failed, pacer) = (&failed, pacer.as_ref());
                let read = move || {
                    let share = read_share(job, lane, thread, failed, pacer, scan.as_ref(), timer);
                    if share.is_err() {
                        failed.store(true, Ordering::Relaxed);
                    }
                    share
                };
                match crate::interrupt::spawn(scope, read) {
                    Ok(handle) => threads.push(handle),
                    Err(error) => {
                        failed.store(true, Ordering::Relaxed);
                        return Err(error);
                    }
                }
            }
        }
        drop((ready, done));

        all_ready.recv().ok();
        let snapshot = counters.start();
        drop(hold_start);
        meanwhile(&|| all_done.recv().unwrap_or_default());
        all_done.recv().ok();
        let counted = counters.since(&snapshot);
        drop(hold_end);

        let mut shares = Vec::new();
        for thread in threads {
            shares.push(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(combine::trial(job, counted, shares))
    })
}
