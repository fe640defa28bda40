//! Warns where the records in a comparison were not measured alike.

use super::candidates::{activity, checkup_of, headline_index, names, watches};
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

const SAME_WAY: &str = "measure each the same way";

/// A candidate that has a rate of its own measuring.
struct Measured<'a> {
    name: &'a str,
    candidate: &'a Candidate,
    record: &'a Record,
    /// The index of the case that stands for it.
    headline: usize,
}

/// One way in which some records differ. Its clause has `{}` where their names go.
struct Difference {
    clause: String,
    names: Vec<String>,
    /// What each has in particular, such as its own warnings.
    details: BTreeSet<String>,
    remedy: &'static str,
}

/// The differences, gathered by their cause, so that a thousand records still make one sentence.
#[derive(Default)]
struct Differences(Vec<Difference>);

impl Differences {
    fn add(&mut self, name: &str, clause: &str, details: &[String], remedy: &'static str) {
        let index = self.0.iter().position(|known| known.clause == clause).unwrap_or_else(|| {
            self.0.push(Difference { clause: clause.into(), names: Vec::new(), details: BTreeSet::new(), remedy });
            self.0.len() - 1
        });
        self.0[index].names.push(name.into());
        self.0[index].details.extend(details.iter().cloned());
    }

    fn warn(self, warner: &mut Warner) {
        let mut clauses = Vec::new();
        let mut remedies = Vec::new();
        for Difference { clause, names, details, remedy } in self.0 {
            let details =
                if details.is_empty() { String::new() } else { format!(" ({})", some_of(Vec::from_iter(details))) };
            clauses.push(clause.replacen("{}", &some_of(names), 1) + &details);
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
        }
        if !clauses.is_empty() {
            let remedy = Remedy::plain(listed(remedies.into_iter().map(String::from)));
            warner.warn(Code::NotComparable, format!("These are not quite alike: {}", clauses.join("; ")), &[remedy]);
        }
    }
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
    let mut found = Differences::default();
    for one in &measured {
        other_method(one, &measured[0], &mut found);
        own_faults(one.name, one.record, &mut found);
    }
    for &checkup in checkups.iter().skip(1) {
        unfair_checkups(checkup, checkups[0], &mut found);
    }
    unmeasured_writes(&checkups, &mut found);
    if let Some([soaked, unsoaked]) = soaked_and_not(candidates) {
        let clause = format!("none or a short soak was run on {{}}, but a full one on {soaked}");
        found.add(&unsoaked, &clause, &[], "measure each with `seqscan checkup --soak 40m`");
    }
    if let Some(watches) = watches(candidates) {
        for (name, record) in names.iter().zip(&watches) {
            unlike_watches((name, record), (&names[0], watches[0]), &mut found);
        }
    }
    found.warn(warner);
}

fn unlike_watches((name, record): (&str, &Record), (first_name, first): (&str, &Record), found: &mut Differences) {
    let place = |record: &Record| {
        let devices = record.machine.filesystems.iter().map(|filesystem| filesystem.device_name());
        format!("{} on {}", listed(devices), record.machine.hostname.as_deref().unwrap_or("?"))
    };
    if place(record) != place(first) {
        let clause = format!("{{}} watched another volume than {first_name}");
        found.add(name, &clause, &[format!("{} against {}", place(record), place(first))], "watch the same one");
    }
    let interval_ms = |record: &Record| record.watch.as_ref().map_or(0, |watch| (watch.interval_seconds * 1e3) as u64);
    if sizes_differ(interval_ms(record), interval_ms(first)) {
        let clause = format!("{{}} took readings of another length than {first_name}, and longer ones hide peaks");
        found.add(name, &clause, &[], "use one --interval");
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

/// Names every checkup that lacks a figure for writes which another has.
fn unmeasured_writes(checkups: &[(&str, &Record)], found: &mut Differences) {
    let mut loads = Vec::new();
    for load in Load::ALL {
        let having = checkups.iter().filter(|(_, record)| record.case(load.role()).is_some()).count();
        if load.writes() && having > 0 && having < checkups.len() {
            loads.push(load);
        }
    }
    let subjects = listed(loads.iter().map(|load| load.subject().into()));
    let clause = format!("for {{}}, {subjects} were not measured, so they are not compared");
    for (name, record) in checkups {
        if loads.iter().any(|load| record.case(load.role()).is_none()) {
            found.add(name, &clause, &[], "run a new checkup in a directory that it can write to");
        }
    }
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

fn other_method(one: &Measured, first: &Measured, found: &mut Differences) {
    let mut differs = |aspect: &str, own: &str, theirs: &str| {
        let clause = format!("{{}} and {} differ in {aspect}", first.name);
        found.add(one.name, &clause, &[format!("{own} against {theirs}")], SAME_WAY);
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

fn own_faults(name: &str, record: &Record, found: &mut Differences) {
    let codes: Vec<String> =
        record.cases.iter().flat_map(|case| &case.warnings).map(|warning| warning.code.to_string()).collect();
    if !codes.is_empty() {
        found.add(name, "there are warnings on {}", &codes, "see the warnings with `seqscan report`");
    }
    if !record.complete {
        found.add(name, "the run on {} did not finish", &[], "finish each run");
    }
    if record.kind() == Kind::Soak && record.run.data_devices.len() > 1 {
        let clause = "{} soaked several devices, and only the first is compared";
        found.add(name, clause, &[], "measure each with `seqscan checkup --soak 40m`");
    }
    if record.first_reads.iter().any(|device| device.loaded_bytes.is_none()) {
        found.add(
            name,
            "the rates of {} are too low, from a volume that was still loading",
            &[],
            "read it all once first",
        );
    }
    if record.best.is_none() {
        found.add(name, "{} read nothing from storage, only from memory", &[], "measure with a cold cache");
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
fn unfair_checkups((name, record): (&str, &Record), (first_name, first): (&str, &Record), found: &mut Differences) {
    let differences = host_differences(&record.machine, &first.machine);
    if !differences.is_empty() {
        let clause = format!("{{}} ran on another kind of host than {first_name}");
        found.add(name, &clause, &differences, "attach the volumes to one host");
    }
    for measure in &measures::ALL {
        if measure.case(record).is_some() != measure.case(first).is_some() {
            let clause =
                format!("{{}} cannot be set against {first_name} for {}, for want of a figure", measure.purpose);
            found.add(name, &clause, &[], SAME_WAY);
        }
    }
}
