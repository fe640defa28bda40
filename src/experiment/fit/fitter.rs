//! The steps by which one case gets its depth, its block size and its threads.

use super::prober::Prober;
use super::room::Room;
use crate::analysis::queue::kept_queue_full;
use crate::record::{Change, Probe, Trial};
use crate::schedule::Scheduler;
use crate::search::{Found, MeasureDepth, PLAIN_GAIN, Question, Readings, Replay, Search};
use crate::settings::{Pattern, ReadSettings, Work};
use crate::units::{MB, MIB};
use anyhow::Result;

/// The gain that is worth twice the threads, which take another core.
const WORTH_MORE_THREADS: f64 = 1.1;
/// The gain that is worth twice the block size. Only a cap on requests gives this much.
const WORTH_LARGER_BLOCKS: f64 = 1.25;
/// Larger blocks have no reason to be slower, so only a loss beyond noise rules them out.
const LARGER_BLOCKS_HOLD: f64 = 0.9;
/// A request that crosses the link within this many seconds delays nobody.
const QUICK_REQUEST_SECONDS: f64 = 0.000_6;
/// One huge page is the most that the kernel passes on as one segment.
const LARGEST_QUICK_REQUEST: u64 = 2 * MIB;
/// A reader pays for each wake-up too. With this many quick requests in flight, several finish for each.
const LEAST_SPARING_DEPTH: u32 = 4;
/// No cap on requests counts a larger one than this as one.
const LARGEST_BLOCK: u64 = 4 * MIB;
/// Readahead already has two windows in flight, so a second buffered read adds nothing by itself.
const BUFFERED_FACTOR: u32 = 4;
/// With page work, a probe that filled its buffers this many times over had all the depth that it could use.
const ENOUGH_TURNOVERS: u64 = 16;

pub fn threads_gave_nothing(probes: &[Probe]) -> bool {
    probes.iter().any(|probe| probe.tried == Change::MoreThreads && probe.gain < WORTH_MORE_THREADS)
}

/// The MB/s of all the devices. One that ran out of data counts only for the time that it was at work.
fn total_rate(trial: &Trial) -> f64 {
    let longest = trial.devices().iter().map(|device| device.seconds).fold(f64::MIN_POSITIVE, f64::max);
    trial.devices().iter().map(|device| device.mb_per_s().unwrap_or(0.0) * device.seconds / longest).sum()
}

/// Whether a probe had about as much in flight as it asked for. Too little data, or too few descriptors, prevent that.
fn was_fair(trial: &Trial, read: &ReadSettings) -> bool {
    // Page work finishes out of the queue's sight, so the queue looks emptier than it was.
    if read.work != Work::None && trial.bytes > ENOUGH_TURNOVERS * read.buffer_bytes() {
        return true;
    }
    let Some(achieved) = trial.achieved_depth else { return true };
    let mut asked = 0.0;
    for (index, device) in trial.devices().iter().enumerate() {
        asked += f64::from(read.depth_on(index)) * device.seconds / trial.seconds;
    }
    kept_queue_full(achieved, asked / trial.devices().len() as f64)
}

fn bytes_in_flight(read: &ReadSettings, devices: usize) -> u64 {
    let requests: u64 = (0..devices).map(|device| u64::from(read.depth_on(device))).sum();
    requests * u64::from(read.threads) * read.block_size
}

pub struct Fitter<'a, 's> {
    prober: Prober<'a, 's>,
    room: &'a dyn Room,
    devices: usize,
    /// The best settings so far.
    read: ReadSettings,
    /// The MB/s of every probe, so that no settings are measured more often than needed.
    readings: Readings<ReadSettings>,
    probes: Vec<Probe>,
}

impl<'a, 's> Fitter<'a, 's> {
    /// Starts from `read`, the settings of the case at `index`.
    pub fn new(scheduler: &'a mut Scheduler<'s>, room: &'a dyn Room, index: usize, read: ReadSettings) -> Self {
        let probes = scheduler.record.cases[index].probes.clone();
        let readings = Readings::new(Readings::<ReadSettings>::USUAL_MOST);
        Self { prober: Prober::new(scheduler, index), room, devices: room.devices().len(), read, readings, probes }
    }

    /// Gives the best settings, what was tried on them, and the error that stopped the search, if one did.
    pub fn finish(self) -> (ReadSettings, Vec<Probe>, Result<()>) {
        (self.read, self.probes, self.prober.finish())
    }

