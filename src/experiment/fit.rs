//! Chooses the settings that were left to seqscan, in short trials that do not count.
//!
//! The depth doubles while the rate rises, then steps back as far as the rate holds: more in flight
//! than that only queues in front of other readers. Each device finds its own. Then larger blocks and
//! more threads are tried. Whatever is tried and not taken stays in the record, since only that earns
//! the verdict that the storage is the bottleneck.

use crate::command::Command;
use crate::record::{Change, Probe, Trial};
use crate::schedule::Scheduler;
use crate::settings::{Bounds, Pattern, ReadSettings, Settings, Work};
use crate::units::{MB, MIB};
use crate::volume::Volume;
use crate::{exit, limits, stats};
use anyhow::Result;
use std::collections::HashMap;
use std::time::Duration;

const SHORTEST_PROBE: Duration = Duration::from_millis(120);
const LONGEST_PROBE: Duration = Duration::from_millis(1500);
/// A probe lasts this many times the longest wait, so that it spans several of a throttle's bursts.
const WAITS_PER_PROBE: f64 = 5.0;
/// The gains that are worth twice the depth, twice the threads and twice the block size.
const DEEPER: f64 = 1.04;
const MORE_THREADS: f64 = 1.1;
const LARGER: f64 = 1.25;
/// The share of the rate that a smaller depth must keep.
const AS_GOOD: f64 = 0.975;
/// The same for larger blocks, which have no reason to be slower.
const HOLDS: f64 = 0.9;
/// The share of its depth that a probe must reach, for no gain to mean that the storage is full.
const KEPT_FULL: f64 = 0.55;
/// A request that crosses the link this quickly delays nobody. One huge page is the most that is one segment.
const QUICK_REQUEST: (f64, u64) = (0.000_6, 2 * MIB);
const LARGEST_BLOCK: u64 = 4 * MIB;
/// A queue that drains in this many seconds harms no neighbour, so noise is not allowed to shorten it.
const HARMLESS_QUEUE: f64 = 0.001;

/// What the search needs to know of the machine.
pub trait Room {
    fn devices(&self) -> usize;
    fn most_depth(&self, read: &ReadSettings) -> u32;
    fn allows(&self, read: &ReadSettings) -> bool;
    fn largest_request(&self) -> Option<u64>;
}

impl Room for Volume {
    fn devices(&self) -> usize {
        self.devices.len()
    }

    fn most_depth(&self, read: &ReadSettings) -> u32 {
        self.most_depth(read)
    }

    fn allows(&self, read: &ReadSettings) -> bool {
        read.threads <= limits::THREADS
            && read.block_size <= limits::BLOCK_SIZE
            && (!read.auto.depth || read.depth <= self.most_depth(read))
            && read.validate().and_then(|()| self.check_room(read)).is_ok()
    }

    fn largest_request(&self) -> Option<u64> {
        self.largest_request()
    }
}

pub struct Fitter<'a, 's> {
    scheduler: &'a mut Scheduler<'s>,
    room: &'a dyn Room,
    index: usize,
    /// The best settings so far.
    pub read: ReadSettings,
    /// Their latest MB/s on each device, then in all.
    rates: Vec<f64>,
    /// Whether the latest trial of other settings kept its queue full.
    fair: bool,
    /// The length of probe that the latest one called for, and the same for each amount in flight that was tried.
    time: Duration,
    times: HashMap<u64, Duration>,
    probes: Vec<Probe>,
}

/// In the total, a device that ran out of data counts only for the time that it was at work.
fn rates(trial: &Trial) -> Vec<f64> {
    let whole = trial.devices().iter().map(|device| device.seconds).fold(f64::MIN_POSITIVE, f64::max);
    let each = trial.devices().iter().map(|device| (device.mb_per_s().unwrap_or(0.0), device.seconds / whole));
    each.clone().map(|(rate, _)| rate).chain([each.map(|(rate, share)| rate * share).sum()]).collect()
}

