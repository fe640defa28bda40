//! The real search, scheduler and analysis, on simulated disks.

use super::{Fitting, Known};
use crate::record::{Bottleneck, Cap, Case, Record};
use crate::schedule::tests::Nobody;
use crate::schedule::{Clock, Effort, Scheduler};
use crate::search::HARMLESS_QUEUE_SECONDS;
use crate::settings::{Pattern, ReadSettings, Tuned};
use crate::simulated::{Dice, Disk, Figures};
use crate::units::{KIB, MB, MIB};
use std::time::Duration;

fn scan() -> ReadSettings {
    ReadSettings::automatic(Tuned { block_size: MIB / 2, depth: 8 })
}

fn random_reads() -> ReadSettings {
    let mut read = ReadSettings::automatic(Tuned { block_size: 8 * KIB, depth: 32 });
    read.pattern = Pattern::Random;
    read.auto.block_size = false;
    read
}

/// Fits a case, runs `rounds` trials of it, and derives the record.
fn run(disk: &Disk, read: ReadSettings, known: &Known, rounds: u64) -> Case {
    let mut record = Record { cases: vec![Case::labelled(None, read)], ..Record::default() };
    let mut measure = |case: &Case, turn| disk.measure(case, turn, Duration::from_secs(2));
    let mut nobody = Nobody;
    let mut scheduler = Scheduler::new(&mut record, &mut nobody, &mut measure, disk);
    Fitting::new(&disk.all_devices(), known.clone(), true).fit_all(&mut scheduler).unwrap();
    scheduler.sweep(Effort::exactly(rounds)).unwrap();
    crate::analysis::derive(&mut record);
    record.cases.remove(0)
}

fn fitted(disk: &Disk, read: ReadSettings) -> ReadSettings {
    run(disk, read, &Known::default(), 0).settings.read().unwrap().clone()
}

/// Anything from a slow volume far away to a fast one nearby. Some are capped, some noisy, and some stall.
fn any_disk(dice: &mut Dice) -> Figures {
    Figures {
        mb_per_s: dice.between(40.0, 1500.0),
        latency_ms: dice.between(0.2, 25.0),
        channels: dice.between(1.0, 128.0) as usize,
        iops: if dice.chance(0.5) { dice.between(500.0, 20_000.0) } else { 40_000.0 },
        noise: if dice.chance(0.7) { dice.between(0.005, 0.04) } else { 0.0 },
        stalls: if dice.chance(0.3) { Some((dice.between(0.01, 0.1), dice.between(2.0, 10.0))) } else { None },
        ..Figures::STEADY
    }
}

#[test]
fn the_automatic_depth_gets_95_percent_with_at_most_twice_what_that_needs() {
    const DISKS: u64 = 1000;
    let mut misses = Vec::new();
    for seed in 0..DISKS {
        let figures = any_disk(&mut Dice::new(seed));
        let read = fitted(&Disk::new(&[figures], seed), if seed % 2 == 0 { scan() } else { random_reads() });
        let rate = |depth| figures.rate(read.block_size, depth);
        let full = rate(u32::MAX);
        let needed = (1..).find(|&depth| rate(depth) >= 0.95 * full).unwrap();
        let floor = (full * HARMLESS_QUEUE_SECONDS).ceil() as u32;
        if read.depth < needed || read.depth > floor.max(2 * needed) {
            misses.push(format!("seed {seed}: depth {} where {needed} is needed, on {figures:?}", read.depth));
        }
    }
    println!("{} of {DISKS} disks got too little or too much", misses.len());
    assert!(misses.len() as u64 <= DISKS / 100, "{misses:#?}");
}

#[test]
fn the_cap_of_a_steady_disk_is_named_and_measured_within_3_percent() {
    for seed in 0..200 {
        let mut dice = Dice::new(seed);
        let figures = Figures {
            mb_per_s: dice.between(100.0, 1000.0),
            latency_ms: dice.between(0.5, 5.0),
            iops: dice.between(2500.0, 5000.0),
            noise: 0.01,
            ..Figures::STEADY
        };
        let summary = |read| run(&Disk::new(&[figures], seed), read, &Known::default(), 3).summary;
        let (scanned, random) = (summary(scan()), summary(random_reads()));
        // The search gives up to 2% away for a shorter queue, and the noise may take 1% more.
        let near = |measured: f64, truth: f64| (measured / truth - 1.0).abs() < 0.03;
        assert_eq!([scanned.bottleneck, random.bottleneck], [Bottleneck::Storage; 2], "{figures:?}");
        assert!(matches!(scanned.cap, Some(Cap::Throughput(rate)) if near(rate, figures.mb_per_s)), "{figures:?}");
        assert!(matches!(random.cap, Some(Cap::Iops(rate)) if near(rate, figures.iops)), "{figures:?}");
    }
}

#[test]
fn each_device_gets_its_own_depth() {
    let far = Figures { mb_per_s: 450.0, latency_ms: 20.0, ..Figures::STEADY };
    let near = Figures { latency_ms: 2.0, ..Figures::STEADY };
    let read = fitted(&Disk::new(&[far, near], 1), scan());
    assert!(matches!(read.device_depths[..], [18..=22, 2]), "{read:?}");
}

#[test]
fn threads_and_blocks_grow_while_the_rate_does() {
    let threads = |automatic| {
        let mut disk = Disk::new(&[Figures { mb_per_s: 7000.0, latency_ms: 0.1, ..Figures::STEADY }], 1);
        disk.thread_mb_per_s = 2000.0;
        let mut read = scan();
        read.auto.threads = automatic;
        fitted(&disk, read).threads
    };
    assert_eq!([threads(true), threads(false)], [4, 1]);
    let few_requests = Figures { mb_per_s: 1000.0, iops: 300.0, ..Figures::STEADY };
    assert_eq!(fitted(&Disk::new(&[few_requests], 1), scan()).block_size, MIB);
}

#[test]
fn only_a_fast_device_gets_larger_requests_to_spare_the_cpu() {
    let block_size = |mb_per_s| {
        fitted(&Disk::new(&[Figures { mb_per_s, latency_ms: 0.1, ..Figures::STEADY }], 1), scan()).block_size
    };
    assert_eq!([block_size(1000.0), block_size(5000.0)], [MIB / 2, MIB]);
}

#[test]
fn a_later_part_does_not_search_again() {
    let disk = Disk::new(&[Figures { mb_per_s: 450.0, latency_ms: 20.0, ..Figures::STEADY }], 1);
    let known = Known::default();
    let first = run(&disk, scan(), &known, 0);
    let searched_until = disk.now();
    let second = run(&disk, scan(), &known, 0);
    assert_eq!((disk.now(), &second.settings, second.probes.len()), (searched_until, &first.settings, 3));
    let rate = run(&disk, scan(), &known, 1).rate().unwrap();
    assert!(rate * MB > 440e6, "{rate}");
    run(&disk, random_reads(), &known, 0);
    assert!(disk.now() > searched_until + Duration::from_secs(3), "other reads need a search of their own");
}
