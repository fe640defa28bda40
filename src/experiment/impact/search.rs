//! Looks for the fastest scan that the foreground can bear, in trials that do not count.
//!
//! What delays a neighbour is the bytes queued in front of it. So for each of a few block sizes, the search bisects
//! for the least depth that fills the disk or the most that the foreground bears. If that leaves speed unused, it
//! bisects the pace. The winner and two slower paces of it then become cases, and only their fresh trials count.

use crate::analysis::impact::limits;
use crate::record::{Case, Role, StreamTrial, Streams, Trial};
use crate::schedule::Scheduler;
use crate::settings::{Auto, Bounds, Io, ReadSettings, Settings};
use crate::units::{KIB, MB};
use crate::volume::Volume;
use anyhow::Result;
use std::time::Duration;

pub const FINALISTS: usize = 3;
/// The share of the fastest scan's rate that counts as all of it.
const FULL: f64 = 0.97;
const PACES_TRIED: usize = 4;

#[derive(Clone)]
struct Tried {
    read: ReadSettings,
    mb_per_s: f64,
    bearable: bool,
}

struct Search<'a, 's> {
    scheduler: &'a mut Scheduler<'s>,
    bounds: Bounds,
    limits: Streams<f64>,
    /// The time of the run at which no further trial starts.
    end: Duration,
    tried: Vec<Tried>,
}

/// In whole MB/s where that is close enough, so that the command is plain.
fn paced(read: &ReadSettings, mb_per_s: f64) -> ReadSettings {
    let mb_per_s = if mb_per_s >= 10.0 { mb_per_s.floor() } else { (mb_per_s * 10.0).ceil().max(1.0) / 10.0 };
    ReadSettings { max_rate: Some((mb_per_s * MB) as u64), ..read.clone() }
}

fn quantile_us(stream: &StreamTrial, quantile: f64) -> Option<f64> {
    Some(stream.histogram.as_ref()?.unpack()?.value_at_quantile(quantile) as f64 / 1e3)
}

impl Search<'_, '_> {
    fn within(&self, trial: &Trial, quantile: f64) -> bool {
        let mut streams = trial.foreground.iter().flat_map(Streams::all).zip(self.limits.all());
        streams.all(|(stream, &limit)| quantile_us(stream, quantile).is_none_or(|us| us <= limit))
    }

    fn has_time(&self) -> bool {
        self.scheduler.now() < self.end
    }

    fn attempt(&mut self, read: ReadSettings) -> Result<Tried> {
        let index = self.scheduler.record.cases.len() - 1;
        let mut trial = self.scheduler.probe(index, read.clone().into(), self.bounds)?;
        // One hiccup of the machine spoils the tail of so short a trial, and would send the search the wrong way.
        if !self.within(&trial, 0.99) && self.within(&trial, 0.9) && self.has_time() {
            trial = self.scheduler.probe(index, read.clone().into(), self.bounds)?;
        }
        let tried = Tried { read, mb_per_s: trial.mb_per_s().unwrap_or(0.0), bearable: self.within(&trial, 0.99) };
        self.tried.push(tried.clone());
        Ok(tried)
    }

    /// Of those that are as good as the fastest bearable one, the one with the least in flight.
    fn best(&self) -> Option<&Tried> {
        let bearable = || self.tried.iter().filter(|tried| tried.bearable);
        let most = bearable().map(|tried| tried.mb_per_s).reduce(f64::max)?;
        bearable().filter(|tried| tried.mb_per_s >= FULL * most).min_by_key(|tried| in_flight(&tried.read))
    }

    fn best_rate(&self) -> f64 {
        self.best().map_or(0.0, |best| best.mb_per_s)
    }

    fn bisect_depth(&mut self, fastest: &Tried, block_size: u64) -> Result<()> {
        // Nothing is known of the depths between these two.
        let (mut low, mut high) = (0, (in_flight(&fastest.read) / block_size).clamp(1, 256) as u32 + 1);
        while high - low > (low / 4).max(1) && self.has_time() {
            let depth = (f64::from(low.max(1) * high).sqrt().round() as u32).clamp(low + 1, high - 1);
            let tried = self.attempt(ReadSettings { block_size, depth, ..fastest.read.clone() })?;
            if tried.bearable && tried.mb_per_s < FULL * fastest.mb_per_s { low = depth } else { high = depth }
        }
        Ok(())
    }

    /// Slows the mildest scan that was faster than the best, but too much to bear.
    fn bisect_pace(&mut self) -> Result<()> {
        let mut low = self.best_rate();
        let too_much = self.tried.iter().filter(|tried| !tried.bearable && FULL * tried.mb_per_s > low);
        let Some(Tried { read, mb_per_s: mut high, .. }) = too_much.min_by_key(|tried| in_flight(&tried.read)).cloned()
        else {
            return Ok(());
        };
        for _ in 0..PACES_TRIED {
            if low >= 0.9 * high || !self.has_time() {
                break;
            }
            let middle = low.midpoint(high);
            if self.attempt(paced(&read, middle))?.bearable { low = middle } else { high = middle }
        }
        Ok(())
    }
}

fn in_flight(read: &ReadSettings) -> u64 {
    read.block_size * u64::from(read.depth)
}

/// Starts from the record's last case, the fastest scan.
pub fn add_gentler(scheduler: &mut Scheduler, volume: &Volume, bounds: Bounds, budget: Duration) -> Result<()> {
    let Some(top) = scheduler.record.cases.last().and_then(|case| case.settings.read()).cloned() else { return Ok(()) };
    let start = scheduler.now();
    let idle = scheduler.probe(0, Settings::Idle, bounds)?.foreground.unwrap_or_default();
    let p99 = |stream: &StreamTrial| quantile_us(stream, 0.99);
    let Some(limits) = limits(scheduler.record, p99(&idle.reads), idle.commits.as_ref().map(p99)) else {
        return Ok(());
    };

    // The last quarter of the time is kept for the pace.
    let mut search = Search { scheduler, bounds, limits, end: start + budget * 5 / 8, tried: Vec::new() };
    let fixed = ReadSettings { auto: Auto::default(), device_depths: Vec::new(), ..top };
    let fastest = search.attempt(fixed.clone())?;
    let smallest = volume.smallest_read(Io::Direct);
    for block_size in
        [128 * KIB, 32 * KIB, 512 * KIB].into_iter().filter(|size| (smallest..=fixed.block_size).contains(size))
    {
        if search.best_rate() < FULL * fastest.mb_per_s && fixed.engine.is_queued() {
            search.bisect_depth(&fastest, block_size)?;
        }
    }
    search.end = start + budget * 7 / 8;
    search.bisect_pace()?;

    // If nothing was bearable, the mildest shows how near a scan can come.
    let mildest = search.tried.iter().min_by(|a, b| a.mb_per_s.total_cmp(&b.mb_per_s));
    let Tried { read, mb_per_s, .. } = search.best().or(mildest).unwrap_or(&fastest).clone();
    let mut finalists = vec![read.clone(), paced(&read, 0.85 * mb_per_s), paced(&read, 0.5 * mb_per_s)];
    finalists.dedup();
    finalists.retain(|read| *read != fixed);
    scheduler.record.cases.extend(finalists.into_iter().map(|read| Case::new(Role::Gentler, read)));
    Ok(())
}