/// Whether it had about as much in flight as it asked for. Too little data, or too few descriptors, prevent that.
fn kept_full(trial: &Trial, read: &ReadSettings) -> bool {
    let asked =
        (0..).zip(trial.devices()).map(|(at, device)| f64::from(read.depth_on(at)) * device.seconds).sum::<f64>();
    let readers = trial.devices().len() as f64;
    trial.achieved_depth.is_none_or(|depth| depth * readers * trial.seconds >= KEPT_FULL * asked)
}

impl<'a, 's> Fitter<'a, 's> {
    /// Starts from the settings of a case that reads.
    pub fn new(scheduler: &'a mut Scheduler<'s>, room: &'a dyn Room, index: usize) -> Self {
        let case = &scheduler.record.cases[index];
        let (read, probes) = (case.settings.read().cloned().unwrap_or_default(), case.probes.clone());
        let (time, times) = (SHORTEST_PROBE, HashMap::new());
        Self { scheduler, room, index, read, rates: Vec::new(), fair: true, time, times, probes }
    }

    /// Gives the case what was found.
    pub fn finish(self) {
        let case = &mut self.scheduler.record.cases[self.index];
        (case.settings, case.probes) = (Settings::Read(self.read), self.probes);
    }

    /// Without a warm-up the depth is left to grow during the trials, and only threads are searched.
    pub fn fit(&mut self, warms_up: bool) -> Result<()> {
        let (auto, searches_depth) = (self.read.auto, warms_up && self.read.auto.depth);
        // A paced scan has no more in flight than its pace needs, and can show nothing about the storage.
        if self.read.max_rate.is_some() {
            if searches_depth {
                self.widen()?;
            }
            return if auto.threads { self.add_threads(warms_up) } else { Ok(()) };
        }
        if searches_depth {
            self.widen()?;
            self.spare_the_cpu()?;
            self.step_back()?;
        }
        if auto.threads {
            let fewer = self.read.threads;
            self.add_threads(warms_up)?;
            if searches_depth && self.read.threads > fewer {
                self.step_back()?;
            }
        }
        // Only reads that reach the device as they were made can show what caps it.
        if searches_depth && (!self.read.uses_page_cache() || self.read.pattern == Pattern::Random) {
            self.enlarge_blocks()?;
            if !auto.threads {
                self.try_change(
                    Change::MoreThreads,
                    ReadSettings { threads: 2 * self.read.threads, ..self.read.clone() },
                    MORE_THREADS,
                )?;
            }
        }
        Ok(())
    }

    fn in_flight(&self, read: &ReadSettings) -> u64 {
        let requests: u64 = (0..self.room.devices()).map(|device| u64::from(read.depth_on(device))).sum();
        requests * u64::from(read.threads) * read.block_size
    }

    /// A deep queue reads too high in a probe that is only long enough for a shallow one.
    fn probe_time(&self, read: &ReadSettings) -> Duration {
        self.times.get(&self.in_flight(read)).map_or(self.time, |&known| known.max(self.time))
    }

    fn run(&mut self, read: &ReadSettings, widens: bool) -> Result<Trial> {
        loop {
            let time = self.probe_time(read);
            let bounds = Bounds { time: Some(time * if widens { 4 } else { 1 }), widens, ..Bounds::default() };
            let trial = self.scheduler.probe(self.index, read.clone().into(), bounds)?;
            let wait = trial.latency.map_or(0.0, |latency| latency.max_us / 1e6);
            let needed = Duration::from_secs_f64(WAITS_PER_PROBE * wait).clamp(SHORTEST_PROBE, LONGEST_PROBE);
            self.time = needed;
            self.times.insert(self.in_flight(read), needed);
            if time >= needed / 2 || widens {
                return Ok(trial);
            }
        }
    }

    fn measure(&mut self, read: &ReadSettings) -> Result<Vec<f64>> {
        Ok(rates(&self.run(read, false)?))
    }

    fn depths(&self) -> Vec<u32> {
        (0..self.room.devices()).map(|device| self.read.depth_on(device)).collect()
    }

