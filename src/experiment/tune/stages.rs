//! What `tune` races, and in which order: the readahead, then the ring's block size, then its depth.

use super::race::{Races, Request, SCREENING, read};
use crate::analysis::recommendation;
use crate::record::Role;
use crate::schedule::Scheduler;
use crate::search::Search;
use crate::settings::{Pattern, ReadSettings, Readahead, Tuned};
use crate::units::{KIB, MB, MIB};
use anyhow::Result;

/// The share of the budget that is planned with. The rest is for the trial that is running when it ends.
const PLANNED: f64 = 0.97;
/// The share of the time that the ring gets, where both it and the readahead are searched.
const RING_SHARE: f64 = 0.45;
/// The share of the readahead's time that its race gets. The rest is for its effect on random reads.
const READAHEAD_RACE_SHARE: f64 = 0.78;
/// A gain that is worth time from the other searches.
const LARGE_GAIN: f64 = 1.5;
/// About as many pages as PostgreSQL joins into one read of a bitmap scan.
const BITMAP_RUN: u64 = 16;
/// The block sizes race with this much in flight, or at this depth, so that none of them lacks depth.
const AMPLE_BYTES: u64 = 16 * MIB;
const AMPLE_DEPTH: u64 = 64;
/// The candidates, in KiB. A short budget tries only the first few, so those are the likeliest, and lie far apart.
const READAHEADS_KIB: [u64; 9] = [1024, 4096, 512, 2048, 256, 8192, 16384, 128, 64];
const BLOCK_SIZES_KIB: [u64; 10] = [512, 128, 1024, 256, 64, 2048, 32, 16, 8, 4];

/// Adds the cases that it measures; `analysis` derives the recommendation from them.
pub fn run(request: &Request, scheduler: &mut Scheduler) -> Result<()> {
    scheduler.record.run.budget_seconds = Some(request.budget.as_secs_f64());
    scheduler.record.run.precision = request.precision;
    let races = &mut Races::new(request, scheduler);
    let present = races.add(Role::Readahead, request.present.clone());
    if !request.warmup.is_zero() {
        races.warm_up(request.warmup.min(request.budget / 20))?;
    }
    races.measure_present(present)?;
    let end = PLANNED * request.budget.as_secs_f64();
    if request.tunes_readahead {
        let own_end = if request.tunes_ring { end * (1.0 - RING_SHARE) } else { end };
        tune_readahead(races, present, own_end, end)?;
    } else {
        // The present rate is still worth a tenth of the time, to set the ring against.
        races.rounds(&[present], None, end / 10.0)?;
    }
    if request.tunes_ring {
        tune_ring(races, end)?;
    }
    Ok(())
}

/// It may run past `end`, into the time until `end_of_all`, to settle a large gain.
fn tune_readahead(races: &mut Races, present: usize, end: f64, end_of_all: f64) -> Result<()> {
    let now = races.request.present.clone();
    let candidates = READAHEADS_KIB.map(|kib| ReadSettings { readahead: Readahead::set_to(kib * KIB), ..now.clone() });
    let race_end = races.part_way(READAHEAD_RACE_SHARE, end);
    let finalists = races.screen(Role::ReadaheadScreening, candidates.into(), race_end)?;
    races.run_final(Role::Readahead, finalists, Some(present), race_end)?;
    confirm(races, present, races.part_way(0.4, end_of_all))?;

    let Some(chosen) = recommendation::smallest_good(races.cases(), Role::Readahead).map(read) else { return Ok(()) };
    if chosen.readahead.bytes() == now.readahead.bytes() {
        return Ok(());
    }
    // A change must not be advised without its effect on random reads, so they get some time in any case.
    let end = end.max(races.part_way(0.2, end_of_all));
    for (role, run_length, share) in [(Role::Random, 1, 0.4), (Role::RunLength, BITMAP_RUN, 1.0)] {
        let random = |scan: &ReadSettings| ReadSettings { pattern: Pattern::Random, run_length, ..scan.clone() };
        let pair = [races.add(role, random(&now)), races.add(role, random(&chosen))];
        races.rounds(&pair, None, races.part_way(share, end))?;
    }
    Ok(())
}

/// A short budget leaves each finalist too few trials to prove even a large gain, so the chosen one gets more.
fn confirm(races: &mut Races, present: usize, end: f64) -> Result<()> {
    while let Some(chosen) = recommendation::smallest_good_index(races.cases(), Role::Readahead) {
        let Some(gain) = recommendation::gain(races.cases(), chosen) else { break };
        if gain.is_firm() || gain.ratio < LARGE_GAIN {
            break;
        }
        // Every look is a chance to stop on a fluke, so there are two rounds between looks.
        for _ in 0..2 {
            if !races.round(&[present, chosen], end)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn ring(block_size: u64, depth: u32) -> ReadSettings {
    ReadSettings::ring(Tuned { block_size, depth })
}

fn tune_ring(races: &mut Races, end: f64) -> Result<()> {
    let candidates = BLOCK_SIZES_KIB
        .into_iter()
        .map(|kib| kib * KIB)
        .filter(|&bytes| bytes >= races.request.smallest_block)
        .map(|bytes| ring(bytes, AMPLE_DEPTH.min(AMPLE_BYTES / bytes) as u32));
    let race_end = races.part_way(0.55, end);
    let finalists = races.screen(Role::BlockSizeScreening, candidates.collect(), race_end)?;
    races.run_final(Role::BlockSize, finalists, None, race_end)?;

    let Some(chosen) = recommendation::smallest_good(races.cases(), Role::BlockSize).map(read) else { return Ok(()) };
    let Some(fastest) = recommendation::fastest(races.cases(), Role::BlockSize).map(read) else { return Ok(()) };
    // The fastest block size runs again, or giving up 5% twice could come to 10%.
    let anchor = races.add(Role::Ring, fastest);
    let found = screen_depths(races, &chosen, races.part_way(SCREENING, end))?;
    // The final settles whether less would be good enough, or whether noise made the search stop short.
    let depths = [found, (found * 3).div_ceil(5), 2 * found.min(chosen.depth)];
    let finalists = depths.into_iter().map(|depth| ring(chosen.block_size, depth)).collect();
    races.run_final(Role::Ring, finalists, Some(anchor), end)
}

/// Runs the depth search from the `chosen` settings. Each depth that it tries becomes a case, for the report's curve.
fn screen_depths(races: &mut Races, chosen: &ReadSettings, end: f64) -> Result<u32> {
    let mut ended = Ok(());
    // The least depth is what was asked for, however harmless a deeper one would be.
    let search = Search { floor_seconds: 0.0, ..Search::between(chosen.depth, 2 * chosen.depth) };
    let found = search.least(&mut |&depth| {
        let settings = ring(chosen.block_size, depth);
        let known = races.cases().iter().position(|case| case.is(Role::RingScreening) && read(case) == settings);
        let index = known.unwrap_or_else(|| races.add(Role::RingScreening, settings));
        if ended.is_ok() {
            ended = races.round(&[index], end).map(drop);
        }
        // Without the time for another trial, the last one answers again, so that the search comes to its end.
        let mb_per_s = races.cases()[index].trials.last()?.mb_per_s()?;
        Some(mb_per_s * MB / chosen.block_size as f64)
    });
    ended?;
    Ok(found.depth)
}
