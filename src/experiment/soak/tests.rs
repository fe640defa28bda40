//! Whole soaks on simulated volumes, at the time scale of real ones.

use super::{USUAL_TIME, USUAL_WRITE_LIMIT, hold_each};
use crate::experiment::Options;
use crate::experiment::lab::Lab;
use crate::record::{Case, DiskFacts, FilesystemFacts, Kind, Record, Role, SoakPlan, SoakResult};
use crate::report::{self, Format};
use crate::schedule::Hold;
use crate::schedule::tests::Nobody;
use crate::settings::{Engine, Flush, Io, Pattern, ReadSettings, SoakLoad, WriteSettings};
use crate::simulated::{Dice, Disk, Figures, Shape};
use crate::units::{GIB, KIB, MB, MIB};
use clap::{Args, FromArgMatches};
use std::rc::Rc;

pub const DIRECTORY: &str = "/simulated";
const HOUR: f64 = 3600.0;
const FAST: Figures = Figures { mb_per_s: 4000.0, noise: 0.03, ..Figures::STEADY };

pub fn options(flags: &[String]) -> Options {
    let words = std::iter::once("seqscan").chain(flags.iter().map(String::as_str));
    Options::from_arg_matches(&Options::augment_args(clap::Command::new("")).get_matches_from(words)).unwrap()
}

pub fn describe_machine(lab: &mut Lab) {
    let devices = vec![DiskFacts { name: Disk::name(0), is_virtual: true, ..DiskFacts::default() }];
    lab.record.machine.cpus = Some(2);
    lab.record.machine.filesystems =
        vec![FilesystemFacts { devices, directories: vec![DIRECTORY.into()], ..Default::default() }];
    lab.record.dataset.bytes = GIB;
}

fn case_of(load: SoakLoad) -> Case {
    let read = ReadSettings { engine: Engine::Uring, io: Io::Direct, ..ReadSettings::default() };
    let write = WriteSettings {
        engine: Engine::Uring,
        io: Io::Direct,
        block_size: MIB,
        depth: 16,
        pattern: Pattern::Sequential,
        run_length: 1,
        flush: Flush::None,
        directory: DIRECTORY.into(),
    };
    match load {
        SoakLoad::Scan => Case::new(Role::ScanAtBest, ReadSettings { block_size: MIB, depth: 16, ..read }),
        SoakLoad::Random => Case::new(
            Role::ManyReads,
            ReadSettings { block_size: 8 * KIB, depth: 256, pattern: Pattern::Random, ..read },
        ),
        SoakLoad::Write => Case::new(Role::LargeWrites, write),
    }
}

/// Puts the loads in the lab's record, as `RealLoads` does.
pub fn simulated_loads(lab: &mut Lab, disk: Rc<Disk>, loads: &[SoakLoad]) -> Box<Hold<'static>> {
    describe_machine(lab);
    let mut devices = Vec::new();
    for &load in loads {
        for device in if load == SoakLoad::Write { 0..1 } else { disk.all_devices().0 } {
            lab.record.cases.push(case_of(load));
            devices.push(device);
        }
    }
    let most_bytes = lab.record.run.soak.unwrap().write_bytes;
    Box::new(move |index, case, time, follower| disk.hold(devices[index], case, time, most_bytes, follower))
}

fn run(figures: Figures, seed: u64, loads: &[SoakLoad], seconds: f64) -> Record {
    let options = options(&[]);
    let disk = Rc::new(Disk::new(&[figures], seed));
    let mut nobody = Nobody;
    let mut lab = Lab::new(Kind::Soak, &options, &mut nobody, disk.clone());
    lab.record.run.data_devices = vec![Disk::name(0)];
    lab.record.run.table_bytes = Some(800 * GIB);
    lab.record.run.soak = Some(SoakPlan { seconds, write_bytes: USUAL_WRITE_LIMIT, sample_seconds: None });
    let mut hold = simulated_loads(&mut lab, disk, loads);
    let ended = hold_each(&mut lab, &mut *hold);
    lab.finish(ended).record
}

fn scan(figures: Figures, seed: u64) -> Record {
    run(figures, seed, &[SoakLoad::Scan], USUAL_TIME.as_secs_f64())
}