    /// The gain of `other` on each device, then in all. A result that noise could have made is measured
    /// again, in turn with the present settings, and the median counts.
    fn gains(&mut self, other: &ReadSettings, bar: f64) -> Result<Vec<f64>> {
        let mut gains = vec![Vec::new(); self.room.devices() + 1];
        for pair in 0..3 {
            if self.rates.is_empty() || pair > 0 {
                self.rates = self.measure(&self.read.clone())?;
            }
            let trial = match self.run(other, false) {
                // Nobody asked for these settings, so a limit of the host only rules them out.
                Err(error) if exit::is_foreseen(&error) => {
                    self.fair = false;
                    return Ok(vec![0.0; gains.len()]);
                }
                trial => trial?,
            };
            // Page work and cached reads finish out of the queue's sight.
            self.fair = kept_full(&trial, other) || other.work != Work::None && trial.bytes > 16 * other.buffer_bytes();
            let pairs = rates(&trial).into_iter().zip(self.rates.clone());
            gains
                .iter_mut()
                .zip(pairs)
                .for_each(|(all, (theirs, own))| all.push(if own > 0.0 { theirs / own } else { 1.0 }));
            let clear = |all: &Vec<f64>| match all[..] {
                [only] => {
                    (only - 1.0).abs() < 0.015
                        || (bar >= MORE_THREADS && only < bar / MORE_THREADS)
                        || !(0.7..1.6).contains(&only)
                }
                [first, second] => (first >= bar) == (second >= bar),
                _ => true,
            };
            if gains.iter().all(clear) {
                break;
            }
        }
        Ok(gains.iter().map(|all| stats::median(all).unwrap_or(1.0)).collect())
    }

    fn take(&mut self, read: ReadSettings) {
        if read != self.read {
            (self.read, self.rates) = (read, Vec::new());
        }
    }

    fn note(&mut self, tried: Change, gain: Option<f64>) {
        self.probes.retain(|probe| probe.tried != tried);
        self.probes.extend(gain.map(|gain| Probe { tried, gain }));
    }

    fn try_change(&mut self, change: Change, other: ReadSettings, bar: f64) -> Result<bool> {
        let gain = if self.room.allows(&other) { self.gains(&other, bar)?.pop() } else { None };
        self.note(change, gain.filter(|&gain| self.fair || gain >= bar));
        Ok(gain.is_some_and(|gain| gain >= bar))
    }

    fn widen(&mut self) -> Result<()> {
        let most = self.room.most_depth(&self.read);
        // Readahead already has two windows in flight, so a second buffered read adds nothing by itself.
        let factor = if self.read.uses_page_cache() && self.read.pattern == Pattern::Sequential { 4 } else { 2 };
        // For each device, the gain that ended its widening.
        let mut ended: Vec<Option<f64>> = vec![None; self.room.devices()];
        loop {
            let mut depths = self.depths();
            let grow = |(&depth, ended): (&u32, &Option<f64>)| {
                if ended.is_none() { (factor * depth).min(most).max(depth) } else { depth }
            };
            let wider: Vec<u32> = depths.iter().zip(&ended).map(grow).collect();
            if wider == depths {
                let gains = ended.into_iter().collect::<Option<Vec<f64>>>().filter(|_| self.fair);
                self.note(Change::MoreInFlight, gains.and_then(|gains| gains.into_iter().reduce(f64::max)));
                return Ok(());
            }
            let gains = self.gains(&self.read.clone().with_depths(wider.clone()), DEEPER)?;
            for device in (0..wider.len()).filter(|&device| wider[device] > self.read.depth_on(device)) {
                if gains[device] >= DEEPER {
                    depths[device] = wider[device]
                } else {
                    ended[device] = Some(gains[device])
                }
            }
            self.take(self.read.clone().with_depths(depths));
        }
    }

