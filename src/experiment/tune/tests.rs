//! Whole searches, on a made-up device whose truth is known.

use super::race::{Request, read};
use super::stages::run;
use crate::record::Case;
use crate::record::{Kind, Recommendation, Record, Trial};
use crate::schedule::Scheduler;
use crate::schedule::Turn;
use crate::schedule::tests::{Nobody, NoisyMachine};
use crate::settings::{LARGE_TABLE, Pattern, ReadSettings, Readahead, ServerShape, Tuned};
use crate::units::{KIB, MB, MIB};
use std::cell::Cell;
use std::time::Duration;

const BEST: f64 = 500.0;
const KNEE: f64 = (512 * KIB) as f64;

/// A device that needs `knee` bytes in flight, and serves 4,000 requests a second at most.
fn true_rate(knee: f64, settings: &ReadSettings) -> f64 {
    let request = settings.readahead.bytes().unwrap_or(settings.block_size) as f64;
    let fill = request * f64::from(settings.depth) / knee;
    (BEST * fill / (1.0 + fill.powi(3)).cbrt()).min(request * 4000.0 / MB)
}

fn exact(mb_per_s: f64, seconds: f64) -> Trial {
    let bytes = (mb_per_s * MB * seconds) as u64;
    Trial { bytes, device_bytes: Some(bytes), seconds, ..Trial::default() }
}

/// `trial` is given the true rate and the time.
fn tune(knee: f64, present: u64, seed: u64, trial: impl FnMut(f64, f64) -> Trial) -> Recommendation {
    tune_within([120_000, 20].map(Duration::from_millis), knee, present, seed, trial)
}

fn tune_within(
    times: [Duration; 2],
    knee: f64,
    present: u64,
    seed: u64,
    mut trial: impl FnMut(f64, f64) -> Trial,
) -> Recommendation {
    let measure = |settings: &ReadSettings, seconds| trial(true_rate(knee, settings), seconds);
    search(times, present, seed, true, measure).recommendation.unwrap()
}

fn search(
    times: [Duration; 2],
    present: u64,
    seed: u64,
    tunes_ring: bool,
    trial: impl FnMut(&ReadSettings, f64) -> Trial,
) -> Record {
    let present = ReadSettings { readahead: Readahead::Found(Some(present)), ..ReadSettings::default() };
    search_from(times, present, seed, tunes_ring, trial)
}

fn search_from(
    [budget, overhead]: [Duration; 2],
    present: ReadSettings,
    seed: u64,
    tunes_ring: bool,
    mut trial: impl FnMut(&ReadSettings, f64) -> Trial,
) -> Record {
    let (warmup, elapsed) = (Duration::from_secs(1), Cell::new(Duration::ZERO));
    let search = Request {
        began: Duration::ZERO,
        budget,
        precision: Some(0.05),
        warmup,
        trial_time: None,
        repeat: 100,
        present,
        bitmap_server: ServerShape::default().of_version(18, LARGE_TABLE),
        smallest_block: 8 * KIB,
        tunes_readahead: true,
        tunes_ring,
    };
    let mut record = Record { complete: true, ..Record::of(Kind::Tune) };
    record.run.seed = Some(seed);
    let mut measure = |case: &Case, turn: Turn| {
        elapsed.set(elapsed.get() + turn.time.unwrap() + overhead);
        Ok(trial(&read(case), turn.time.unwrap().as_secs_f64()))
    };
    run(&search, &mut Scheduler::new(&mut record, &mut Nobody, &mut measure, &elapsed)).unwrap();
    assert!(elapsed.get() <= budget);
    crate::analysis::derive(&mut record);
    record
}

/// The search of a checkup, from 128 KiB, on a disk of `mb_per_s` that serves `iops` windows a second at most.
fn on_capped_disk(seconds: u64, mb_per_s: f64, iops: f64, mut trial: impl FnMut(f64, f64) -> Trial) -> Record {
    let times = [Duration::from_secs(seconds), Duration::from_millis(50)];
    search(times, 128 * KIB, 1, false, |settings, seconds| {
        trial(mb_per_s.min(iops * settings.readahead.bytes().unwrap() as f64 / MB), seconds)
    })
}

#[test]
fn no_trial_is_too_short_and_the_present_value_always_has_one() {
    for seconds in [2, 5, 10, 40] {
        for (mb_per_s, iops) in [(5.0, 10.0), (20.0, 100.0), (125.0, 500.0), (450.0, 50.0), (3000.0, 1e5)] {
            let record = on_capped_disk(seconds, mb_per_s, iops, exact);
            assert!(!record.cases[0].trials.is_empty());
            assert!(record.trials().all(|trial| trial.seconds > 0.299));
            for case in record.cases[1..].iter().filter(|case| read(case).pattern == Pattern::Sequential) {
                let window = read(case).readahead.bytes().unwrap();
                // A small window reads more slowly than the best, but needs no ramp.
                assert!(window <= 128 * KIB || case.trials.iter().all(|trial| trial.bytes >= 5 * window), "{case:?}");
            }
        }
    }
}

