//! Looks for the fastest scan that the foreground can bear, in trials that do not count.
//!
//! What delays a neighbour is the bytes queued in front of it. So for each of a few block sizes, the depth search looks
//! for the least depth that fills the disk, and every depth that the foreground cannot bear is ruled out. If that
//! leaves speed unused, the pace is bisected. The winner and two slower paces of it then become cases, and only their
//! fresh trials count.

use crate::analysis::impact::limits;
use crate::interrupt::OutOfTime;
use crate::record::{Case, Role, StreamTrial, Streams, Trial};
use crate::schedule::Scheduler;
use crate::search::Search;
use crate::settings::{Auto, Bounds, Io, ReadSettings, Settings};
use crate::units::{KIB, MB};
use crate::volume::Volume;
use anyhow::Result;
use std::time::Duration;

pub const FINALISTS: usize = 3;
/// The other two finalists go at these shares of the winner's rate, in case its probe was lucky.
const SLOWER_PACES: [f64; 2] = [0.85, 0.5];
/// The share of the fastest scan's rate that counts as all of it.
const FULL: f64 = 0.97;
/// The likeliest size comes first, since the time may not be enough for all.
const BLOCK_SIZES: [u64; 3] = [128 * KIB, 32 * KIB, 512 * KIB];
/// A gentle scan has no use for a deeper queue.
const MOST_DEPTH: u64 = 256;
const PACES_TRIED: usize = 4;
/// The bisection ends once its bounds are this close, since the probes cannot tell nearer paces apart.
const CLOSE_PACES: f64 = 0.9;

#[derive(Clone)]
struct Tried {
    read: ReadSettings,
    mb_per_s: f64,
    bearable: bool,
}

struct Attempts<'a, 's> {
    scheduler: &'a mut Scheduler<'s>,
    bounds: Bounds,
    limits: Streams<f64>,
    /// The time of the run at which no further trial starts.
    end: Duration,
    tried: Vec<Tried>,
}

/// Rounds the pace to whole MB/s where that is close enough, so that the command is plain.
fn paced(read: &ReadSettings, mb_per_s: f64) -> ReadSettings {
    let mb_per_s = if mb_per_s >= 10.0 { mb_per_s.floor() } else { (mb_per_s * 10.0).ceil().max(1.0) / 10.0 };
    ReadSettings { max_rate: Some((mb_per_s * MB) as u64), ..read.clone() }
}

fn quantile_us(stream: &StreamTrial, quantile: f64) -> Option<f64> {
    Some(stream.histogram.as_ref()?.unpack()?.value_at_quantile(quantile) as f64 / 1e3)
}

fn in_flight(read: &ReadSettings) -> u64 {
    read.block_size * u64::from(read.depth)
}

