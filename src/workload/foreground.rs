//! The queries that a scan competes with: random page reads and commits, on a schedule of their own.
//!
//! The loop is open. A request's time is fixed beforehand and its latency runs from that time, so a stall also
//! counts against every request that it held back.

use super::commit::{Committer, Log};
use crate::dataset::Span;
use crate::meter::LatencyMeter;
use crate::plan::{Blocks, Plan, extents};
use crate::record::{StreamTrial, Streams, Trial};
use crate::settings::{CommitSettings, Io, Order, Pattern};
use crate::volume::Volume;
use crate::{exit, interrupt, limits};
use anyhow::Result;
use memmap2::MmapMut;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// The first request waits this long, for the threads to start and for the scan to fill its queue.
const LEAD_IN: Duration = Duration::from_millis(20);
/// The reads come from this many files at most, so that the scan keeps nearly all the descriptors.
const MOST_FILES: u64 = 64;
/// There is one worker for this many reads a second. Requests then wait for the disk, not for a worker, up to a
/// latency of 125 ms.
const READS_PER_WORKER: u64 = 8;
/// Even a low rate has bursts, and even a high one must not use up the limit on threads.
const FEWEST_WORKERS: u64 = 32;
const MOST_WORKERS: u64 = 512;
/// Each read of a batch takes a thread, and this many are enough to gauge a disk.
const LARGEST_BATCH: u64 = 128;
/// Requests that still wait this long after a trial's end are given up, since a backlog can take minutes to serve.
const GRACE: Duration = Duration::from_millis(200);

type ReadBlock<'a> = dyn Fn(&mut MmapMut) -> io::Result<()> + Sync + 'a;

pub struct Foreground {
    /// Each is open for direct reads, so that no cache hides the disk, and has the span of the same index.
    files: Vec<File>,
    spans: Vec<Span>,
    block_size: u64,
    log: Option<Log>,
    pub per_second: Streams<u64>,
}

#[derive(Clone, Copy)]
enum Arrivals {
    /// Requests arrive as a Poisson process with this seed. What is due by the end counts, however late.
    Random(u64),
    /// Requests arrive at random too, but one request serves all that are due, as one flush of WAL does.
    Grouped(u64),
    /// Requests are evenly spaced, to see what rate is sustained. What is left at the end is dropped.
    Even,
}

impl Arrivals {
    fn seed(self) -> u64 {
        match self {
            Self::Random(seed) | Self::Grouped(seed) => seed,
            Self::Even => 0,
        }
    }
}

/// The schedule of one kind of request, which its workers share.
struct Stream {
    arrivals: Arrivals,
    per_second: f64,
    start: Instant,
    state: Mutex<State>,
    ended: Condvar,
}

