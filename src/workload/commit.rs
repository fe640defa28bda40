//! One trial of commits, made as WAL makes them: overwrite the next block of a file that is already written out,
//! then flush.

use super::place::Place;
use crate::engine::clock;
use crate::host::counters::Counters;
use crate::meter::{Meter, SteadyPart};
use crate::record::{CommitTrial, Counts, Trial};
use crate::settings::{Bounds, CommitSettings, Io, SyncMethod};
use crate::units::{KIB, MIB};
use crate::{interrupt, stats};
use anyhow::Result;
use memmap2::MmapMut;
use rustix::fs::{Advice, OFlags, fadvise};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub const WAL_SEGMENT: u64 = 16 * MIB;
/// The median of this many random reads tells a disk that seeks from one that does not.
const RANDOM_READS: usize = 12;
/// With fewer, one hiccup could be the median.
const FEWEST_RANDOM_READS: usize = 3;
/// Those reads come out of the budget, so a slow disk gets fewer of them.
const TIME_FOR_RANDOM_READS: Duration = Duration::from_millis(300);

/// A nameless file in which commits are made.
pub struct Log {
    pub place: Place,
    file: File,
    bytes: u64,
    /// It is measured once, when it is first needed.
    random_read_us: OnceLock<Option<f64>>,
}

/// One writer, with a descriptor and a part of the log of its own.
pub struct Committer {
    file: File,
    method: SyncMethod,
    block: MmapMut,
    blocks: Range<u64>,
    commits: u64,
}

impl Log {
    /// The size of a log: one segment of WAL, or more if each writer would not have two blocks.
    pub fn bytes_for(settings: &CommitSettings) -> u64 {
        WAL_SEGMENT.max(2 * settings.block_size * u64::from(settings.threads))
    }

    pub fn new(place: Place, bytes: u64) -> Result<Self> {
        let owned = place.clone();
        let file =
            interrupt::abandonable(move || owned.filled_file(bytes, MIB, 1)).map_err(|error| place.explain(error))?;
        Ok(Self::of(place, file, bytes))
    }

    /// A log in the first `bytes` of a file that is already written and synced.
    pub(super) fn of(place: Place, file: File, bytes: u64) -> Self {
        Self { place, file, bytes, random_read_us: OnceLock::new() }
    }

    /// The evidence on the flushes of a trial that has just ended. `flushes_before` is what
    /// `Filesystem::device_flushes` gave at its start. The first call reads from the disk, so it must follow the
    /// trial's timing and counting.
    pub(super) fn commit_trial(&self, flushes_before: Option<u64>) -> CommitTrial {
        let filesystem = &self.place.filesystem;
        let flushes_dropped_by =
            if filesystem.is_memory() { Some(filesystem.kind.clone()) } else { filesystem.flush_option.clone() };
        CommitTrial {
            per_second: None,
            flushes_dropped_by,
            device_flushes: super::growth(filesystem.device_flushes(), flushes_before),
            fua: filesystem.has_fua(),
            write_through: filesystem.is_write_through(),
            random_read_us: *self.random_read_us.get_or_init(|| self.time_random_reads()),
        }
    }

    /// The median of a few direct reads, in microseconds. `None` if they cannot be made here, or are very slow.
    fn time_random_reads(&self) -> Option<f64> {
        let file = File::options().read(true).custom_flags(OFlags::DIRECT.bits() as i32).open(self.name()).ok()?;
        let size = self.place.filesystem.direct_alignment(&file)?.max(8 * KIB);
        let mut buffer = MmapMut::map_anon(size as usize).ok()?;
        let mut times = Vec::new();
        let start = Instant::now();
        for _ in 0..RANDOM_READS {
            let offset = size * fastrand::u64(..(self.bytes / size).max(1));
            let issued = Instant::now();
            file.read_at(&mut buffer, offset).ok()?;
            let took = issued.elapsed();
            times.push(took.as_secs_f64() * 1e6);
            if start.elapsed() + took > TIME_FOR_RANDOM_READS {
                break;
            }
        }
        if times.len() < FEWEST_RANDOM_READS { None } else { stats::median(&times) }
    }

    /// Some flags can be given only when a file is opened, and this one has no other name to open it by.
    fn name(&self) -> String {
        format!("/proc/self/fd/{}", self.file.as_raw_fd())
    }

