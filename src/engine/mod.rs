//! The ways of issuing reads. Each engine owns its loop; `reader` holds what the loops share.

#[cfg(test)]
mod conformance;
mod files;
mod prefetch;
mod reader;
mod sync;
mod tokio;
mod uring;

pub use files::places_per_thread;
pub use reader::clock;

use crate::dataset::Dataset;
use crate::exit;
use crate::host::counters::{Counters, thread_cpu_seconds};
use crate::plan::Blocks;
use crate::record::{Counts, DataState, Trial};
use crate::remedy::Flag;
use crate::settings::{Bounds, Engine, ReadSettings};
use crate::sink::{Meter, PageRules, PageTally};
use crate::sys::{Features, Ring};
use anyhow::Result;
use reader::Reader;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;

/// Checks that this kernel lets this process use the engine.
pub fn probe(engine: Engine, sqpoll: bool) -> Result<()> {
    match engine {
        Engine::Sync => Ok(()),
        Engine::Uring | Engine::TokioUring => Ring::probe(sqpoll),
    }
}

/// One trial's reading, shared by its threads.
pub struct Job<'a> {
    pub dataset: &'a Dataset,
    pub blocks: Blocks<'a>,
    pub settings: &'a ReadSettings,
    pub bounds: Bounds,
    pub seed: u64,
    /// Of offsets and lengths; 1 unless the I/O is direct.
    pub alignment: usize,
    /// The most that the kernel fetches for one WILLNEED call.
    pub prefetch_step: u64,
    /// How many files each thread may hold open.
    pub file_places: usize,
    pub pages: Option<&'a PageRules>,
    /// Lets tests turn a result into a short read or an error.
    #[cfg(test)]
    pub tamper: Option<&'a (dyn Fn(usize) -> std::io::Result<usize> + Sync)>,
}

/// A point where threads wait while the counters are read, so that neither setting up nor tearing
/// down is measured. A thread that fails drops it, which counts as arriving.
struct Checkpoint<'a> {
    arrived: Sender<()>,
    released: &'a RwLock<()>,
}

impl Checkpoint<'_> {
    fn wait(self) {
        drop(self.arrived);
        drop(self.released.read());
    }
}

/// Marks the timed part of one thread.
struct Timer<'a> {
    start: Checkpoint<'a>,
    end: Checkpoint<'a>,
}

struct Timing {
    start: Instant,
    end: Instant,
    cpu_seconds: f64,
}

impl Timer<'_> {
    fn time(self, timed: impl FnOnce(Instant) -> Result<()>) -> Result<Timing> {
        let cpu_before = thread_cpu_seconds();
        self.start.wait();
        let start = Instant::now();
        timed(start)?;
        let timing = Timing { start, end: Instant::now(), cpu_seconds: thread_cpu_seconds() - cpu_before };
        self.end.wait();
        Ok(timing)
    }
}

fn read_share<'a>(job: &'a Job, thread: u32, failed: &'a AtomicBool, timer: Timer) -> Result<(Reader<'a>, Timing)> {
    let mut reader = Reader::new(job, thread, failed)?;
    let timing = match job.settings.engine {
        Engine::Sync => sync::run(&mut reader, timer),
        Engine::Uring => uring::run(&mut reader, timer),
        Engine::TokioUring => tokio::run(&mut reader, timer),
    };
    Ok((reader, timing?))
}

pub fn run(job: &Job, counters: &Counters) -> Result<Trial> {
    let (start_lock, end_lock, failed) = (RwLock::new(()), RwLock::new(()), AtomicBool::new(false));
    let (counted, shares) = std::thread::scope(|scope| -> Result<_> {
        let (hold_start, hold_end) = (start_lock.write(), end_lock.write());
        let ((ready, all_ready), (done, all_done)) = (mpsc::channel(), mpsc::channel());
        let fail = |_: &anyhow::Error| failed.store(true, Ordering::Relaxed);
        let spawn = |thread| {
            let timer = Timer {
                start: Checkpoint { arrived: ready.clone(), released: &start_lock },
                end: Checkpoint { arrived: done.clone(), released: &end_lock },
            };
            let failed = &failed;
            std::thread::Builder::new()
                .spawn_scoped(scope, move || read_share(job, thread, failed, timer).inspect_err(fail))
        };
        let threads: std::io::Result<Vec<_>> = (0..job.settings.threads).map(spawn).collect();
        let threads = threads
            .map_err(|error| exit::failed(format!("cannot start a reader: {error}"), [Flag::Threads.lower()]))
            .inspect_err(fail)?;
        drop((ready, done));

        all_ready.recv().ok();
        let snapshot = counters.start();
        drop(hold_start);
        all_done.recv().ok();
        let counted = counters.since(&snapshot);
        drop(hold_end);

        let joined =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok((counted, joined.collect::<Result<Vec<_>>>()?))
    })?;
    Ok(combine(job, counted, shares))
}

fn combine(job: &Job, counted: Trial, shares: Vec<(Reader, Timing)>) -> Trial {
    let timings = || shares.iter().map(|(_, timing)| timing);
    let span = timings().map(|timing| timing.end).max().zip(timings().map(|timing| timing.start).min());
    let seconds = span.map_or(0.0, |(end, start)| (end - start).as_secs_f64());
    let steady = shares.first().and_then(|(reader, _)| reader.steady.finish()).filter(|_| shares.len() == 1);
    let busiest_thread_seconds = timings().map(|timing| timing.cpu_seconds).reduce(f64::max);
    let (mut meter, mut tally, mut features, mut cut_short) =
        (Meter::default(), PageTally::default(), Features::default(), false);
    for (reader, _) in shares {
        meter.merge(reader.meter);
        tally.merge(reader.pages.map(|work| work.tally).unwrap_or_default());
        features.merge(reader.features);
        cut_short |= reader.cut_short;
    }
    let latency = meter.latency.summary();
    Trial {
        bytes: meter.bytes(),
        requests: Some(meter.latency.count()),
        seconds,
        busiest_thread_seconds,
        counts: Counts::Read {
            data: DataState { changed_files: cut_short.into(), ..DataState::default() },
            pages: tally.counts(job.dataset, job.settings.work),
        },
        latency,
        histogram: meter.latency.packed(),
        // Little's law.
        achieved_depth: latency.map(|_| meter.latency.total_seconds() / seconds / f64::from(job.settings.threads)),
        series: Some(meter.series()),
        steady,
        features,
        ..counted
    }
}