    /// The CPU that a direct scan takes goes by its number of requests, so a fast device gets larger ones.
    fn spare_the_cpu(&mut self) -> Result<()> {
        // The rungs of `bench` share one block size, and so large a one would slow those that are buffered.
        let shared = self.scheduler.record.command == Command::Bench;
        if shared || !self.read.auto.block_size || self.read.uses_page_cache() {
            return Ok(());
        }
        if self.rates.is_empty() {
            self.rates = self.measure(&self.read.clone())?;
        }
        let slowest = self.rates.iter().copied().fold(f64::INFINITY, f64::min);
        let quick = ((slowest * MB * QUICK_REQUEST.0) as u64)
            .min(QUICK_REQUEST.1)
            .min(self.room.largest_request().unwrap_or(0));
        let factor = (1 << quick.max(self.read.block_size).ilog2()) / self.read.block_size;
        let depths = self.depths().into_iter().map(|depth| (2 * depth).div_ceil(factor.max(2) as u32)).collect();
        let larger =
            ReadSettings { block_size: factor * self.read.block_size, ..self.read.clone() }.with_depths(depths);
        if factor > 1 && self.room.allows(&larger) && self.gains(&larger, HOLDS)?.pop() >= Some(HOLDS) {
            self.take(larger);
        }
        Ok(())
    }

    /// Every step is set against the full depth, so that small losses cannot add up.
    fn step_back(&mut self) -> Result<()> {
        let (full, mut depths) = (self.depths(), self.depths());
        if full.iter().all(|&depth| depth == 1) {
            return Ok(());
        }
        if self.rates.is_empty() {
            self.rates = self.measure(&self.read.clone())?;
        }
        let queued = (self.read.block_size * u64::from(self.read.threads)) as f64;
        let harmless: Vec<u32> = self.rates.iter().map(|rate| (rate * MB * HARMLESS_QUEUE / queued) as u32).collect();
        // A probe counts whole requests, and on a slow disk one of them is more than the loss that is allowed.
        let one_request = self.read.block_size as f64 / MB / self.probe_time(&self.read).as_secs_f64();
        let mut way_back = vec![Vec::new(); depths.len()];
        // Half as often as that holds, then a quarter less once.
        for (quarters, most_steps) in [(2, u32::MAX), (3, 1)] {
            let mut open = vec![true; depths.len()];
            for _ in 0..most_steps {
                let fewer: Vec<u32> = depths
                    .iter()
                    .zip(&open)
                    .zip(&harmless)
                    .map(
                        |((&depth, &open), &least)| {
                            if open { (depth * quarters).div_ceil(4).max(least.min(depth)) } else { depth }
                        },
                    )
                    .collect();
                if fewer == depths {
                    break;
                }
                let rates = self.measure(&self.read.clone().with_depths(fewer.clone()))?;
                for device in 0..depths.len() {
                    open[device] &= rates[device] + one_request >= AS_GOOD * self.rates[device];
                    if open[device] && fewer[device] < depths[device] {
                        way_back[device].push(std::mem::replace(&mut depths[device], fewer[device]));
                    }
                }
            }
        }
        // One lucky probe must not leave the storage short, so the choice has to hold a second time.
        while depths != full {
            self.rates.clear();
            let gains = self.gains(&self.read.clone().with_depths(depths.clone()), AS_GOOD)?;
            let short: Vec<usize> =
                (0..depths.len()).filter(|&device| depths[device] < full[device] && gains[device] < AS_GOOD).collect();
            if short.is_empty() {
                break;
            }
            short.into_iter().for_each(|device| depths[device] = way_back[device].pop().unwrap_or(full[device]));
        }
        self.take(self.read.clone().with_depths(depths));
        Ok(())
    }

    /// A cap on requests lets larger ones carry more, and a cap on bytes does not.
    fn enlarge_blocks(&mut self) -> Result<()> {
        loop {
            let larger = ReadSettings { block_size: 2 * self.read.block_size, ..self.read.clone() };
            let fits = larger.block_size <= self.room.largest_request().unwrap_or(u64::MAX).min(LARGEST_BLOCK);
            if !(self.try_change(Change::LargerBlocks, larger.clone(), LARGER)? && self.read.auto.block_size && fits) {
                return Ok(());
            }
            self.take(larger);
            self.step_back()?;
        }
    }

