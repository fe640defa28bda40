//! Whole checkups on simulated volumes: the real plan, timetable, stretches and verdict, at a known truth.

use super::plan::{self, Subject};
use crate::exit::refusal;
use crate::experiment::fit::Fitting;
use crate::experiment::lab::{Lab, WARMUP};
use crate::experiment::soak::tests::{DIRECTORY, describe_machine, options, simulated_loads};
use crate::experiment::stretches::Rig;
use crate::record::{Case, Checkup, Kind, Part, Record, Role, SoakPlan};
use crate::schedule::tests::Nobody;
use crate::schedule::{Effort, Hold, Measure, Turn};
use crate::settings::{CommitSettings, Engine, Flush, Io, Pattern, ReadSettings, SoakLoad, Tuned, WriteSettings};
use crate::simulated::{Devices, Dice, Disk, Figures, Shape};
use crate::units::{GIB, KIB};
use anyhow::Result;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

const LONG: Duration = Duration::from_secs(3600);
const LARGE: Tuned = Tuned { block_size: 512 * KIB, depth: 8 };
const SMALL: Tuned = Tuned { block_size: 8 * KIB, depth: 32 };

struct SimulatedVolume {
    disk: Rc<Disk>,
    no_readahead: anyhow::Error,
}

impl Subject for SimulatedVolume {
    fn obstacle(&self, part: Part) -> Option<&anyhow::Error> {
        matches!(part, Part::Readahead | Part::DuringScan | Part::ServerScans | Part::ServerCpu)
            .then_some(&self.no_readahead)
    }

    fn reads(&mut self, lab: &mut Lab, device: &str) -> Result<Rig> {
        describe_machine(lab);
        let mut random = ReadSettings { pattern: Pattern::Random, ..ReadSettings::automatic(SMALL) };
        random.auto.block_size = false;
        lab.record.cases =
            vec![Case::new(Role::ScanAtBest, ReadSettings::automatic(LARGE)), Case::new(Role::ManyReads, random)];
        let index = (0..).find(|&index| Disk::name(index) == device).unwrap();
        let disk = Rc::clone(&self.disk);
        let measure = move |case: &Case, turn| disk.measure_on(index..index + 1, case, turn, LONG);
        Ok(Rig { measure: Box::new(measure), room: Some(Arc::new(Devices(index..index + 1))) })
    }

    fn writes(&mut self, lab: &mut Lab) -> Result<Rig> {
        describe_machine(lab);
        for (role, Tuned { block_size, depth }) in
            [(Role::Growth, LARGE), (Role::LargeWrites, LARGE), (Role::RandomWrites, SMALL)]
        {
            let settings = WriteSettings {
                engine: if role == Role::Growth { Engine::Sync } else { Engine::Uring },
                io: Io::Direct,
                block_size,
                depth,
                pattern: Pattern::Sequential,
                run_length: 1,
                flush: Flush::None,
                directory: DIRECTORY.into(),
            };
            lab.record.cases.push(Case::new(role, settings));
        }
        let disk = Rc::clone(&self.disk);
        Ok(Rig { measure: Box::new(move |case, turn| disk.measure(case, turn, LONG)), room: None })
    }

    fn commits(&mut self, lab: &mut Lab, pace: Option<f64>) -> Result<Box<Measure<'static>>> {
        describe_machine(lab);
        lab.record.cases = vec![Case::new(Role::OneWriter, CommitSettings::usual(DIRECTORY.into()))];
        let disk = Rc::clone(&self.disk);
        Ok(Box::new(move |case, turn: Turn| match pace {
            Some(pace) => disk.pace_commits(pace, turn.within(Default::default()).time.unwrap()),
            None => disk.measure(case, turn, Duration::from_secs(1)),
        }))
    }

    fn soak(&mut self, lab: &mut Lab) -> Result<Box<Hold<'static>>> {
        Ok(simulated_loads(lab, Rc::clone(&self.disk), &[SoakLoad::Scan, SoakLoad::Random, SoakLoad::Write]))
    }

    /// One case stands in for each part, and takes all of the part's time.
    fn describe(&mut self, lab: &mut Lab, part: Part) -> Result<()> {
        describe_machine(lab);
        lab.record.cases = vec![match part {
            Part::Scans => Case::new(Role::UringDirect, ReadSettings::automatic(LARGE)),
            _ => Case::new(
                Role::OneRead,
                ReadSettings { io: Io::Direct, pattern: Pattern::Random, ..ReadSettings::default() },
            ),
        }];
        let devices = self.disk.all_devices();
        let fitting = Fitting::new(&devices, lab.known.clone(), true);
        let effort = Effort { precision: None, ..lab.effort(1)? };
        let measure = &mut |case: &Case, turn| self.disk.measure(case, turn, Duration::from_secs(1));
        lab.sweep(effort, WARMUP, measure, |scheduler| fitting.fit_all(scheduler))
    }
}