fn said(record: &Record) -> String {
    record.findings.iter().map(|finding| finding.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// A volume whose cap on one load is `first` for so many seconds from full credit, and `lasting` after that.
fn bursting(load: SoakLoad, first: f64, lasting: f64, seconds: f64) -> Figures {
    let figures = Figures { shape: Shape::Bucket { seconds, factor: first / lasting }, ..FAST };
    match load {
        SoakLoad::Scan => Figures { read_mb_per_s: lasting, ..figures },
        SoakLoad::Random => Figures { iops: lasting, ..figures },
        SoakLoad::Write => Figures { write_mb_per_s: lasting, ..figures },
    }
}

fn is_near(measured: f64, truth: f64, share: f64) -> bool {
    (measured / truth - 1.0).abs() <= share
}

#[track_caller]
fn assert_fell(record: &Record, [first, lasting, burst]: [f64; 3], share: f64) {
    let result: &SoakResult = &record.soak[0];
    let rates_are_true = is_near(result.first, first, share) && is_near(result.lasting, lasting, share);
    let burst_is_true = result.burst_seconds.is_some_and(|seconds| is_near(seconds, burst, 2.0 * share));
    assert!(result.fell && rates_are_true && burst_is_true, "{result:?} is not {first}, {lasting}, {burst}");
}

#[test]
fn the_bursts_of_cloud_volumes_are_found_at_their_real_length() {
    let mib = MIB as f64 / MB;
    let volumes = [
        // AWS gp2 of 100 and of 750 GiB, with their bucket of 5.4 million requests.
        (SoakLoad::Random, 3000.0, 300.0, 5.4e6 / 2700.0, USUAL_TIME.as_secs_f64()),
        (SoakLoad::Random, 3000.0, 2250.0, 5.4e6 / 750.0, 3.0 * HOUR),
        // AWS st1 of 1 TiB, whose bucket holds as much.
        (SoakLoad::Scan, 250.0 * mib, 40.0 * mib, 1024.0 * 1024.0 / 210.0, 2.0 * HOUR),
        // A small EC2 instance.
        (SoakLoad::Scan, 593.75, 81.25, 1800.0, USUAL_TIME.as_secs_f64()),
        // Azure Premium P4.
        (SoakLoad::Random, 3500.0, 120.0, 1800.0, USUAL_TIME.as_secs_f64()),
        (SoakLoad::Scan, 170.0, 25.0, 1800.0, USUAL_TIME.as_secs_f64()),
        (SoakLoad::Write, 170.0, 25.0, 1800.0, USUAL_TIME.as_secs_f64()),
    ];
    for (load, first, lasting, burst, time) in volumes {
        let record = run(bursting(load, first, lasting, burst), 1, &[load], time);
        assert_fell(&record, [first, lasting, burst], 0.01);
        assert!(record.soak[0].seconds < 1.05 * burst + 450.0, "it moves on once the rate is known: {:?}", record.soak);
        assert!(!said(&record).contains("too short") && !said(&record).contains("stood still"), "{}", said(&record));
    }
}

#[test]
fn bursts_of_any_length_and_depth_are_found_amid_noise() {
    for seed in 0..60 {
        let dice = &mut Dice::new(seed);
        let (first, burst) = (dice.between(40.0, 100.0), dice.between(30.0, 1900.0));
        let lasting = first * dice.between(0.1, 0.7);
        let figures = Figures { noise: 0.15, ..bursting(SoakLoad::Scan, first, lasting, burst) };
        assert_fell(&scan(figures, seed), [first, lasting, burst], 0.05);
    }
}

#[test]
fn of_200_steady_volumes_with_15_percent_of_noise_at_most_two_are_said_to_fall() {
    let mut fallen = Vec::new();
    for seed in 0..200 {
        // The noise is anything from a flicker to moods of half a minute.
        let mood_seconds = Dice::new(seed).between(0.05, 30.0);
        let record = scan(Figures { read_mb_per_s: 100.0, noise: 0.15, mood_seconds, ..FAST }, seed);
        let result = &record.soak[0];
        if result.fell {
            fallen.push(format!("seed {seed}, moods of {mood_seconds}: {}", said(&record)));
        } else {
            assert!(is_near(result.lasting, 100.0, 0.1) && result.seconds >= 2400.0, "seed {seed}: {result:?}");
        }
    }
    println!("{} of 200 were said to fall: {fallen:#?}", fallen.len());
    assert!(fallen.len() <= 2, "{fallen:#?}");
}

#[test]
fn with_no_fall_it_says_how_long_the_rate_held_and_claims_no_more() {
    let record = run(Figures { write_mb_per_s: 500.0, noise: 0.0, ..FAST }, 1, &[SoakLoad::Write], HOUR);
    assert!(record.trials().all(|trial| trial.bytes <= USUAL_WRITE_LIMIT));
    assert_eq!(
        said(&record),
        "No rate fell in 17.9 min. A burst that lasts longer than that would not have shown. Large writes held 500 MB/s \
         for 17.9 min, until --write-limit ended them."
    );
}

#[test]
fn a_load_that_ended_early_does_not_make_the_whole_soak_look_short() {
    let figures = Figures { read_mb_per_s: 100.0, write_mb_per_s: 500.0, noise: 0.0, ..FAST };
    let record = run(figures, 1, &[SoakLoad::Scan, SoakLoad::Write], 2400.0);
    assert!(said(&record).starts_with("No rate fell, in loads of 17.9 min to 40 min. "), "{}", said(&record));
}

fn shaped(share_at: fn(f64) -> f64) -> Record {
    scan(Figures { read_mb_per_s: 200.0, noise: 0.05, share_at, ..FAST }, 1)
}

#[test]
fn after_two_steps_the_lower_rate_is_the_one_that_lasts() {
    let record = shaped(|at| match at {
        ..600.0 => 1.0,
        ..800.0 => 0.5,
        _ => 0.1,
    });
    assert_fell(&record, [200.0, 20.0, 600.0], 0.02);
    assert!(said(&record).contains("between 10 min and 13."), "{}", said(&record));
}

#[test]
fn a_slow_decline_is_followed_to_its_end() {
    // It passes four fifths of its first rate after 520 seconds.
    assert_fell(&shaped(|at| (1.0 - (at - 200.0) / 1600.0).clamp(0.5, 1.0)), [200.0, 100.0, 520.0], 0.05);
    let endless = shaped(|at| 1.0 - at / 4000.0);
    assert!(endless.soak[0].seconds >= 2400.0 && endless.soak[0].lasting < 90.0, "{:?}", endless.soak);
    assert!(said(&endless).contains("too short to know that they fall no further"), "{}", said(&endless));
}

#[test]
fn a_dip_that_recovers_is_told_and_is_no_fall() {
    let record = shaped(|at| if (500.0..620.0).contains(&at) { 0.2 } else { 1.0 });
    assert!(!record.soak[0].fell && is_near(record.soak[0].lasting, 200.0, 0.01), "{:?}", record.soak);
    assert!(said(&record).contains("they dipped to"), "{}", said(&record));

    let then_falls = shaped(|at| if (500.0..620.0).contains(&at) || at > 1500.0 { 0.2 } else { 1.0 });
    assert_fell(&then_falls, [200.0, 40.0, 1500.0], 0.02);
}

#[test]
fn a_long_scan_is_forecast_as_its_burst_and_then_the_rest() {
    let record = scan(bursting(SoakLoad::Scan, 170.0, 25.0, 1800.0), 1);
    let truth = 1800.0 + (800.0 * GIB as f64 / MB - 170.0 * 1800.0) / 25.0;
    assert!(is_near(record.scan_seconds.unwrap().best, truth, 0.01), "{:?} is not {truth}", record.scan_seconds);
}

#[test]
fn it_says_which_earlier_load_may_have_spent_the_credit() {
    let figures = Figures { write_mb_per_s: 25.0, iops: 2000.0, ..bursting(SoakLoad::Scan, 170.0, 25.0, 60.0) };
    let record = run(figures, 1, &[SoakLoad::Scan, SoakLoad::Random, SoakLoad::Write], 200.0);
    let spenders: Vec<_> = record.soak.iter().map(|result| result.credit_spent_by.clone()).collect();
    assert_eq!(spenders, [vec![], vec![], vec![SoakLoad::Scan]]);
    assert!(said(&record).contains("The table scans may have spent credit first"), "{}", said(&record));
}

#[test]
fn the_record_of_a_day_is_no_larger_than_that_of_an_hour() {
    // Frequent short stops make the list of waits as long as it can get.
    let figures = Figures { read_mb_per_s: 60.0, stalls: Some((0.3, 5.0)), ..FAST };
    let hours: f64 = std::env::var("SEQSCAN_SOAK_HOURS").map_or(24.0, |hours| hours.parse().unwrap());
    let [hour, day] = [HOUR, hours * HOUR].map(|seconds| {
        let record = run(figures, 1, &[SoakLoad::Scan], seconds);
        assert!(record.soak[0].seconds >= seconds && !record.soak[0].fell, "{:?}", record.soak);
        report::render(&record, Format::Json).unwrap().len()
    });
    println!("the record of an hour has {hour} bytes, and that of a day {day}");
    assert!(day < 1_000_000 && day < hour + hour / 10, "{hour} and {day} bytes");
}

#[test]
fn a_stop_during_the_burst_is_not_excused_by_the_lasting_rate() {
    let record = scan(Figures { stop: Some((100.0, 1.0)), ..bursting(SoakLoad::Scan, 1000.0, 200.0, 300.0) }, 1);
    assert!(said(&record).contains("The volume stood still once"), "{}", said(&record));
}
