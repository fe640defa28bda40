//! What `tune` races, and in which order: the readahead, then the ring's block size, then its depth.

use super::race::{FINALISTS, Races, Request, SCREENING, read};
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
    let race_end = races.part_way(READAHEAD_RACE_SHARE, end);
    match now.postgres {
        Some(server) if server.parallel_workers > 0 => {
            race_both_ways(races, present, now.as_postgres(server.serial()), race_end)?
        }
        _ => {
            let finalists = races.screen(Role::ReadaheadScreening, candidates(&now), race_end)?;
            races.run_final(Role::Readahead, finalists, Some(present), race_end)?;
        }
    }
    confirm(races, races.part_way(0.4, end_of_all))?;

    let Some(chosen) = recommendation::smallest_good(races.cases(), Role::Readahead).map(read) else { return Ok(()) };
    if chosen.readahead.bytes() == now.readahead.bytes() {
        return Ok(());
    }
    // A change must not be advised without its effect on random reads, so they get some time in any case.
    let end = end.max(races.part_way(0.2, end_of_all));
    let single_pages = ReadSettings { pattern: Pattern::Random, readahead: now.readahead, ..ReadSettings::default() };
    let bitmap = single_pages.as_postgres(races.request.bitmap_server);
    for (role, before, share) in [(Role::Random, single_pages, 0.4), (Role::RunLength, bitmap, 1.0)] {
        let after = ReadSettings { readahead: chosen.readahead, ..before.clone() };
        let pair = [races.add(role, before), races.add(role, after)];
        races.rounds(&pair, None, races.part_way(share, end))?;
    }
    Ok(())
}

fn candidates(scan: &ReadSettings) -> Vec<ReadSettings> {
    READAHEADS_KIB.map(|kib| ReadSettings { readahead: Readahead::set_to(kib * KIB), ..scan.clone() }).into()
}

/// One value has to serve parallel and serial scans. A far disk needs more for a serial scan, which has only one window
/// in flight, and a spinning disk needs more for a parallel one, which seeks after each window.
fn race_both_ways(races: &mut Races, present: usize, serial: ReadSettings, end: f64) -> Result<()> {
    let parallel = races.request.present.clone();
    // Each screening takes half of the time that it is given, so these two take a quarter each.
    let for_parallel = races.screen(Role::ReadaheadScreening, candidates(&parallel), races.part_way(0.5, end))?;
    let for_serial = races.screen(Role::SerialScreening, candidates(&serial), races.part_way(2.0 / 3.0, end))?;

    // The larger of the two picks comes first, then the larger values and then the smaller ones, the nearest first.
    let larger_pick = for_parallel.iter().take(1).chain(for_serial.first()).map(|pick| pick.readahead.bytes()).max();
    let larger_pick = larger_pick.flatten().unwrap_or(0);
    let mut values: Vec<u64> = for_parallel.iter().chain(&for_serial).filter_map(|one| one.readahead.bytes()).collect();
    values.sort_by_key(|&bytes| (bytes < larger_pick, bytes.abs_diff(larger_pick)));
    values.dedup();
    values.truncate(FINALISTS);
    let with = |scan: &ReadSettings, readahead| ReadSettings { readahead, ..scan.clone() };
    let finalists = values.into_iter().map(|bytes| with(&parallel, Readahead::Set(bytes))).collect();
    let first_finalist = races.cases().len();
    races.run_final(Role::Readahead, finalists, Some(present), races.part_way(0.5, end))?;

    let same_values = races.cases()[first_finalist..].iter().map(|case| with(&serial, case.settings.readahead()));
    let finalists = same_values.collect();
    let anchor = races.add(Role::SerialReadahead, serial);
    races.run_final(Role::SerialReadahead, finalists, Some(anchor), end)
}

/// A short budget leaves each finalist too few trials to prove even a large gain, so the chosen one gets more.
fn confirm(races: &mut Races, end: f64) -> Result<()> {
    while let Some(chosen) = recommendation::smallest_good_index(races.cases(), Role::Readahead) {
        let gains = recommendation::gains(races.cases(), chosen);
        let Some(open) = gains.iter().find(|gain| !gain.gap.is_firm() && gain.gap.ratio >= LARGE_GAIN) else { break };
        // Every look is a chance to stop on a fluke, so there are two rounds between looks.
        for _ in 0..2 {
            if !races.round(&[open.present, open.chosen], end)? {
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