fn run(disk: Disk, budget_seconds: u64) -> Record {
    run_and_soak(disk, budget_seconds, None)
}

fn run_and_soak(disk: Disk, budget_seconds: u64, soak_seconds: Option<f64>) -> Record {
    let options = options(&["--seed=1".into(), format!("--budget={budget_seconds}s"), "--price=1000".into()]);
    let disk = Rc::new(disk);
    let mut nobody = Nobody;
    let mut lab = Lab::new(Kind::Checkup, &options, &mut nobody, disk.clone());
    describe_machine(&mut lab);
    lab.record.run.data_devices = disk.all_devices().0.map(Disk::name).collect();
    lab.record.run.table_bytes = Some(100 * GIB);
    if soak_seconds.is_some() {
        lab.record.run.requirements = vec!["iops>=2500".into()];
    }
    lab.record.run.soak =
        soak_seconds.map(|seconds| SoakPlan { seconds, write_bytes: 500 * GIB, sample_seconds: None });
    let ended = plan::run(&mut lab, &mut SimulatedVolume { disk, no_readahead: refusal!("it is not simulated") });
    lab.finish(ended).record
}

fn checkup(figures: Figures) -> Checkup {
    run(Disk::new(&[figures], 1), 90).checkup.unwrap()
}

fn verdict(record: &Record) -> &str {
    &record.findings.iter().find(|finding| finding.code == "verdict").unwrap().text
}

const SOUND: Figures =
    Figures { mb_per_s: 2000.0, read_mb_per_s: 200.0, write_mb_per_s: 200.0, iops: 4000.0, ..Figures::STEADY };

/// A volume that clears every rule by a fifth or more. It may have any of the quirks that are no fault.
fn sound_volume(dice: &mut Dice) -> Figures {
    let shapes = [
        Shape::Even,
        Shape::Window(1.0),
        Shape::Window(dice.between(0.05, 1.0)),
        Shape::Bucket { seconds: dice.between(0.1, 3.0), factor: dice.between(1.2, 4.0) },
    ];
    Figures {
        read_mb_per_s: dice.between(150.0, 500.0),
        write_mb_per_s: dice.between(150.0, 500.0),
        grow_mb_per_s: dice.between(75.0, 1000.0),
        iops: dice.between(3600.0, 6000.0),
        write_iops: dice.between(3600.0, 20_000.0),
        latency_ms: dice.between(0.3, 2.5),
        flush_ms: dice.between(0.2, 3.5),
        slow_flushes: if dice.chance(0.2) { 0.0005 } else { 0.0 },
        shape: shapes[dice.0.usize(..shapes.len())],
        noise: if dice.chance(0.7) { dice.between(0.01, 0.15) } else { 0.0 },
        stalls: if dice.chance(0.2) { Some((dice.between(0.01, 0.05), dice.between(25.0, 60.0))) } else { None },
        ..SOUND
    }
}

