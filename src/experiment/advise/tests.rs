//! The choice among changes, on a made-up server whose truth is known.

use super::timetable::Timetable;
use super::trying::{self, Candidate, Server};
use crate::analysis::changes::Query;
use crate::experiment::lab::Lab;
use crate::experiment::soak::tests::options;
use crate::record::{Case, Kind, Part, Record, Role, ServerFacts, Trial};
use crate::report::{Format, render};
use crate::schedule::tests::Nobody;
use crate::settings::{Chosen, KeyRange, Keys, LARGE_TABLE, QueryPlan, QuerySettings, ReadSettings, ServerShape, Task};
use anyhow::Result;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

const CHANGES: [(&str, &str); 6] = [
    ("io_workers", "8"),
    ("io_workers", "16"),
    ("io_workers", "32"),
    ("io_method", "io_uring"),
    ("io_combine_limit", "1MB"),
    ("effective_io_concurrency", "64"),
];

/// The speed of a query as a multiple of that at the defaults. It is given a way to look up a changed setting.
type Truth = fn(Query, &dyn Fn(&str) -> Option<String>) -> f64;

struct MadeUp {
    truth: Truth,
    noise: f64,
    random: fastrand::Rng,
    clock: Rc<Cell<Duration>>,
}

impl Server for MadeUp {
    fn with(&self, query: &QuerySettings, changes: &[Chosen]) -> QuerySettings {
        query.clone().choosing(changes)
    }

    fn measure(&mut self, query: &QuerySettings) -> Result<Trial> {
        let normal = (0..12).map(|_| self.random.f64()).sum::<f64>() - 6.0;
        let speed = (self.truth)(Query::of(query.task), &|name| query.server.get(name).cloned());
        let seconds = (1.0 + self.noise * normal) / speed;
        self.clock.set(self.clock.get() + Duration::from_secs_f64(seconds + 0.2));
        Ok(Trial { bytes: 1 << 27, device_bytes: Some(1 << 27), seconds, ..Trial::default() })
    }
}

fn advise(truth: Truth, noise: f64, seed: u64) -> Record {
    let (options, clock, mut nobody) = (options(&[format!("--seed={seed}")]), Rc::new(Cell::default()), Nobody);
    let mut lab = Lab::new(Kind::Advise, &options, &mut nobody, clock.clone());
    let defaults = [("io_workers", "3"), ("io_method", "worker"), ("io_combine_limit", "128kB"), (CHANGES[5].0, "16")];
    let settings = defaults.map(|(name, value)| (name.into(), value.into())).into();
    lab.record.server = Some(ServerFacts { settings, ..ServerFacts::default() });
    let reads = ReadSettings::default().as_postgres(ServerShape::default().of_version(18, LARGE_TABLE));
    let mut scan = Case::new(Role::Sequential, reads);
    scan.trials.push(Trial { bytes: 1 << 27, seconds: 1.0, ..Trial::default() });
    let scans = Record { part: Some(Part::ServerScans), complete: true, ..Record::of(Kind::ServerReads) };
    lab.record.parts.push(Record { cases: vec![scan], ..scans });

    let range = |plan| Task::Range { rows: KeyRange { keys: Keys::Shuffled, share: 0.001 }, plan };
    let queries =
        [Task::Count, range(QueryPlan::Bitmap), range(QueryPlan::Index)].map(|task| QuerySettings::new(8192, task));
    let candidates = CHANGES
        .map(|(name, value)| Candidate { change: Chosen::server(name, value), on: &[Query::Scan, Query::Bitmap] });
    let random = fastrand::Rng::with_seed(crate::plan::scramble(seed));
    let server = &mut MadeUp { truth, noise, random, clock: clock.clone() };
    let timetable = Timetable::new(Duration::from_secs(600)).unwrap();
    trying::each_change(&mut lab, &timetable, server, &queries, &candidates).unwrap();
    trying::drop_the_needless(&mut lab, &timetable, server, &queries).unwrap();
    trying::together(&mut lab, &timetable, server, &queries).unwrap();
    assert!(clock.get() < timetable.limit());
    lab.finish(Ok(())).record
}