impl Attempts<'_, '_> {
    /// Whether each kind of request kept this quantile within its limit.
    fn within(&self, trial: &Trial, quantile: f64) -> bool {
        let Some(streams) = &trial.foreground else { return true };
        for (stream, &limit) in streams.all().zip(self.limits.all()) {
            if quantile_us(stream, quantile).is_some_and(|us| us > limit) {
                return false;
            }
        }
        true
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

    /// Picks the scan with the least in flight among those that are as good as the fastest bearable one.
    fn best(&self) -> Option<&Tried> {
        let bearable: Vec<&Tried> = self.tried.iter().filter(|tried| tried.bearable).collect();
        let most = bearable.iter().map(|tried| tried.mb_per_s).reduce(f64::max)?;
        bearable.into_iter().filter(|tried| tried.mb_per_s >= FULL * most).min_by_key(|tried| in_flight(&tried.read))
    }

    fn best_rate(&self) -> f64 {
        self.best().map_or(0.0, |best| best.mb_per_s)
    }

    /// Tries the fastest scan, then other depths, then paces. The results are left in `tried`.
    fn search(&mut self, fixed: &ReadSettings, volume: &Volume, start: Duration, budget: Duration) -> Result<()> {
        // The depths get five eighths of the time and the pace two. The rest is for the probe that is running by then.
        self.end = start + budget * 5 / 8;
        let fastest = self.attempt(fixed.clone())?;
        let usable_sizes = volume.smallest_read(Io::Direct)..=fixed.block_size;
        for block_size in BLOCK_SIZES {
            let has_more_to_gain = self.best_rate() < FULL * fastest.mb_per_s;
            if has_more_to_gain && usable_sizes.contains(&block_size) && fixed.engine.is_queued() {
                self.search_depth(&fastest, block_size)?;
            }
        }
        self.end = start + budget * 7 / 8;
        self.bisect_pace()
    }

    /// Tries depths with one block size. The results are left in `tried`.
    fn search_depth(&mut self, fastest: &Tried, block_size: u64) -> Result<()> {
        // More in flight than the fastest scan has would gain nothing.
        let most_depth = (in_flight(&fastest.read) / block_size).clamp(1, MOST_DEPTH) as u32;
        // These probes are long, so each depth gets one, and the search starts in the middle.
        let search = Search { most_readings: 1, ..Search::between(most_depth.isqrt(), most_depth) };
        let mut ended = Ok(());
        search.least(&mut |&depth| {
            if ended.is_err() || !self.has_time() {
                return None;
            }
            match self.attempt(ReadSettings { block_size, depth, ..fastest.read.clone() }) {
                Ok(tried) if tried.bearable => Some(tried.mb_per_s * MB / block_size as f64),
                Ok(_) => None,
                Err(error) => {
                    ended = Err(error);
                    None
                }
            }
        });
        ended
    }

    /// Slows the mildest scan that was faster than the best, but too much to bear.
    fn bisect_pace(&mut self) -> Result<()> {
        let mut low = self.best_rate();
        let too_much = self.tried.iter().filter(|tried| !tried.bearable && FULL * tried.mb_per_s > low);
        let Some(mildest) = too_much.min_by_key(|tried| in_flight(&tried.read)).cloned() else { return Ok(()) };
        let mut high = mildest.mb_per_s;
        for _ in 0..PACES_TRIED {
            if low >= CLOSE_PACES * high || !self.has_time() {
                break;
            }
            let middle = low.midpoint(high);
            if self.attempt(paced(&mildest.read, middle))?.bearable {
                low = middle;
            } else {
                high = middle;
            }
        }
        Ok(())
    }
}

/// Adds the finalists to the record. The search starts from its last case, the fastest scan.
pub fn add_gentler(scheduler: &mut Scheduler, volume: &Volume, bounds: Bounds, budget: Duration) -> Result<()> {
    let Some(top) = scheduler.record.cases.last().and_then(|case| case.settings.read()).cloned() else { return Ok(()) };
    let start = scheduler.now();
    let idle = scheduler.probe(0, Settings::Idle, bounds)?.foreground.unwrap_or_default();
    let p99 = |stream: &StreamTrial| quantile_us(stream, 0.99);
    let Some(limits) = limits(scheduler.record, p99(&idle.reads), idle.commits.as_ref().map(p99)) else {
        return Ok(());
    };

    let mut attempts = Attempts { scheduler, bounds, limits, end: start, tried: Vec::new() };
    let fixed = ReadSettings { auto: Auto::default(), device_depths: Vec::new(), ..top };
    match attempts.search(&fixed, volume, start, budget) {
        // The finalists then come from what was tried so far.
        Err(error) if error.is::<OutOfTime>() => {}
        ended => ended?,
    }

    // If nothing was bearable, the mildest shows how near a scan can come.
    let mildest = attempts.tried.iter().min_by(|a, b| a.mb_per_s.total_cmp(&b.mb_per_s));
    let Some(winner) = attempts.best().or(mildest).cloned() else { return Ok(()) };
    let mut finalists = vec![winner.read.clone()];
    for share in SLOWER_PACES {
        finalists.push(paced(&winner.read, share * winner.mb_per_s));
    }
    finalists.dedup();
    for read in finalists {
        if read != fixed {
            scheduler.record.cases.push(Case::new(Role::Gentler, read));
        }
    }
    Ok(())
}