    pub fn fit(&mut self, warms_up: bool, spares_cpu: bool) {
        let auto = self.read.auto;
        let searches_depth = warms_up && auto.depth;
        // A paced scan has no more in flight than its pace needs, and can show nothing about the storage.
        if self.read.max_rate.is_some() {
            if searches_depth {
                self.search_depths(Search::enough);
            }
            if auto.threads {
                self.add_threads(warms_up);
            }
            return;
        }
        if searches_depth {
            self.search_depths(Search::least);
            if spares_cpu && auto.block_size && !self.read.uses_page_cache() {
                self.spare_the_cpu();
            }
        }
        if auto.threads {
            let fewer = self.read.threads;
            self.add_threads(warms_up);
            if searches_depth && self.read.threads > fewer {
                self.search_depths(Search::least);
            }
        }
        // Only reads that reach the device as they were made can show what caps it.
        if searches_depth && !self.reads_ahead() {
            self.enlarge_blocks();
            if !auto.threads {
                self.try_change(Change::MoreThreads, &self.with_twice_the_threads(), WORTH_MORE_THREADS);
            }
        }
    }

    fn reads_ahead(&self) -> bool {
        self.read.uses_page_cache() && self.read.pattern == Pattern::Sequential
    }

    fn with_twice_the_threads(&self) -> ReadSettings {
        ReadSettings { threads: 2 * self.read.threads, ..self.read.clone() }
    }

    fn probe(&mut self, read: &ReadSettings) -> Option<Trial> {
        let trial = self.prober.probe(&read.clone().into(), bytes_in_flight(read, self.devices))?;
        self.readings.add(read, total_rate(&trial));
        Some(trial)
    }

    /// Keeps the gain of a change for the record. `None` means that the change counts as not tried.
    fn note(&mut self, tried: Change, gain: Option<f64>) {
        self.probes.retain(|probe| probe.tried != tried);
        if let Some(gain) = gain {
            self.probes.push(Probe { tried, gain });
        }
    }

    /// Runs one depth search for each device. They go in step, since one probe reads all the devices at once.
    fn search_depths(&mut self, run: fn(Search, &mut MeasureDepth) -> Found) {
        let most_depth = self.room.most_depth(&self.read);
        let factor = if self.reads_ahead() { BUFFERED_FACTOR } else { 2 };
        let mut replays = vec![Replay::default(); self.devices];
        // The probe with the most in flight is the one that has to have kept its queue full.
        let mut most_in_flight = 0;
        let mut deepest_was_fair = false;
        loop {
            let mut found = Vec::new();
            let mut wanted = Vec::new();
            for (device, replay) in replays.iter().enumerate() {
                let search = Search { factor, ..Search::between(self.read.depth_on(device), most_depth) };
                let (best, next) = replay.run(|measure| run(search, measure));
                found.push(best);
                wanted.push(next);
            }
            if wanted.iter().all(Option::is_none) {
                self.take_depths(&found, deepest_was_fair);
                return;
            }
            // A device whose search is over is read at the depth that it found.
            let depths = (0..self.devices).map(|device| wanted[device].unwrap_or(found[device].depth)).collect();
            let read = self.read.clone().with_depths(depths);
            let trial = self.probe(&read);
            for device in 0..self.devices {
                if wanted[device].is_some() {
                    replays[device].answer(trial.as_ref().map(|trial| requests_per_reader(trial, &read, device)));
                }
            }
            if let Some(trial) = &trial
                && bytes_in_flight(&read, self.devices) >= most_in_flight
            {
                most_in_flight = bytes_in_flight(&read, self.devices);
                deepest_was_fair = was_fair(trial, &read);
            }
        }
    }

    fn take_depths(&mut self, found: &[Found], fair: bool) {
        self.read = self.read.clone().with_depths(found.iter().map(|found| found.depth).collect());
        // More in flight counts as tried only if every device was seen to be full.
        let gains: Vec<f64> = found.iter().filter_map(|found| found.last_doubling).map(|(_, gain)| gain).collect();
        let tried_on_all = fair && gains.len() == found.len();
        self.note(Change::MoreInFlight, if tried_on_all { gains.into_iter().reduce(f64::max) } else { None });
    }

