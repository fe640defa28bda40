//! Sums a volume up from the parts of a checkup, and holds it against the rules.

use super::impact::harshest;
use super::price;
use super::ranking::best_of;
use super::recommendation::smallest_good;
use super::rules::{BASELINE_IOPS, BASELINE_MB_PER_S, ForWal, WAL_P99_US, for_wal, reaches};
use super::words::microseconds;
use crate::record::Part;
use crate::record::{Cap, Case, Checkup, Code, KnownLatency, Record, RequirementResult, Role, Trial};
use crate::settings::{Required, Requirement};
use crate::stats::{Comparison, Verdict};
use crate::units::figure;

/// The best rung of `bench`, unless a readahead let read(2) do clearly better.
fn fastest_scan(record: &Record) -> Option<&Case> {
    let rung = record.finished(Part::Scans).and_then(|bench| bench.best_case().or_else(|| best_of(&bench.cases)))?;
    let tuned = record.finished(Part::Readahead).and_then(|tune| smallest_good(&tune.cases, Role::Readahead));
    let beats = |tuned: &&Case| {
        tuned
            .rate()
            .zip(rung.rate())
            .is_some_and(|(own, theirs)| Comparison::at_face_value(own / theirs) == Verdict::Faster)
    };
    Some(tuned.filter(beats).unwrap_or(rung))
}

pub(super) fn gather_cases(record: &mut Record) {
    let playing = |part, role| record.finished(part)?.case(role);
    let chief = [
        (Role::ScanNow, playing(Part::Scans, Role::Read8k)),
        (Role::ScanAtBest, fastest_scan(record)),
        (Role::OneRead, playing(Part::RandomReads, Role::OneRead)),
        (Role::ManyReads, playing(Part::RandomReads, Role::ManyReads)),
        (Role::Commits, playing(Part::Commits, Role::OneWriter)),
        (Role::DuringScan, record.finished(Part::DuringScan).and_then(harshest)),
    ];
    let copy = |(role, case): (Role, Option<&Case>)| {
        Some(Case { name: Case::new(role, case?.settings.clone()).name, versus_baseline: None, ..case?.clone() })
    };
    let from_storage = record.finished(Part::Scans).is_some_and(|bench| bench.best.is_some());
    record.cases = chief.into_iter().filter_map(copy).collect();
    record.best = record.cases.iter().position(|case| from_storage && case.is(Role::ScanAtBest));
}

/// Why the figures are not those of the disk, if they are not.
pub fn misleading(record: &Record) -> Option<&'static str> {
    let best = record.case(Role::ScanAtBest)?;
    if best.warns(Code::SparseData) {
        Some("much of the data was never written, so the disk did not really read it")
    } else if record.best.is_none() {
        Some("the reads came from memory, not from a disk")
    } else {
        let quota = record.cases.iter().any(|case| matches!(case.summary.cap, Some(Cap::CpuQuota(_))));
        quota.then_some("a CPU quota held the test back, so the disk may do more")
    }
}

/// For each rule, what it is about and how the volume stands: `None` if unknown, or else why it fails, if it does.
pub fn rules(record: &Record) -> [(&'static str, Option<Result<(), String>>); 3] {
    let baseline = |value: Option<f64>, least: f64, what: &str, unit: &str| {
        value.map(|value| match reaches(value, least) {
            true => Ok(()),
            false => Err(format!(
                "{what} reach only {} {unit}, and a basic cloud volume has {}",
                figure(value),
                figure(least)
            )),
        })
    };
    let commits = record.case(Role::Commits).and_then(|case| match for_wal(case) {
        ForWal::Suits => Some(Ok(())),
        ForWal::TooSlow => Some(Err(format!("more than 1 commit in 100 takes over {}", microseconds(WAL_P99_US)))),
        ForWal::Unsafe => Some(Err("its flushes do not reach the medium, so a power cut would lose commits".into())),
        ForWal::TooFewCommits => None,
    });
    let believed = |role| record.case(role).filter(|_| misleading(record).is_none());
    [
        (Part::Commits.name(), commits),
        (
            Part::RandomReads.name(),
            baseline(
                believed(Role::ManyReads).and_then(|case| case.summary.requests_per_s),
                BASELINE_IOPS,
                Part::RandomReads.name(),
                "IOPS",
            ),
        ),
        (
            Part::Scans.name(),
            baseline(believed(Role::ScanAtBest).and_then(Case::rate), BASELINE_MB_PER_S, "scans", "MB/s"),
        ),
    ]
}

pub fn of(record: &Record) -> Checkup {
    let (rate, requests) =
        (|role| record.case(role)?.summary.mb_per_s, |role| record.case(role)?.estimate(Trial::requests_per_s));
    let (mb_per_s, iops, rules) = (rate(Role::ScanAtBest), requests(Role::ManyReads), rules(record));
    let fails = rules.iter().any(|(_, rule)| matches!(rule, Some(Err(_))));
    let mut checkup = Checkup {
        fit: (fails || rules.iter().all(|(_, rule)| rule.is_some())).then_some(!fails),
        mb_per_s,
        present_mb_per_s: rate(Role::ScanNow),
        iops,
        read_latency: record.case(Role::OneRead).and_then(Case::known_latency),
        commits_per_s: requests(Role::Commits),
        commit_latency: record.case(Role::Commits).and_then(Case::known_latency),
        read_latency_during_scan: record.case(Role::DuringScan).and_then(|case| case.summary.foreground?.reads.latency),
        scan_seconds: record.scan_seconds,
        price_per_mb_per_s: price::per_mb_per_s(record.total_price(), mb_per_s).map(|price| price.mean),
        price_per_1000_iops: record.total_price().zip(iops).map(|(price, iops)| price::per(1000.0, price, iops.mean)),
        requirements: Vec::new(),
    };
    checkup.requirements = record.run.requirements.iter().map(|text| result(record, &checkup, text)).collect();
    checkup
}

fn result(record: &Record, checkup: &Checkup, text: &str) -> RequirementResult {
    let (requirement, p99) =
        (Requirement::parse(text).ok(), |latency: Option<KnownLatency>| Some(latency?.p99_us? / 1e6));
    // A figure that is not the disk's must not pass an acceptance test.
    let flushed = record.case(Role::Commits).is_some_and(|case| for_wal(case) != ForWal::Unsafe);
    let measured = requirement.as_ref().and_then(|requirement| match requirement.figure {
        Required::CommitsPerS => checkup.commits_per_s.filter(|_| flushed).map(|rate| rate.mean),
        Required::CommitP99 => p99(checkup.commit_latency).filter(|_| flushed),
        _ if record.best.is_none() || record.cases.iter().any(|case| case.warns(Code::SparseData)) => None,
        Required::MbPerS => checkup.mb_per_s.map(|rate| rate.mean),
        Required::Iops => checkup.iops.map(|rate| rate.mean),
        Required::ReadP99 => p99(checkup.read_latency),
        Required::ScanTime => checkup.scan_seconds.map(|seconds| seconds.best),
    });
    let met = requirement.zip(measured).is_some_and(|(requirement, value)| requirement.holds_for(value));
    RequirementResult { text: text.into(), met, measured }
}