struct State {
    random: fastrand::Rng,
    next_due: Duration,
    last_served: Duration,
    end: Option<Duration>,
    latency: LatencyMeter,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stream {
    fn new(per_second: u64, arrivals: Arrivals) -> Self {
        let random = fastrand::Rng::with_seed(arrivals.seed());
        let state =
            State { random, next_due: LEAD_IN, last_served: LEAD_IN, end: None, latency: LatencyMeter::default() };
        let stream = Self {
            arrivals,
            per_second: per_second as f64,
            start: Instant::now(),
            state: state.into(),
            ended: Condvar::new(),
        };
        stream.take_arrival(&mut locked(&stream.state));
        stream
    }

    /// Returns when the next request is due, and draws the time of the one after it.
    fn take_arrival(&self, state: &mut State) -> Duration {
        let gap = match self.arrivals {
            Arrivals::Even => 1.0,
            // The gaps of a Poisson process have an exponential distribution.
            Arrivals::Random(_) | Arrivals::Grouped(_) => -(1.0 - state.random.f64()).ln(),
        };
        let later = state.next_due + Duration::from_secs_f64(gap / self.per_second);
        std::mem::replace(&mut state.next_due, later)
    }

    /// Takes every arrival that is already due.
    fn take_backlog(&self, dues: &mut Vec<Duration>) {
        let mut state = locked(&self.state);
        while state.next_due < state.end.unwrap_or(self.start.elapsed()) {
            dues.push(self.take_arrival(&mut state));
        }
    }

    fn end(&self) {
        locked(&self.state).end.get_or_insert(self.start.elapsed());
        self.ended.notify_all();
    }

    fn is_long_over(&self) -> bool {
        locked(&self.state).end.is_some_and(|end| self.start.elapsed() > end + GRACE)
    }

    /// Takes the next arrival and waits for its time. `None` once the trial is over.
    fn next(&self) -> Option<Duration> {
        let mut state = locked(&self.state);
        let due = self.take_arrival(&mut state);
        loop {
            let is_dropped = state.end.is_some_and(|end| due >= end || matches!(self.arrivals, Arrivals::Even));
            if is_dropped || interrupt::received().is_some() {
                return None;
            }
            let Some(left) = due.checked_sub(self.start.elapsed()) else { return Some(due) };
            state = self.ended.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Has `workers` serve requests until `meanwhile` returns, or calls the function that it is given.
    fn run<W: Send>(
        &self,
        workers: Vec<W>,
        request: impl Fn(&mut W) -> io::Result<()> + Sync,
        meanwhile: impl FnOnce(&dyn Fn()),
    ) -> Result<StreamTrial> {
        let serve = |mut worker: W| {
            // The kernel would otherwise wake it up to 50 µs late, which is as long as a fast disk takes.
            rustix::thread::set_current_timer_slack(1.try_into().ok())?;
            while let Some(due) = self.next() {
                let mut dues = vec![due];
                if self.is_long_over() {
                    // The whole backlog is given up. Each request in it counts with the wait of the oldest, since its
                    // own wait so far would flatter the scan.
                    self.take_backlog(&mut dues);
                    dues.fill(due);
                } else {
                    if matches!(self.arrivals, Arrivals::Grouped(_)) {
                        self.take_backlog(&mut dues);
                    }
                    request(&mut worker)?;
                }
                let now = self.start.elapsed();
                let mut state = locked(&self.state);
                for due in dues {
                    state.latency.record((now - due).as_nanos() as u64);
                }
                state.last_served = now;
            }
            Ok(())
        };
        super::on_threads(workers, serve, || {
            meanwhile(&|| self.end());
            self.end();
        })?;
        let State { latency, end, last_served, .. } = &*locked(&self.state);
        let seconds = (end.unwrap_or_default().max(*last_served) - LEAD_IN).as_secs_f64();
        Ok(StreamTrial { requests: latency.count(), seconds, latency: latency.summary(), histogram: latency.packed() })
    }
}

fn workers_for(reads_per_second: u64) -> u64 {
    (reads_per_second / READS_PER_WORKER).clamp(FEWEST_WORKERS, MOST_WORKERS)
}

fn buffers(count: u64, size: u64) -> io::Result<Vec<MmapMut>> {
    (0..count).map(|_| MmapMut::map_anon(size as usize)).collect()
}

impl Foreground {
    /// The caller sets `per_second` afterwards, when it knows what the disk sustains.
    pub fn new(volume: &Volume, log: Option<Log>) -> Result<Self> {
        volume.supports(Io::Direct).map_err(|error| {
            exit::refusal!(
                "{error}, and cached reads would say nothing about the disk; put the data on a filesystem that does"
            )
        })?;
        let (mut files, mut spans) = (Vec::new(), Vec::new());
        for (span, _) in extents::representatives(&volume.dataset.spans, MOST_FILES) {
            if let Some(file) = volume.dataset.files[span.file].open(true)? {
                spans.push(Span { file: files.len(), ..span });
                files.push(file);
            }
        }
        if files.is_empty() {
            exit::refuse!("the files are empty, so there is nothing to read; name a large table");
        }
        Ok(Self { files, spans, block_size: volume.smallest_read(Io::Direct), log, per_second: Streams::default() })
    }

    /// Gives `work` a function that reads the next random block of this size into a buffer.
    fn reading<T>(&self, size: u64, seed: u64, work: impl FnOnce(&ReadBlock) -> Result<T>) -> Result<T> {
        let blocks = Blocks::new(&self.spans, size);
        let order = Order { pattern: Pattern::Random, run_length: 1, threads: 1 };
        let plan = Mutex::new(Plan::new(&blocks, order, Some(limits::COUNT), seed, 0));
        let read = |buffer: &mut MmapMut| {
            let request = locked(&plan).next().unwrap_or_default();
            self.files[request.file].read_at(buffer, request.offset).map(drop)
        };
        work(&read).map_err(|error| {
            if crate::exit::is_foreseen(&error) { error } else { error.context("a read of the foreground failed") }
        })
    }

    fn reads(
        &self,
        per_second: u64,
        workers: u64,
        arrivals: Arrivals,
        meanwhile: impl FnOnce(&dyn Fn()),
    ) -> Result<StreamTrial> {
        let buffers = buffers(workers, self.block_size)?;
        self.reading(self.block_size, !arrivals.seed(), |read| {
            Stream::new(per_second, arrivals).run(buffers, read, meanwhile)
        })
    }

    /// A rate of reads of this size, each second, that the disk can give at the least. It comes from ever larger batches,
    /// until `wanted` reads are known to take less than `time`, or the disk is full. No batch can take much over `time`.
    fn gauge(&self, size: u64, wanted: u64, time: Duration) -> Result<f64> {
        self.reading(size, fastrand::u64(..), |read| {
            let mut batch = 1;
            loop {
                let start = Instant::now();
                super::on_threads(buffers(batch, size)?, |mut buffer| read(&mut buffer), || ())?;
                let per_second = batch as f64 / start.elapsed().as_secs_f64();
                let affordable = (per_second * time.as_secs_f64()) as u64;
                let next = affordable.min(LARGEST_BATCH);
                if affordable >= wanted || next < 2 * batch {
                    return Ok(per_second);
                }
                batch = next;
            }
        })
    }

    /// A rate that the idle disk can give to a scan at the least. It is gauged only as closely as is needed to know
    /// whether `bytes` take longer than `time`.
    pub fn least_bytes_per_s(self: &Arc<Self>, block_size: u64, bytes: u64, time: Duration) -> Result<f64> {
        let shared = Arc::clone(self);
        let per_second = interrupt::abandonable(move || shared.gauge(block_size, bytes.div_ceil(block_size), time))?;
        Ok(per_second * block_size as f64)
    }

    /// One writer makes them all, since WAL is written in order.
    fn commits(
        log: &Log,
        per_second: u64,
        arrivals: Arrivals,
        meanwhile: impl FnOnce(&dyn Fn()),
    ) -> Result<StreamTrial> {
        let writer = log.committers(&CommitSettings::usual(log.place.name()), 1)?;
        Stream::new(per_second, arrivals)
            .run(writer, Committer::commit, meanwhile)
            .map_err(|error| log.place.explain(error))
    }

    /// Runs until `meanwhile` returns.
    pub fn run(&self, seed: u64, meanwhile: &dyn Fn()) -> Result<Streams<StreamTrial>> {
        let mut commits = None;
        let workers = workers_for(self.per_second.reads);
        let reads = self.reads(self.per_second.reads, workers, Arrivals::Random(seed), |end_reads| {
            let (Some(log), Some(per_second)) = (&self.log, self.per_second.commits) else { return meanwhile() };
            commits = Some(Self::commits(log, per_second, Arrivals::Grouped(seed.rotate_left(32)), |_| {
                meanwhile();
                // Reads that came while the last commits were served would meet no scan.
                end_reads()
            }));
        })?;
        Ok(Streams { reads, commits: commits.transpose()? })
    }

    /// A trial without a scan.
    pub fn alone(self: &Arc<Self>, time: Duration, seed: u64) -> Result<Trial> {
        let shared = Arc::clone(self);
        let start = Instant::now();
        let foreground = interrupt::abandonable(move || shared.run(seed, &|| std::thread::sleep(time)))?;
        Ok(Trial { seconds: start.elapsed().as_secs_f64(), foreground: Some(foreground), ..Trial::default() })
    }

    /// The requests a second that the idle disk sustains when it is offered these, each kind by itself for `time`.
    pub fn sustained(self, offered: Streams<u64>, time: Duration) -> Result<(Self, Streams<f64>)> {
        interrupt::abandonable(move || {
            let wait = |_: &dyn Fn()| std::thread::sleep(time);
            let rate = |trial: StreamTrial| trial.requests as f64 / trial.seconds;
            // Every worker has a read in flight at the end, so a slow disk gets only as many as it serves in that time.
            let wanted = workers_for(offered.reads);
            let affordable = self.gauge(self.block_size, wanted, time)? * time.as_secs_f64();
            let workers = (affordable as u64).clamp(1, wanted);
            let reads = rate(self.reads(offered.reads, workers, Arrivals::Even, wait)?);
            let mut commits = None;
            if let (Some(log), Some(offered)) = (&self.log, offered.commits) {
                commits = Some(rate(Self::commits(log, offered, Arrivals::Even, wait)?));
            }
            Ok((self, Streams { reads, commits }))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_is_given_up_but_every_request_in_it_counts() {
        let mut served = 0;
        let serve = |served: &mut &mut u32| {
            **served += 1;
            std::thread::sleep(Duration::from_millis(100));
            Ok(())
        };
        let stream = Stream::new(1000, Arrivals::Random(1));
        let trial = stream.run(vec![&mut served], serve, |_| std::thread::sleep(Duration::from_millis(300))).unwrap();
        assert!(served < 30 && trial.requests > 200, "{served} of {}", trial.requests);
        assert!(trial.latency.unwrap().p50_us > 400e3);
    }
}
