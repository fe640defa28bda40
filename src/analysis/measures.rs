//! The three figures by which volumes are bought.

use super::candidates::{SIMILAR_SIZE, headline_case, names, rates};
use super::warner::Warner;
use crate::record::{Candidate, Case, Code, Record, Role, Trial};
use crate::remedy::Remedy;
use crate::stats::{self, Comparison};
use crate::units::listed;

pub struct Measure {
    /// What it is needed for.
    pub purpose: &'static str,
    pub unit: &'static str,
    /// The amount that a price is given for, in words and as a number.
    pub priced_per: (&'static str, f64),
    role: Role,
}

pub const ALL: [Measure; 3] = [
    Measure { purpose: "scans", unit: "MB/s", priced_per: ("MB/s", 1.0), role: Role::ScanAtBest },
    Measure { purpose: "random reads", unit: "IOPS", priced_per: ("1,000 IOPS", 1000.0), role: Role::ManyReads },
    Measure {
        purpose: "commits",
        unit: "commits a second",
        priced_per: ("100 commits a second", 100.0),
        role: Role::Commits,
    },
];

impl Measure {
    pub fn case<'a>(&self, record: &'a Record) -> Option<&'a Case> {
        let of_commit =
            record.cases.first().filter(|first| self.role == Role::Commits && first.settings.commit().is_some());
        record.case(self.role).or(of_commit)
    }

    fn case_of<'a>(&self, candidate: &'a Candidate) -> Option<&'a Case> {
        if self.role == Role::ScanAtBest { headline_case(candidate) } else { self.case(candidate.record.as_deref()?) }
    }

    /// Whether its figure is not that of a disk, or was had by dropping flushes.
    pub fn is_spurious(&self, candidate: &Candidate) -> bool {
        let from_memory =
            self.role != Role::Commits && candidate.record.as_ref().is_some_and(|record| record.best.is_none());
        self.case_of(candidate)
            .is_some_and(|case| from_memory || case.warns(Code::FlushIgnored) || case.warns(Code::SparseData))
    }

    /// One for each trial. A vendor's claim has one in all, for scans.
    pub fn values(&self, candidate: &Candidate) -> Vec<f64> {
        match self.role {
            _ if self.is_spurious(candidate) => Vec::new(),
            Role::ScanAtBest => rates(candidate),
            _ => self.case_of(candidate).map(|case| case.values(Trial::requests_per_s)).unwrap_or_default(),
        }
    }

    /// One candidate against another, with each value scaled by `weight`.
    pub fn margin(&self, pair: [&Candidate; 2], weight: impl Fn(&Candidate) -> f64) -> Option<Comparison> {
        let [own, theirs] =
            pair.map(|one| self.values(one).iter().map(|value| value * weight(one)).collect::<Vec<_>>());
        stats::compare_runs(
            &own,
            &theirs,
            pair.into_iter().filter_map(|one| self.case_of(one)).any(Case::is_open_ended),
        )
    }
}

/// Whether a comparison has more to go by than MB/s.
pub fn apply_to(candidates: &[Candidate]) -> bool {
    candidates.iter().any(|candidate| ALL[1..].iter().any(|measure| measure.case_of(candidate).is_some()))
}

/// A checkup is of a volume, so anything else that differs between two makes them unfair.
pub(super) fn unfair_checkups(candidates: &[Candidate], warner: &mut Warner) {
    let names = names(candidates);
    let mut checkups = names
        .iter()
        .zip(candidates)
        .filter_map(|(name, one)| Some((name, one.record.as_deref().filter(|record| record.checkup.is_some())?)));
    let Some((first_name, first)) = checkups.next() else { return };
    for (name, record) in checkups {
        let (own, theirs) = (&record.machine, &first.machine);
        let memory = own.memory_bytes.zip(theirs.memory_bytes).map(|(a, b)| a.max(b) as f64 / a.min(b) as f64);
        let aspects = [
            ("CPU", own.cpu != theirs.cpu),
            ("cores", (own.cpus, own.cpu_quota) != (theirs.cpus, theirs.cpu_quota)),
            ("memory", memory.is_some_and(|factor| factor > SIMILAR_SIZE)),
            ("kernel", own.kernel != theirs.kernel),
        ];
        let differing: Vec<String> =
            aspects.into_iter().filter(|aspect| aspect.1).map(|aspect| aspect.0.into()).collect();
        if !differing.is_empty() {
            let cause = format!(
                "The hosts of {name} and {first_name} differ in {}, so not every difference is the volume's",
                listed(differing)
            );
            warner.warn(Code::NotComparable, cause, &[Remedy::plain("attach both volumes to one host")]);
        }
        for measure in ALL.iter().filter(|measure| measure.case(record).is_some() != measure.case(first).is_some()) {
            let cause = format!(
                "Only one of {name} and {first_name} has a figure for {}, so that is not compared",
                measure.purpose
            );
            warner.warn(Code::NotComparable, cause, &[Remedy::plain("measure both the same way")]);
        }
    }
}