/// A search for a server's scans, each of which gets 200 MB/s once its readahead reaches the KiB that it needs.
fn for_a_server(parallel_needs: u64, serial_needs: u64) -> Record {
    let present = ReadSettings { readahead: Readahead::Found(Some(128 * KIB)), ..ReadSettings::default() };
    let present = present.as_postgres(ServerShape::default().of_version(17, LARGE_TABLE));
    search_from([50_000, 50].map(Duration::from_millis), present, 1, false, |settings, seconds| {
        let needs = if settings.threads > 1 { parallel_needs } else { serial_needs };
        exact(200.0 * (settings.readahead.bytes().unwrap() as f64 / (needs * KIB) as f64).min(1.0), seconds)
    })
}

#[test]
fn one_readahead_serves_parallel_and_serial_scans() {
    for (parallel_needs, serial_needs, gain, work) in
        [(128, 1024, 8.0, "serial scans"), (2048, 128, 16.0, "parallel scans"), (256, 2048, 2.0, "parallel scans")]
    {
        let record = for_a_server(parallel_needs, serial_needs);
        let advice = &record.advice[0];
        assert_eq!(record.recommendation.unwrap().readahead, Some(parallel_needs.max(serial_needs) * KIB));
        assert_eq!((advice.effect.unwrap().ratio.round(), advice.work), (gain, Some(work)));
        let bitmap = record.cases.iter().rfind(|case| case.is(crate::record::Role::RunLength)).unwrap();
        assert_eq!(read(bitmap).postgres.map(|server| server.parallel_workers), Some(0));
    }
    assert!(!for_a_server(128, 128).advice[0].change);
}

#[test]
fn five_seconds_find_a_plain_gain() {
    let told = &on_capped_disk(5, 125.0, 500.0, exact).findings[0];
    assert_eq!(told.code, "readahead-change");
    assert!(told.text.contains("1.9× as fast: 125 MB/s, against 65.5 at 128 KiB"), "{told:?}");
}

#[test]
fn windows_that_are_too_large_for_the_disk_are_named() {
    let record = on_capped_disk(10, 20.0, 100.0, exact);
    let told = record.findings.iter().find(|finding| finding.code == "readahead-untried").unwrap();
    assert!(told.text.starts_with("Readaheads from 4 MiB up were not tried"), "{told:?}");
}

#[test]
fn what_was_not_decided_is_not_told_as_known() {
    let mut machine = NoisyMachine::new(1);
    let told = &on_capped_disk(2, 600.0, 900.0, |rate, seconds| machine.trial(rate, seconds)).findings[0];
    assert_eq!(told.code, "readahead-keep");
    assert!(told.text.starts_with("Undecided. 1 MiB looked about"), "{told:?}");
    assert!(told.text.contains("as fast as 128 KiB") && told.text.contains(", but time ran out."), "{told:?}");

    let record = on_capped_disk(2, 0.5, 10.0, exact);
    assert_eq!(record.findings[0].code, "readahead-unknown");
    assert_eq!(record.recommendation.unwrap().keep_readahead, None);
}

#[test]
fn without_noise_it_picks_the_smallest_that_is_good_enough() {
    for (present, keep) in [(128 * KIB, false), (4 * MIB, true)] {
        let pick = tune(KNEE, present, 1, exact);
        assert_eq!((pick.readahead, pick.keep_readahead), (Some(MIB), Some(keep)));
        assert_eq!((pick.block_size, pick.depth), (Some(128 * KIB), Some(8)));
    }
}

#[test]
fn a_short_budget_still_proves_a_large_gain_and_invents_none() {
    let advises = |present, seed| {
        let (times, mut machine) = ([40_000, 300].map(Duration::from_millis), NoisyMachine::new(seed));
        let pick = tune_within(times, KNEE, present, seed, |rate, seconds| machine.trial(rate, seconds));
        pick.keep_readahead == Some(false)
    };
    let [rightly, wrongly] =
        [128 * KIB, 4 * MIB].map(|present| (0..100).filter(|&seed| advises(present, seed)).count());
    assert!(rightly >= 90 && wrongly <= 5, "{rightly} and {wrongly} of 100");
}

#[test]
fn one_burst_does_not_pick_the_winner() {
    for trials_before in 0..120 {
        let mut numbers = 0..;
        let burst =
            |rate: f64, seconds| exact(if numbers.next() == Some(trials_before) { 1.5 * rate } else { rate }, seconds);
        let pick = tune(KNEE, 128 * KIB, 1, burst).readahead.unwrap();
        assert!((MIB..=2 * MIB).contains(&pick), "{pick} after a burst in trial {trials_before:?}");
    }
}

#[test]
fn with_noise_and_drift_the_pick_is_nearly_always_within_a_tenth_of_the_best() {
    let (mut good_readaheads, mut good_rings) = (0, 0);
    for seed in 0..300 {
        let knee = 150e3 * 1.01f64.powi(seed as i32);
        let mut machine = NoisyMachine::new(seed);
        let pick = tune(knee, 128 * KIB, seed, |rate, seconds| machine.trial(rate, seconds));
        let ring = ReadSettings::ring(Tuned { block_size: pick.block_size.unwrap(), depth: pick.depth.unwrap() });
        let buffered = ReadSettings { readahead: Readahead::Set(pick.readahead.unwrap()), ..ReadSettings::default() };
        good_readaheads += u32::from(true_rate(knee, &buffered) >= 0.9 * BEST);
        good_rings += u32::from(true_rate(knee, &ring) >= 0.9 * BEST);
    }
    assert!(good_readaheads >= 270 && good_rings >= 270, "{good_readaheads} and {good_rings} of 300");
}