/// Makes the volume miss one rule by a fifth or more.
fn add_fault(figures: &mut Figures, dice: &mut Dice) {
    match dice.0.u32(..12) {
        0 => figures.read_mb_per_s = dice.between(20.0, 100.0),
        1 => figures.iops = dice.between(600.0, 2400.0),
        2 => figures.write_mb_per_s = dice.between(20.0, 100.0),
        3 => figures.write_iops = dice.between(200.0, 2400.0),
        4 => figures.grow_mb_per_s = dice.between(5.0, 50.0),
        5 => figures.flush_ms = dice.between(12.0, 100.0),
        6 => figures.slow_flushes = dice.between(0.012, 0.3),
        7 => figures.stalls = Some((dice.between(0.6, 1.8), dice.between(3.0, 20.0))),
        // These stalls are too short for their own rule, but delay from 2% to 10% of all commits.
        8 => {
            let length = dice.between(0.15, 0.4);
            figures.stalls = Some((length, length / dice.between(0.02, 0.1)));
        }
        9 => figures.stop = Some((dice.between(1.0, 55.0), dice.between(2.4, 20.0))),
        10 => figures.fall = Some((dice.between(5.0, 65.0), dice.between(0.02, 0.4))),
        _ => figures.fails_at = dice.between(1.0, 65.0),
    }
}

/// Runs the volumes with these seeds. Every other one is sound. It gives the verdicts that were wrong, and those that
/// were "cannot tell".
fn misjudged(seeds: std::ops::Range<u64>) -> (Vec<String>, Vec<String>) {
    let mut wrong = Vec::new();
    let mut untold = Vec::new();
    for seed in seeds {
        let dice = &mut Dice::new(seed);
        let mut figures = sound_volume(dice);
        let is_sound = seed % 2 == 0;
        let machine_pauses = is_sound && dice.chance(0.15);
        if machine_pauses {
            figures.stop = Some((dice.between(1.0, 70.0), dice.between(0.3, 4.0)));
        }
        for _ in 0..if is_sound { 0 } else { dice.0.u32(1..=2) } {
            add_fault(&mut figures, dice);
        }
        let disk = Disk::new(&[figures], seed);
        if machine_pauses {
            disk.stop_the_machine_too();
        }
        let record = run(disk, 90);
        let told = format!("seed {seed}: {} On {figures:?}", verdict(&record));
        // A device that hangs at the end of the budget can hold the run up for as long as it likes.
        let hang = figures.stop.map_or(0.0, |(_, length)| length);
        assert!(record.run.measuring_seconds.unwrap() < 99.0 + hang, "{told}");
        match record.checkup.unwrap().fit {
            None => untold.push(told),
            Some(fit) if fit != is_sound => wrong.push(told),
            Some(_) => {}
        }
    }
    (wrong, untold)
}

#[test]
fn of_a_thousand_volumes_none_is_misjudged_and_few_get_cannot_tell() {
    let volumes: u64 = std::env::var("SEQSCAN_VOLUMES").map_or(1000, |count| count.parse().unwrap());
    let (mut wrong, mut untold) = (Vec::new(), Vec::new());
    std::thread::scope(|scope| {
        for half in [0..volumes / 2, volumes / 2..volumes].map(|seeds| scope.spawn(|| misjudged(seeds))) {
            let (own_wrong, own_untold) = half.join().unwrap();
            wrong.extend(own_wrong);
            untold.extend(own_untold);
        }
    });
    println!(
        "of {volumes} volumes, {} were misjudged and {} got \"cannot tell\": {untold:#?}",
        wrong.len(),
        untold.len()
    );
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(20 * untold.len() as u64 <= volumes);
}

#[test]
fn every_rate_is_true_within_2_percent_under_any_limiter() {
    let bucket = Shape::Bucket { seconds: 3.0, factor: 3.0 };
    for shape in [Shape::Even, Shape::Window(1.0), Shape::Window(0.1), Shape::Window(0.4), bucket] {
        for iops in [2400.0, 5000.0] {
            let figures = Figures { shape, iops, write_iops: 2000.0, write_mb_per_s: 140.0, ..SOUND };
            let checkup = checkup(figures);
            let rates = [checkup.mb_per_s, checkup.iops, checkup.write_mb_per_s, checkup.write_iops]
                .map(|rate| rate.unwrap().mean);
            let all_true =
                rates.iter().zip([200.0, iops, 140.0, 2000.0]).all(|(rate, truth)| (rate / truth - 1.0).abs() < 0.02);
            assert!(
                all_true && checkup.worst_stall_seconds < Some(0.1),
                "{shape:?}: {rates:?} {:?}",
                checkup.worst_stall_seconds
            );
        }
    }
}

