//! A nameless file that one trial makes grow, and that later trials overwrite.

use super::commit::Log;
use super::place::Place;
use super::write::{self, Workload};
use crate::engine::clock;
use crate::growth::{self, PIECE, Step};
use crate::host::counters::{Counters, thread_cpu_seconds};
use crate::interrupt;
use crate::meter::{Gauge, Meter};
use crate::record::{Counts, Steady, Trial, WriteTrial};
use crate::settings::{Bounds, WriteSettings};
use anyhow::Result;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Overwrites are judged by their slices, so they list no stalls and keep no timeline of their own.
const NO_TIMELINE: Workload = Workload { file_bytes: 0, stall: Duration::from_secs(86_400), interval_blocks: u64::MAX };

/// A step after which the next may be this many times as large was far too short.
const RAMPING: u64 = 3;

pub struct OwnFile {
    pub place: Place,
    file: Arc<File>,
}

/// Appends to `file` until it has `most_bytes`, or until `time` is up. Each step counts as one request.
fn grow(place: &Place, file: &File, most_bytes: u64, time: Duration, seed: u64) -> Result<Trial> {
    let mut random = vec![0; PIECE as usize];
    fastrand::Rng::with_seed(seed).fill(&mut random);
    let counters = Counters::new(std::slice::from_ref(&place.filesystem));
    let mut meter = Meter::default();
    let mut step_bytes = Step::FIRST_BYTES;
    let mut ramp = Steady { bytes: 0, seconds: 0.0 };
    let snapshot = counters.start();
    let cpu_before = thread_cpu_seconds();
    let start = Instant::now();
    while meter.bytes() == 0 || (meter.bytes() < most_bytes && start.elapsed() < time) {
        let written = meter.bytes();
        let issued = clock(start);
        let step = growth::append(file, step_bytes.min(most_bytes - written), |piece, offset| {
            piece.copy_from_slice(&random[..piece.len()]);
            write::stamp(piece, written + offset);
        })?;
        meter.record(step.bytes as usize, issued, clock(start));
        // The first steps are mostly their syncs, which a real load does not make so often.
        let is_in_ramp = ramp.bytes == written && step.next_bytes() >= RAMPING * step_bytes;
        if is_in_ramp && 4 * meter.bytes() < most_bytes && start.elapsed() < time {
            ramp = Steady { bytes: meter.bytes(), seconds: start.elapsed().as_secs_f64() };
        }
        step_bytes = step.next_bytes();
    }
    let seconds = start.elapsed().as_secs_f64();
    Ok(Trial {
        bytes: meter.bytes(),
        requests: Some(meter.latency.count()),
        seconds,
        steady: Some(Steady { bytes: meter.bytes() - ramp.bytes, seconds: seconds - ramp.seconds })
            .filter(|steady| steady.bytes > 0),
        busiest_thread_seconds: Some(thread_cpu_seconds() - cpu_before),
        latency: meter.latency.summary(),
        histogram: meter.latency.packed(),
        slices: meter.slices(),
        counts: Counts::Write {
            write: WriteTrial { ran_out_of_room: meter.bytes() >= most_bytes, ..WriteTrial::default() },
            stalls: Vec::new(),
        },
        ..counters.since(&snapshot)
    })
}

impl OwnFile {
    /// The file is empty at first.
    pub fn new(place: Place) -> Result<Self> {
        let file = place.create().map_err(|error| place.explain(error.into()))?;
        Ok(Self { place, file: Arc::new(file) })
    }

    /// The file has its size at once, with nothing written. So making it spends none of a volume's credit.
    pub fn unwritten(place: Place, bytes: u64) -> Result<Self> {
        let own = Self::new(place)?;
        own.file.set_len(bytes).map_err(|error| own.place.explain(error.into()))?;
        Ok(own)
    }

    pub fn bytes(&self) -> Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Runs `work` on a thread that an interrupt may leave behind.
    fn run(&self, work: impl FnOnce(&Place, &File) -> Result<Trial> + Send + 'static) -> Result<Trial> {
        let place = self.place.clone();
        let file = Arc::clone(&self.file);
        interrupt::abandonable(move || work(&place, &file)).map_err(|error| self.place.explain(error))
    }

    /// Measures how fast the file grows, up to `most_bytes`, which must be more than none.
    pub fn grow(&self, most_bytes: u64, time: Duration, seed: u64) -> Result<Trial> {
        self.run(move |place, file| grow(place, file, most_bytes, time, seed))
    }

    /// Measures how fast what has been written is overwritten.
    pub fn overwrite(
        &self,
        settings: &WriteSettings,
        bounds: Bounds,
        seed: u64,
        gauge: Option<Arc<Gauge>>,
    ) -> Result<Trial> {
        let workload = Workload { file_bytes: self.bytes()?, ..NO_TIMELINE };
        let settings = settings.clone();
        let mut trial = self.run(move |place, file| {
            write::overwrite(place, file, &settings, workload, bounds, seed, gauge.as_deref())
        })?;
        // Direct writes leave nothing dirty, so the kernel's states would only make the record large.
        if let Counts::Write { write, .. } = &mut trial.counts {
            write.states.clear();
        }
        Ok(trial)
    }

    /// Makes a log of `bytes` in `place`, or a shorter one if writing that takes longer than `patience`.
    pub fn log(place: Place, bytes: u64, patience: Duration) -> Result<Log> {
        let own = Self::new(place)?;
        let written = own.grow(bytes, patience, 1)?.bytes;
        Ok(Log::of(own.place.clone(), own.file.try_clone()?, written))
    }
}
