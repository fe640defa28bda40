//! Reads blocks that have probably not been read before, and then the same ones again.
//!
//! A volume that was restored from a snapshot fetches each block when it is first read. That takes tens of
//! milliseconds, even for one page. A cache below the OS also speeds up second reads, but there a first read of one page
//! takes no longer than a disk's seek. So it is the first read of single pages that tells the two apart.

use super::read::Scanner;
use crate::record::{PackedHistogram, Steady, Trial};
use crate::settings::{Bounds, Cache, Io, Pattern, ReadSettings};
use anyhow::Result;
use std::time::Duration;

/// So many pages are read, or as many as this time allows. On a sound disk that costs next to nothing.
const PAGES: u64 = 32;
const TIME_FOR_PAGES: Duration = Duration::from_millis(600);
/// Fewer reads than this say nothing, since one may have met a limiter or a stall.
const FEWEST_PAGES: u64 = 3;
/// The time of the reads is that which one in four takes or passes. So a volume that is two thirds loaded still shows.
const QUANTILE: f64 = 0.75;
/// A spinning disk seeks and turns in less than this many microseconds.
const SLOW_FIRST_READ_US: f64 = 15_000.0;
/// Second reads have to be this many times as quick.
const SPEED_UP: f64 = 3.0;
/// Large reads go on for this long, in runs of this many neighbouring blocks, so that few fetches are shared by two runs.
const TIME_FOR_RATE: Duration = Duration::from_secs(3);
const BLOCKS_IN_A_RUN: u64 = 16;

/// The microseconds of a random page on its first read, and on its second where the first was slow.
pub struct PageTimes {
    pub first_us: f64,
    pub second_us: f64,
    pub is_loading: bool,
}

fn usual_us(trial: &Trial) -> f64 {
    let histogram = trial.histogram.as_ref().and_then(PackedHistogram::unpack);
    histogram.map_or(0.0, |histogram| histogram.value_at_quantile(QUANTILE) as f64 / 1e3)
}

/// The blocks are chosen afresh whatever `--seed` says, since an earlier run with that seed has loaded its own.
fn fresh_seed() -> u64 {
    fastrand::u64(..)
}

/// The filesystems must do direct I/O.
pub fn time_pages(scanner: &mut Scanner) -> Result<PageTimes> {
    let block_size = scanner.volume.smallest_read(Io::Direct);
    let page = ReadSettings {
        io: Io::Direct,
        pattern: Pattern::Random,
        block_size,
        cache: Cache::AsIs,
        ..ReadSettings::default()
    }
    .into();
    let mut read = |count: u64, seed: u64| {
        scanner.probe(&page, Bounds { time: Some(TIME_FOR_PAGES), count: Some(count), ..Bounds::default() }, seed)
    };
    let seed = fresh_seed();
    let first = read(PAGES, seed)?;
    let first_us = usual_us(&first);
    let count = first.requests.unwrap_or(0);
    if first_us < SLOW_FIRST_READ_US || count < FEWEST_PAGES {
        return Ok(PageTimes { first_us, second_us: first_us, is_loading: false });
    }
    let second_us = usual_us(&read(count, seed)?);
    let is_much_slower = |us: f64| us >= SLOW_FIRST_READ_US.max(SPEED_UP * second_us);
    // Other new pages have to be slow again, or else the volume has only got faster meanwhile.
    let is_loading = is_much_slower(first_us) && is_much_slower(usual_us(&read(PAGES, fresh_seed())?));
    Ok(PageTimes { first_us, second_us, is_loading })
}

/// What `scan` reads in a while from all over the data, the first time and then the second.
pub fn time_large_reads(scanner: &mut Scanner, scan: &ReadSettings) -> Result<[Steady; 2]> {
    let runs =
        ReadSettings { pattern: Pattern::Random, run_length: BLOCKS_IN_A_RUN, cache: Cache::AsIs, ..scan.clone() }
            .into();
    let seed = fresh_seed();
    let bounds = Bounds { time: Some(TIME_FOR_RATE), ..Bounds::default() };
    let first = scanner.probe(&runs, bounds, seed)?;
    let whole_runs = (first.requests.unwrap_or(0) / BLOCKS_IN_A_RUN).max(1);
    let second = scanner.probe(&runs, Bounds { count: Some(whole_runs), ..bounds }, seed)?;
    Ok([first, second].map(|trial| Steady { bytes: trial.bytes, seconds: trial.seconds }))
}