    /// The settings with as many more readers as help, if any do, and what was tried on those. The case's
    /// own threads stay as they are.
    pub fn more_threads(&mut self, depth_is_fitted: bool) -> Result<Option<(ReadSettings, Vec<Probe>)>> {
        let tried = self.probes.iter().find(|probe| probe.tried == Change::MoreThreads);
        if tried.is_some_and(|probe| probe.gain < MORE_THREADS) {
            return Ok(None);
        }
        let (own, probes) = (self.read.clone(), self.probes.clone());
        self.add_threads(depth_is_fitted)?;
        if self.read.threads == own.threads {
            return Ok(None);
        }
        self.read.auto.threads = true;
        self.rates.clear();
        Ok(Some((std::mem::replace(&mut self.read, own), std::mem::replace(&mut self.probes, probes))))
    }

    /// Doubles the readers while the rate rises.
    fn add_threads(&mut self, depth_is_fitted: bool) -> Result<()> {
        // Or more threads would get the credit for what more in flight can do.
        if self.read.auto.depth && !depth_is_fitted {
            let trial = self.run(&self.read.clone(), true)?;
            self.take(self.read.clone().with_depths(trial.devices().iter().map(|device| device.depth).collect()));
        }
        loop {
            let more = ReadSettings { threads: 2 * self.read.threads, ..self.read.clone() };
            if !self.try_change(Change::MoreThreads, more.clone(), MORE_THREADS)? {
                return Ok(());
            }
            self.take(more);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Case, Counts, DeviceShare, Latency, Record};
    use crate::schedule::tests::Nobody;
    use crate::settings::Tuned;

    /// Disks, each with its MB/s, its latency in ms and its requests a second; and the most MB/s that one thread moves.
    struct Model(Vec<(f64, f64, f64)>, f64);

    impl Room for Model {
        fn devices(&self) -> usize {
            self.0.len()
        }

        fn most_depth(&self, _: &ReadSettings) -> u32 {
            256
        }

        fn allows(&self, _: &ReadSettings) -> bool {
            true
        }

        fn largest_request(&self) -> Option<u64> {
            Some(MIB)
        }
    }

    impl Model {
        fn rate(&self, device: usize, read: &ReadSettings) -> f64 {
            let ((mb_per_s, ms, iops), mb) = (self.0[device], read.block_size as f64 / 1e6);
            let in_flight = f64::from(read.depth_on(device) * read.threads) * mb;
            (in_flight / (ms / 1e3 + mb / mb_per_s)).min(mb_per_s).min(iops * mb).min(self.1 * f64::from(read.threads))
        }

        fn fit(&self, auto_threads: bool, mut noise: impl FnMut() -> f64) -> Case {
            let mut read = ReadSettings::automatic(Tuned { block_size: MIB / 2, depth: 8 });
            read.auto.threads = auto_threads;
            let mut record = Record { cases: vec![Case::labelled(None, read)], ..Record::default() };
            let mut measure = |case: &Case, _| {
                let share = |device| {
                    let bytes = (noise() * 1e6 * self.rate(device, case.settings.read().unwrap())) as u64;
                    DeviceShare { name: String::new(), bytes, seconds: 1.0, steady: None, depth: 0, filled: None }
                };
                let devices = (0..self.0.len()).map(share).collect();
                Ok(Trial {
                    counts: Counts::Read { data: Default::default(), pages: Default::default(), devices },
                    ..Trial::default()
                })
            };
            let (mut nobody, clock) = (Nobody, Duration::default);
            let mut scheduler = Scheduler::new(&mut record, &mut nobody, &mut measure, &clock);
            let mut fitter = Fitter::new(&mut scheduler, self, 0);
            fitter.fit(true).unwrap();
            fitter.finish();
            record.cases.remove(0)
        }
    }

    #[test]
    fn each_device_gets_the_least_depth_that_fills_it() {
        let case = Model(vec![(450.0, 20.0, 1e6), (200.0, 2.0, 1e6)], 1e6).fit(false, || 1.0);
        let read = case.settings.read().unwrap();
        assert_eq!(
            (read.depth, &read.device_depths[..], read.threads, read.block_size),
            (24, &[24, 2][..], 1, MIB / 2)
        );
        assert!(case.probes.len() == 3 && case.probes.iter().all(|probe| probe.gain < 1.01));
    }

    #[test]
    fn threads_and_blocks_grow_while_the_rate_does() {
        let threads = |auto| Model(vec![(7000.0, 0.1, 1e6)], 2000.0).fit(auto, || 1.0).settings.read().unwrap().threads;
        assert_eq!([threads(true), threads(false)], [4, 1]);
        assert_eq!(Model(vec![(1000.0, 1.0, 300.0)], 1e6).fit(false, || 1.0).settings.read().unwrap().block_size, MIB);
    }

    #[test]
    fn only_a_fast_device_gets_larger_requests_to_spare_the_cpu() {
        let block =
            |mb_per_s| Model(vec![(mb_per_s, 0.1, 1e6)], 1e6).fit(false, || 1.0).settings.read().unwrap().block_size;
        assert_eq!([block(1000.0), block(5000.0)], [MIB / 2, MIB]);
    }

    #[test]
    fn probes_that_read_a_request_too_high_do_not_leave_a_slow_disk_a_deep_queue() {
        for lucky in 0..12 {
            let mut probes = 0..;
            let noise = || if (lucky..lucky + 2).contains(&probes.next().unwrap()) { 1.035 } else { 1.0 };
            let case = Model(vec![(100.0, 1.0, 1e6)], 1e6).fit(false, noise);
            assert_eq!(case.settings.read().unwrap().depth, 2, "{lucky}");
        }
    }

    #[test]
    fn a_depth_that_falls_just_short_gives_way_to_the_one_before_it() {
        // Three reads in flight get 95% of this disk, and four fill it.
        let case = Model(vec![(100.0, 11.3, 1e6)], 1e6).fit(false, || 1.0);
        assert_eq!(case.settings.read().unwrap().depth, 4);
    }

    #[test]
    fn a_depth_is_probed_again_for_as_long_as_its_own_waits_called_for() {
        let read = |depth| ReadSettings::automatic(Tuned { block_size: 8192, depth });
        let mut record = Record { cases: vec![Case::labelled(None, read(1))], ..Record::default() };
        let mut measure = |case: &Case, _| {
            let max_us = 1e3 * f64::from(case.settings.read().unwrap().depth);
            let latency = Latency { mean_us: 1.0, p50_us: 1.0, p99_us: 1.0, p999_us: 1.0, max_us };
            Ok(Trial { latency: Some(latency), ..Trial::default() })
        };
        let (mut nobody, clock, model) = (Nobody, Duration::default, Model(vec![(100.0, 1.0, 1e6)], 1e6));
        let mut scheduler = Scheduler::new(&mut record, &mut nobody, &mut measure, &clock);
        let mut fitter = Fitter::new(&mut scheduler, &model, 0);
        for depth in [100, 2] {
            fitter.run(&read(depth), false).unwrap();
        }
        assert_eq!([100, 2].map(|depth| fitter.probe_time(&read(depth)).as_millis()), [500, 120]);
    }

    #[test]
    fn noise_seldom_leaves_the_storage_short() {
        let fills = |&seed: &u64| {
            let (model, mut random) =
                (Model(vec![(2500.0, 0.2 * 1.02f64.powi(seed as i32), 1e6)], 1e6), fastrand::Rng::with_seed(seed));
            model.rate(0, model.fit(false, || 0.85 + 0.3 * random.f64()).settings.read().unwrap()) >= 0.9 * 2500.0
        };
        let filled = (0..200).filter(fills).count();
        assert!(filled >= 190, "{filled} of 200");
    }
}
