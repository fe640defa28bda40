//! Warns where the records in a comparison were not measured alike.

use super::candidates::{activity, checkup_of, headline_index, names};
use super::measures;
use super::rules::Load;
use super::warner::Warner;
use super::words::some_of;
use crate::record::{Candidate, Case, Code, Kind, Machine, Record, SoakResult};
use crate::remedy::Remedy;
use crate::settings::Settings;
use crate::units::{listed, pace_text, size_text};
use std::collections::BTreeSet;

/// Sizes of data or of memory that are closer than this factor meet the same caches.
const SIMILAR_SIZE: f64 = 1.25;

/// A candidate that has a rate of its own measuring.
struct Measured<'a> {
    name: &'a str,
    candidate: &'a Candidate,
    record: &'a Record,
    /// The index of the case that stands for it.
    headline: usize,
}

pub fn check(candidates: &[Candidate], warner: &mut Warner) {
    let names = names(candidates);
    let mut measured = Vec::new();
    let mut checkups = Vec::new();
    for (name, candidate) in names.iter().zip(candidates) {
        if let Some(record) = candidate.record.as_deref()
            && let Some(headline) = headline_index(record)
        {
            measured.push(Measured { name, candidate, record, headline });
        }
        if let Some(record) = checkup_of(candidate) {
            checkups.push((name.as_str(), record));
        }
    }
    for one in &measured {
        other_method(one, &measured[0], warner);
        own_faults(one.name, one.record, warner);
    }
    for &checkup in checkups.iter().skip(1) {
        unfair_checkups(checkup, checkups[0], warner);
    }
    unmeasured_writes(&checkups, warner);
    if let Some([soaked, unsoaked]) = soaked_and_not(candidates) {
        let cause = format!("A full soak was run on {soaked}, but none or a short one on {unsoaked}");
        warn(warner, cause, "measure each with `seqscan checkup --soak 40m`");
    }
}

/// Whether a candidate was soaked to the end, and for long enough to have shown a burst like any of the others'.
fn was_soaked(candidate: &Candidate, all: &[Candidate]) -> bool {
    let Some(record) = candidate.record.as_deref() else { return false };
    let mut others = all.iter().filter_map(|other| other.record.as_deref()).flat_map(|other| &other.soak);
    let is_too_short = |theirs: &SoakResult| {
        record.soak.iter().any(|own| own.load == theirs.load && !own.fell && Some(own.seconds) < theirs.burst_seconds)
    };
    record.soak_record().is_some_and(|soak| soak.complete) && !others.any(is_too_short)
}

/// The names of the candidates that were soaked and of those that were not, if there are some of each.
pub fn soaked_and_not(candidates: &[Candidate]) -> Option<[String; 2]> {
    let mut soaked = Vec::new();
    let mut unsoaked = Vec::new();
    for (name, candidate) in names(candidates).into_iter().zip(candidates) {
        if was_soaked(candidate, candidates) { soaked.push(name) } else { unsoaked.push(name) }
    }
    if soaked.is_empty() || unsoaked.is_empty() { None } else { Some([soaked, unsoaked].map(some_of)) }
}

/// One warning covers every checkup that lacks a figure for writes which another has.
fn unmeasured_writes(checkups: &[(&str, &Record)], warner: &mut Warner) {
    let mut loads = Vec::new();
    for load in Load::ALL {
        let having = checkups.iter().filter(|(_, record)| record.case(load.role()).is_some()).count();
        if load.writes() && having > 0 && having < checkups.len() {
            loads.push(load);
        }
    }
    let mut lacking = Vec::new();
    for (name, record) in checkups {
        if loads.iter().any(|load| record.case(load.role()).is_none()) {
            lacking.push(name.to_string());
        }
    }
    if lacking.is_empty() {
        return;
    }
    let subjects: Vec<String> = loads.iter().map(|load| load.subject().into()).collect();
    let cause = format!("For {}, {} were not measured, so they are not compared", some_of(lacking), listed(subjects));
    warn(warner, cause, "run a new checkup in a directory that it can write to");
}

fn warn(warner: &mut Warner, cause: String, remedy: &str) {
    warner.warn(Code::NotComparable, cause, &[Remedy::plain(remedy)]);
}

fn sizes_differ(own: u64, theirs: u64) -> bool {
    own.max(theirs) as f64 > SIMILAR_SIZE * own.min(theirs) as f64
}