#[test]
fn a_volume_that_falls_is_said_to_and_is_judged_by_the_lower_figure() {
    let record = run(Disk::new(&[Figures { fall: Some((60.0, 0.05)), ..SOUND }], 1), 90);
    let fall = record.findings.iter().find(|finding| finding.code == "rate-fell").unwrap();
    assert!(fall.text.starts_with("Table scans fell from 200 to 10"), "{}", fall.text);
    let checkup = record.checkup.unwrap();
    assert_eq!((checkup.fit, checkup.iops.unwrap().mean.round()), (Some(false), 200.0));
}

#[test]
fn each_device_is_judged_by_itself_and_the_slow_one_is_named() {
    let record = run(Disk::new(&[SOUND, Figures { read_mb_per_s: 10.0, iops: 100.0, ..SOUND }], 1), 120);
    let failed: Vec<_> =
        record.checkup.iter().flat_map(|checkup| &checkup.rules).filter(|rule| rule.met == Some(false)).collect();
    assert!(failed.len() == 2 && failed.iter().all(|rule| rule.device.as_deref() == Some("disk1")), "{failed:?}");
    assert!(
        verdict(&record).starts_with("Not fit for PostgreSQL: table scans on disk1 reach only 10"),
        "{}",
        verdict(&record)
    );
}

#[test]
fn a_rule_that_fails_while_the_cpus_are_busy_gets_cannot_tell() {
    let beside_others = |figures| {
        let mut disk = Disk::new(&[figures], 1);
        disk.others_cores = 1.9;
        run(disk, 90)
    };
    assert_eq!(beside_others(SOUND).checkup.unwrap().fit, Some(true));
    let record = beside_others(Figures { slow_flushes: 0.1, ..SOUND });
    assert!(
        verdict(&record).contains("commits did not meet the rules, but other programs kept the CPUs busy"),
        "{}",
        verdict(&record)
    );
    assert_eq!(record.checkup.unwrap().fit, None);
}

#[test]
fn one_long_stop_is_told_with_its_length() {
    let record = run(Disk::new(&[Figures { stop: Some((2.0, 20.0)), ..SOUND }], 1), 90);
    assert!(
        verdict(&record).starts_with("Not fit for PostgreSQL: the volume stood still for 20"),
        "{}",
        verdict(&record)
    );
}

#[test]
fn any_budget_is_kept_on_any_disk_and_a_short_one_never_gives_a_wrong_verdict() {
    let crawling = Figures { mb_per_s: 2.0, latency_ms: 200.0, channels: 1, flush_ms: 200.0, ..Figures::STEADY };
    let flattering = Figures { iops: 2400.0, shape: Shape::Window(1.0), ..SOUND };
    for budget in [15, 30, 45, 60, 300] {
        for (figures, is_fit) in
            [(SOUND, true), (Figures { iops: 5000.0, ..flattering }, true), (flattering, false), (crawling, false)]
        {
            let record = run(Disk::new(&[figures], budget), budget);
            let told = format!("in {budget} s: {} On {figures:?}", verdict(&record));
            assert!(record.run.measuring_seconds.unwrap() <= 1.1 * budget as f64, "{told}");
            let fit = record.checkup.unwrap().fit;
            assert!(fit == Some(is_fit) || (fit.is_none() && budget < 60), "{told}");
        }
    }
    assert!(run(Disk::new(&[crawling], 1), 300).run.measuring_seconds < Some(60.0), "a very slow disk is judged early");
}

/// It is sound for five minutes of each load, and then has a tenth of that.
const BURSTING: Figures = Figures {
    read_mb_per_s: 20.0,
    write_mb_per_s: 20.0,
    iops: 400.0,
    shape: Shape::Bucket { seconds: 300.0, factor: 10.0 },
    ..SOUND
};

fn says(record: &Record, code: &str) -> bool {
    record.findings.iter().any(|finding| finding.code == code)
}