    pub fn committers(&self, settings: &CommitSettings, seed: u64) -> Result<Vec<Committer>> {
        // A write dirties the whole of a cached folio, so none may be left that is larger than a block.
        fadvise(&self.file, 0, None, Advice::DontNeed)?;
        if settings.io == Io::Buffered && !settings.block_size.is_multiple_of(rustix::param::page_size() as u64) {
            // To write a part of a page, the kernel would first have to read it. So it is all read now.
            fadvise(&self.file, 0, None, Advice::Random)?;
            let mut buffer = vec![0; MIB as usize];
            for offset in (0..self.bytes).step_by(buffer.len()) {
                self.file.read_at(&mut buffer, offset)?;
            }
        }
        let flags = match settings.method {
            SyncMethod::OpenDatasync => libc::O_DSYNC,
            SyncMethod::OpenSync => libc::O_SYNC,
            SyncMethod::Fdatasync | SyncMethod::Fsync => 0,
        };
        let direct = if settings.io == Io::Direct { OFlags::DIRECT.bits() as i32 } else { 0 };
        let each = self.bytes / settings.block_size / u64::from(settings.threads);
        let mut committers = Vec::new();
        for writer in 0..u64::from(settings.threads) {
            let file = File::options().write(true).custom_flags(flags | direct).open(self.name())?;
            let mut block = MmapMut::map_anon(settings.block_size as usize)?;
            fastrand::Rng::with_seed(seed.wrapping_add(writer)).fill(&mut block);
            let blocks = writer * each..(writer + 1) * each;
            committers.push(Committer { file, method: settings.method, block, blocks, commits: 0 });
        }
        Ok(committers)
    }
}

impl Committer {
    pub fn commit(&mut self) -> io::Result<()> {
        let number = self.blocks.start + self.commits % (self.blocks.end - self.blocks.start);
        self.commits += 1;
        super::write::stamp(&mut self.block, self.commits);
        self.file.write_all_at(&self.block, number * self.block.len() as u64)?;
        match self.method {
            SyncMethod::Fdatasync => self.file.sync_data(),
            SyncMethod::Fsync => self.file.sync_all(),
            SyncMethod::OpenDatasync | SyncMethod::OpenSync => Ok(()),
        }
    }
}

pub fn measure(log: &Arc<Log>, settings: &CommitSettings, bounds: Bounds, seed: u64) -> Result<Trial> {
    let (shared, settings) = (Arc::clone(log), settings.clone());
    interrupt::abandonable(move || run(&shared, &settings, bounds, seed)).map_err(|error| log.place.explain(error))
}

fn run(log: &Log, settings: &CommitSettings, bounds: Bounds, seed: u64) -> Result<Trial> {
    let filesystem = &log.place.filesystem;
    let committers = log.committers(settings, seed)?;
    let counters = Counters::new(std::slice::from_ref(filesystem));
    let begun = AtomicU64::new(0);
    let tally = Mutex::new((Meter::default(), SteadyPart::new(bounds.time)));
    let flushes_before = filesystem.device_flushes();
    let snapshot = counters.start();
    let start = Instant::now();
    let write = |mut committer: Committer| -> io::Result<()> {
        loop {
            let number = begun.fetch_add(1, Ordering::Relaxed);
            let late = number > 0 && bounds.time.is_some_and(|time| start.elapsed() >= time);
            if late || bounds.count.is_some_and(|count| number >= count) || interrupt::received().is_some() {
                return Ok(());
            }
            let issued = clock(start);
            committer.commit()?;
            let (meter, steady) = &mut *tally.lock().unwrap_or_else(PoisonError::into_inner);
            let now = clock(start);
            meter.record(settings.block_size as usize, issued, now);
            steady.observe(meter, now);
        }
    };
    super::on_threads(committers, write, || ())?;
    let seconds = start.elapsed().as_secs_f64();
    let counted = counters.since(&snapshot);
    let (meter, steady) = tally.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Trial {
        bytes: meter.bytes(),
        requests: Some(meter.latency.count()),
        seconds,
        latency: meter.latency.summary(),
        histogram: meter.latency.packed(),
        series: Some(meter.series()),
        // Several writers finish in batches, and the first batch is not like the rest.
        steady: if settings.threads > 1 { steady.finish() } else { None },
        counts: Counts::Commit(log.commit_trial(flushes_before)),
        ..counted
    })
}
