//! The ways of issuing reads. Each engine owns its loop; `reader` holds what the loops share.

#[cfg(test)]
mod conformance;
mod files;
mod pacer;
mod prefetch;
mod queued;
mod reader;
mod sync;
mod tokio;
mod window;

pub use files::{expect_files, places_per_thread};
pub use reader::clock;

use crate::dataset::Dataset;
use crate::exit;
use crate::host::counters::{Counters, thread_cpu_seconds};
use crate::meter::Meter;
use crate::plan::Blocks;
use crate::record::{Counts, DataState, DeviceShare, Steady, Trial};
use crate::remedy::Flag;
use crate::settings::{Bounds, Engine, ReadSettings};
use crate::sys::{Aio, Buffers, Features, Ring};
use crate::verify::{PageRules, PageTally};
use anyhow::Result;
use pacer::Pacer;
use reader::Reader;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;
use window::Window;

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

impl Job<'_> {
    /// Among small files, a whole block would be memory that is cleared and never used.
    fn slot_bytes(&self) -> usize {
        let longest = self.lanes.iter().map(|lane| lane.blocks.longest).fold(1, u64::max);
        (longest as usize).next_multiple_of(self.alignment)
    }

    /// What all its threads lock, if they can.
    fn buffer_bytes(&self) -> u64 {
        let each = Buffers::footprint(self.settings.slots(self.settings.depth), self.slot_bytes());
        (each * self.lanes.len()) as u64 * u64::from(self.settings.threads)
    }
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

fn read_share<'a>(
    job: &'a Job,
    lane: &'a Lane,
    thread: u32,
    failed: &'a AtomicBool,
    pacer: Option<&'a Pacer>,
    timer: Timer,
) -> Result<(Reader<'a>, Timing)> {
    let mut reader = Reader::new(job, lane, thread, failed, pacer)?;
    let timing = match job.settings.engine {
        Engine::Sync => sync::run(&mut reader, timer),
        Engine::Uring => queued::uring(&mut reader, timer),
        Engine::Libaio => queued::libaio(&mut reader, timer),
        Engine::TokioUring => tokio::run(&mut reader, timer),
    };
    Ok((reader, timing?))
}

/// `meanwhile` is called as the reading starts, with a function that waits for its end.
pub fn run(job: &Job, counters: &Counters, meanwhile: impl FnOnce(&dyn Fn())) -> Result<Trial> {
    let pacer = job.settings.max_rate.map(Pacer::new);
    let (start_lock, end_lock, failed) = (RwLock::new(()), RwLock::new(()), AtomicBool::new(false));
    let (counted, shares) = std::thread::scope(|scope| -> Result<_> {
        let (hold_start, hold_end) = (start_lock.write(), end_lock.write());
        let ((ready, all_ready), (done, all_done)) = (mpsc::channel(), mpsc::channel());
        let fail = |_: &anyhow::Error| failed.store(true, Ordering::Relaxed);
        let spawn = |(lane, thread)| {
            let timer = Timer {
                start: Checkpoint { arrived: ready.clone(), released: &start_lock },
                end: Checkpoint { arrived: done.clone(), released: &end_lock },
            };
            let (failed, pacer) = (&failed, pacer.as_ref());
            std::thread::Builder::new()
                .spawn_scoped(scope, move || read_share(job, lane, thread, failed, pacer, timer).inspect_err(fail))
        };
        let readers = job.lanes.iter().flat_map(|lane| (0..job.settings.threads).map(move |thread| (lane, thread)));
        let threads: std::io::Result<Vec<_>> = readers.map(spawn).collect();
        let threads = threads
            .map_err(|error| exit::failed(format!("cannot start a reader: {error}"), [Flag::Threads.lower()]))
            .inspect_err(fail)?;
        drop((ready, done));

        all_ready.recv().ok();
        let snapshot = counters.start();
        drop(hold_start);
        meanwhile(&|| all_done.recv().unwrap_or_default());
        all_done.recv().ok();
        let counted = counters.since(&snapshot);
        drop(hold_end);

        let joined =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok((counted, joined.collect::<Result<Vec<_>>>()?))
    })?;
    Ok(combine(job, counted, shares))
}

fn seconds_of(shares: &[(Reader, Timing)]) -> f64 {
    let timings = || shares.iter().map(|(_, timing)| timing);
    let span = timings().map(|timing| timing.end).max().zip(timings().map(|timing| timing.start).min());
    span.map_or(0.0, |(end, start)| (end - start).as_secs_f64())
}

/// Each reader counts at its steady rate, if it has one, for as long as it was at work.
fn steady_of(shares: &[(Reader, Timing)]) -> Option<Steady> {
    let (whole, mut bytes_per_s, mut lengths) = (seconds_of(shares), 0.0, Vec::new());
    for (reader, timing) in shares {
        let at_work = if reader.steady.ran_out_of_time() { whole } else { (timing.end - timing.start).as_secs_f64() };
        // A paced scan has no burst to leave out, and makes good in one part what it lost in another.
        let part = reader
            .steady
            .finish()
            .filter(|_| reader.job.settings.max_rate.is_none())
            .inspect(|part| lengths.push(part.seconds));
        bytes_per_s +=
            part.map_or(reader.meter.bytes() as f64, |part| part.bytes as f64 / part.seconds * at_work) / whole;
    }
    lengths
        .into_iter()
        .reduce(f64::max)
        .map(|seconds| Steady { bytes: (bytes_per_s * seconds).round() as u64, seconds })
}

fn device_share(lane: &Lane, shares: &[(Reader, Timing)]) -> DeviceShare {
    let windows = || shares.iter().map(|(reader, _)| &reader.window);
    DeviceShare {
        name: lane.name.into(),
        bytes: shares.iter().map(|(reader, _)| reader.meter.bytes()).sum(),
        seconds: seconds_of(shares),
        steady: steady_of(shares),
        depth: windows().map(Window::earned_depth).max().unwrap_or(lane.depth),
        filled: windows().filter_map(|window| window.filled).min(),
    }
}

fn combine(job: &Job, counted: Trial, shares: Vec<(Reader, Timing)>) -> Trial {
    let (seconds, steady, readers) = (seconds_of(&shares), steady_of(&shares), shares.len() as f64);
    let devices = job.lanes.iter().zip(shares.chunks(job.settings.threads as usize));
    let devices = devices.map(|(lane, shares)| device_share(lane, shares)).collect();
    let zeros = shares.iter().map(|(reader, _)| reader.zeros).sum();
    let busiest_thread_seconds = shares.iter().map(|(_, timing)| timing.cpu_seconds).reduce(f64::max);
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
            data: DataState { changed_files: cut_short.into(), sparse_bytes: Some(zeros), ..DataState::default() },
            pages: tally.counts(job.dataset, job.pages, job.settings.work),
            devices,
        },
        latency,
        histogram: meter.latency.packed(),
        // Little's law.
        achieved_depth: latency.map(|_| meter.latency.total_seconds() / seconds / readers),
        series: Some(meter.series()),
        steady,
        features,
        ..counted
    }
}