#[test]
fn with_a_soak_the_verdict_the_prices_and_the_forecasts_go_by_the_lasting_rates() {
    let unsoaked = run(Disk::new(&[BURSTING], 1), 90);
    assert!(unsoaked.checkup.as_ref().unwrap().fit == Some(true) && says(&unsoaked, "bursts-untested"));

    let record = run_and_soak(Disk::new(&[BURSTING], 1), 90, Some(900.0));
    assert!(says(&record, "rate-fell") && !says(&record, "bursts-untested") && !says(&record, "stall"));
    let checkup = record.checkup.unwrap();
    let rates = [checkup.mb_per_s, checkup.iops, checkup.write_mb_per_s].map(|rate| rate.unwrap().mean.round());
    assert_eq!((checkup.fit, rates, checkup.requirements[0].met), (Some(false), [20.0, 400.0, 20.0], false));
    assert_eq!(checkup.price_per_mb_per_s.map(f64::round), Some(50.0));
    // An earlier load may have spent a little of the credit, which makes a forecast longer.
    let mb = 100.0 * GIB as f64 / 1e6;
    let with_all_credit = 300.0 + (mb - 200.0 * 300.0) / 20.0;
    for seconds in [checkup.scan_seconds.unwrap().best, checkup.load_seconds.unwrap()] {
        assert!(
            (0.99 * with_all_credit..1.25 * with_all_credit).contains(&seconds),
            "{seconds} against {with_all_credit}"
        );
    }
}

#[test]
fn a_soak_leaves_a_steady_volume_fit_under_any_limiter() {
    for shape in [Shape::Even, Shape::Window(1.0), Shape::Window(0.4), Shape::Bucket { seconds: 2.0, factor: 3.0 }] {
        let record = run_and_soak(Disk::new(&[Figures { shape, noise: 0.1, ..SOUND }], 1), 90, Some(300.0));
        let checkup = record.checkup.as_ref().unwrap();
        assert!(
            checkup.fit == Some(true) && (checkup.iops.unwrap().mean / 4000.0 - 1.0).abs() < 0.02,
            "{shape:?}: {}",
            verdict(&record)
        );
    }
}

#[test]
fn a_stop_a_dip_or_a_late_fall_in_the_soak_is_never_called_fit() {
    let fit = |figures| run_and_soak(Disk::new(&[figures], 1), 90, Some(300.0)).checkup.unwrap().fit;
    assert_eq!(fit(Figures { stop: Some((500.0, 3.0)), ..SOUND }), Some(false));
    assert_eq!(fit(Figures { share_at: |at| if (200.0..220.0).contains(&at) { 0.1 } else { 1.0 }, ..SOUND }), None);
    let began = run(Disk::new(&[SOUND], 1), 90).run.measuring_seconds.unwrap();
    assert_eq!(fit(Figures { fall: Some((began + 890.0, 0.1)), ..SOUND }), None);
}

#[test]
fn a_load_that_was_cut_short_meets_no_rule_and_no_requirement() {
    let mut record = run_and_soak(Disk::new(&[SOUND], 1), 90, Some(60.0));
    record.run.requirements = vec!["write-mb-per-s>100".into(), "scan-time<1h".into()];
    let mut answers = Vec::new();
    for is_complete in [true, false] {
        record.parts.last_mut().unwrap().complete = is_complete;
        crate::analysis::derive(&mut record);
        let checkup = record.checkup.as_ref().unwrap();
        answers.push((checkup.fit, checkup.requirements[0].met, checkup.requirements[1].met));
    }
    assert_eq!(answers, [(Some(true), true, true), (None, false, true)]);
}

#[test]
fn a_requirement_has_to_hold_in_a_dip_of_the_soak_too() {
    let dipping = Figures { share_at: |at| if (450.0..480.0).contains(&at) { 0.5 } else { 1.0 }, ..SOUND };
    let checkup = run_and_soak(Disk::new(&[dipping], 1), 90, Some(300.0)).checkup.unwrap();
    assert!(checkup.iops.unwrap().mean > 3900.0 && !checkup.requirements[0].met, "{:?}", checkup.requirements);
}