/// Each change with its effect, to one decimal.
fn changes(record: &Record) -> Vec<String> {
    let changes = record.advice.iter().filter(|advice| advice.change);
    changes
        .map(|one| format!("{}={} {:.1}", one.setting, one.value.as_ref().unwrap(), one.effect.unwrap().ratio))
        .collect()
}

fn workers(setting: &dyn Fn(&str) -> Option<String>) -> f64 {
    setting("io_workers").map_or(3.0, |count| count.parse().unwrap())
}

#[test]
fn where_the_defaults_are_right_noise_is_almost_never_advised() {
    for noise in [0.02, 0.1] {
        let advised = (0..100).filter(|&seed| !changes(&advise(|_, _| 1.0, noise, seed)).is_empty()).count();
        assert!(advised <= 2, "{advised} of 100 runs advised a change, with noise of {noise}");
    }
    let record = advise(|_, _| 1.0, 0.01, 1);
    assert!(record.advise.as_ref().unwrap().together.scan.is_none());
    assert!(render(&record, Format::Conf).unwrap().lines().all(|line| line.starts_with('#')));
}

#[test]
fn each_change_gets_only_its_own_gain_and_one_that_needs_another_is_not_advised() {
    let truth: Truth = |query, setting| match query {
        Query::Scan => setting("io_combine_limit").map_or(1.0, |_| 2.0),
        Query::Bitmap if setting("io_method").is_some() => 16.0 / 3.0,
        // More workers than reads in flight gain nothing, and more in flight gain nothing without the workers.
        Query::Bitmap => workers(setting).min(setting("effective_io_concurrency").map_or(16.0, |_| 64.0)) / 3.0,
        Query::Index => 1.0,
    };
    let record = advise(truth, 0.002, 1);
    assert_eq!(changes(&record), ["io_workers=16 5.3", "io_combine_limit=1MB 2.0"]);
    let together = record.advise.as_ref().unwrap().together;
    let ratios = [together.scan, together.bitmap, together.index].map(|gap| format!("{:.1}", gap.unwrap().ratio));
    assert_eq!(ratios, ["2.0", "5.3", "1.0"]);
    let conf = render(&record, Format::Conf).unwrap();
    let settings: Vec<&str> = conf.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    assert_eq!(settings, ["io_workers = '16'", "io_combine_limit = '1MB'"]);
}

#[test]
fn a_change_that_harms_another_query_is_withdrawn_and_the_rest_stand() {
    let truth: Truth = |query, setting| match query {
        Query::Scan => setting("io_combine_limit").map_or(1.0, |_| 2.0),
        Query::Bitmap => workers(setting).min(8.0) / 3.0,
        Query::Index => setting("io_combine_limit").map_or(1.0, |_| 0.7),
    };
    let record = advise(truth, 0.002, 1);
    assert_eq!(changes(&record), ["io_workers=8 2.7"]);
    assert_eq!(record.advise.as_ref().unwrap().withdrawn, ["io_combine_limit"]);
    let told = &record.findings.iter().find(|finding| finding.code == "withdrawn").unwrap().text;
    assert!(told.contains("slows index scans by 30%"), "{told}");

    let only_harm: Truth = |query, setting| match (query, setting("io_combine_limit")) {
        (Query::Scan, Some(_)) => 2.0,
        (Query::Index, Some(_)) => 0.7,
        _ => 1.0,
    };
    let record = advise(only_harm, 0.002, 1);
    assert!(changes(&record).is_empty() && record.advise.unwrap().settings.is_empty());
}

#[test]
fn of_two_changes_that_each_fill_the_disk_only_the_first_is_advised() {
    let truth: Truth = |query, setting| match query {
        Query::Scan if setting("io_workers").is_some() || setting("io_combine_limit").is_some() => 2.0,
        _ => 1.0,
    };
    let record = advise(truth, 0.002, 1);
    assert_eq!(changes(&record), ["io_workers=8 2.0"]);
    assert!(record.findings.iter().any(|finding| finding.text.contains("adds nothing to the other changes")));
}

#[test]
fn noise_seldom_withdraws_a_good_change() {
    let truth: Truth = |query, setting| if query == Query::Bitmap { workers(setting).min(8.0) / 3.0 } else { 1.0 };
    let lost = (0..100).filter(|&seed| changes(&advise(truth, 0.1, seed)).is_empty()).count();
    assert!(lost <= 2, "{lost} of 100 runs advised nothing");
}