    /// The gain of `other` over the present settings, and whether its probes kept their queue full.
    fn gain_of(&mut self, other: &ReadSettings, bar: f64) -> Option<(f64, bool)> {
        if !self.room.allows(other) {
            return None;
        }
        let mut fair = true;
        let mut measure = |read: &ReadSettings| {
            let trial = self.prober.probe(&read.clone().into(), bytes_in_flight(read, self.devices))?;
            if read == other {
                fair = was_fair(&trial, read);
            }
            Some(total_rate(&trial))
        };
        let gain = self.readings.gain(other, &self.read, Question { bar, plain_from: PLAIN_GAIN }, &mut measure)?;
        Some((gain, fair))
    }

    /// Tries a change, and notes its gain. Tells whether that reaches `bar`.
    fn try_change(&mut self, change: Change, other: &ReadSettings, bar: f64) -> bool {
        let result = self.gain_of(other, bar);
        match result {
            // A probe that could not fill its queue may prove a gain, but not that there is none.
            Some((gain, fair)) if fair || gain >= bar => self.note(change, Some(gain)),
            _ => self.note(change, None),
        }
        result.is_some_and(|(gain, _)| gain >= bar)
    }

    /// The CPU that a direct scan takes goes by its requests and wake-ups, so a fast device gets larger ones.
    fn spare_the_cpu(&mut self) {
        let Some(trial) = self.probe(&self.read.clone()) else { return };
        let slowest = trial.devices().iter().filter_map(|device| device.mb_per_s()).reduce(f64::min).unwrap_or(0.0);
        let quick_bytes = (slowest * MB * QUICK_REQUEST_SECONDS) as u64;
        let largest = quick_bytes.min(LARGEST_QUICK_REQUEST).min(self.room.largest_request().unwrap_or(0));
        if largest < 2 * self.read.block_size {
            return;
        }
        let block_size = 1 << largest.ilog2();
        // The larger blocks get twice the bytes in flight, so that a lack of depth cannot count against them.
        let factor = (block_size / self.read.block_size) as u32;
        let depths = (0..self.devices).map(|device| (2 * self.read.depth_on(device)).div_ceil(factor)).collect();
        let larger = ReadSettings { block_size, ..self.read.clone() }.with_depths(depths);
        if self.gain_of(&larger, LARGER_BLOCKS_HOLD).is_some_and(|(gain, _)| gain >= LARGER_BLOCKS_HOLD) {
            self.read = larger;
            self.search_depths(Search::least);
            self.spare_wake_ups();
        }
    }

    fn spare_wake_ups(&mut self) {
        let depths = (0..self.devices).map(|device| self.read.depth_on(device).max(LEAST_SPARING_DEPTH)).collect();
        let deeper = self.read.clone().with_depths(depths);
        if self.room.allows(&deeper) && self.room.can_register(&deeper) {
            self.read = deeper;
        }
    }

    /// A cap on requests lets larger ones carry more, and a cap on bytes does not.
    fn enlarge_blocks(&mut self) {
        let largest = LARGEST_BLOCK.min(self.room.largest_request().unwrap_or(u64::MAX));
        loop {
            let larger = ReadSettings { block_size: 2 * self.read.block_size, ..self.read.clone() };
            let gains = self.try_change(Change::LargerBlocks, &larger, WORTH_LARGER_BLOCKS);
            if !gains || !self.read.auto.block_size || larger.block_size > largest {
                return;
            }
            self.read = larger;
            self.search_depths(Search::least);
        }
    }

    /// Doubles the readers while the rate rises.
    pub fn add_threads(&mut self, depth_is_fitted: bool) {
        // The depth has to grow first, or more threads would get the credit for what more in flight can do.
        if self.read.auto.depth
            && !depth_is_fitted
            && let Some(trial) = self.prober.widening(&self.read.clone().into())
        {
            self.read = self.read.clone().with_depths(trial.devices().iter().map(|device| device.depth).collect());
        }
        while self.try_change(Change::MoreThreads, &self.with_twice_the_threads(), WORTH_MORE_THREADS) {
            self.read = self.with_twice_the_threads();
        }
    }
}

/// The rate of one of a device's readers, in the unit of the depth search.
fn requests_per_reader(trial: &Trial, read: &ReadSettings, device: usize) -> f64 {
    let mb_per_s = trial.devices().get(device).and_then(|share| share.mb_per_s()).unwrap_or(0.0);
    mb_per_s * MB / read.block_size as f64 / f64::from(read.threads)
}