/// What must be alike for two rates to mean the same. An aspect without a value is like any other.
fn aspects(case: &Case) -> Vec<(&'static str, Option<String>)> {
    match &case.settings {
        Settings::Read(read) => vec![
            ("page work", Some(read.work.to_string())),
            ("cache state", Some(read.cache.to_string())),
            ("pattern", Some(read.pattern.to_string())),
            ("pace", Some(read.max_rate.map_or("none".into(), pace_text))),
            // Readers that seqscan added are a result, not a difference in method.
            ("thread count", if read.auto.threads { None } else { Some(read.threads.to_string()) }),
        ],
        Settings::Write(write) => vec![("pattern", Some(write.pattern.to_string()))],
        Settings::Query(_) | Settings::Commit(_) | Settings::Idle => Vec::new(),
    }
}

fn other_method(one: &Measured, first: &Measured, warner: &mut Warner) {
    let mut differs = |aspect: &str, own: &str, theirs: &str| {
        let cause = format!("{} and {} differ in {aspect} ({own} against {theirs})", one.name, first.name);
        warn(warner, cause, "measure both the same way");
    };
    let case = &one.record.cases[one.headline];
    let first_case = &first.record.cases[first.headline];
    // Where both ran the same sweep, it is a result that another case won, and no fault.
    let twin = one.candidate.matches.iter().find(|pair| pair.case == one.headline);
    let twin = twin.and_then(|pair| first.record.cases.get(pair.baseline_case));
    let same_sweep = twin.is_some_and(|twin| aspects(twin) == aspects(case));
    if activity(case) != activity(first_case) {
        differs("what was measured", activity(case), activity(first_case));
    } else if !same_sweep {
        for ((aspect, own), (_, theirs)) in aspects(case).into_iter().zip(aspects(first_case)) {
            if let (Some(own), Some(theirs)) = (own, theirs)
                && own != theirs
            {
                differs(aspect, &own, &theirs);
            }
        }
    }
    let (own, theirs) = (one.record.dataset.bytes, first.record.dataset.bytes);
    if sizes_differ(own, theirs) {
        differs("data size", &size_text(own), &size_text(theirs));
    }
}

fn own_faults(name: &str, record: &Record, warner: &mut Warner) {
    let codes: BTreeSet<String> =
        record.cases.iter().flat_map(|case| &case.warnings).map(|warning| warning.code.to_string()).collect();
    if !codes.is_empty() {
        let codes = Vec::from_iter(codes).join(", ");
        warn(warner, format!("{name} has warnings of its own ({codes})"), "see them with `seqscan report`");
    }
    if !record.complete {
        warn(warner, format!("{name} is from a run that did not finish"), "measure it again");
    }
    if record.kind() == Kind::Soak && record.run.data_devices.len() > 1 {
        let cause = format!("{name} is a soak of several devices, and only the first is compared");
        warn(warner, cause, "measure it with `seqscan checkup --soak 40m`");
    }
    if record.first_reads.iter().any(|device| device.loaded_bytes.is_none()) {
        warn(
            warner,
            format!("{name} was still loading, so its rates are too low"),
            "read it all once, and measure again",
        );
    }
    if record.best.is_none() {
        let cause = format!("{name} read nothing from storage, so its rate is that of memory");
        warn(warner, cause, "measure it with a cold cache");
    }
}

fn host_differences(own: &Machine, theirs: &Machine) -> Vec<String> {
    let mut differences = Vec::new();
    if own.cpu != theirs.cpu {
        differences.push("CPU".into());
    }
    if own.cpus != theirs.cpus || own.cpu_quota != theirs.cpu_quota {
        differences.push("cores".into());
    }
    if let (Some(own), Some(theirs)) = (own.memory_bytes, theirs.memory_bytes)
        && sizes_differ(own, theirs)
    {
        differences.push("memory".into());
    }
    if own.kernel != theirs.kernel {
        differences.push("kernel".into());
    }
    differences
}

/// A checkup is of a volume, so anything else that differs between two makes them unfair.
fn unfair_checkups((name, record): (&str, &Record), (first_name, first): (&str, &Record), warner: &mut Warner) {
    let differences = host_differences(&record.machine, &first.machine);
    if !differences.is_empty() {
        let cause = format!(
            "The hosts of {name} and {first_name} differ in {}, so not every difference is the volume's",
            listed(differences)
        );
        warn(warner, cause, "attach both volumes to one host");
    }
    for measure in &measures::ALL {
        if measure.case(record).is_some() != measure.case(first).is_some() {
            let cause = format!(
                "Only one of {name} and {first_name} has a figure for {}, so that is not compared",
                measure.purpose
            );
            warn(warner, cause, "measure both the same way");
        }
    }
}
