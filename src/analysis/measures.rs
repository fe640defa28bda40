//! The three figures by which volumes are bought.

use super::candidates::{checkup_of, headline_case, rates};
use super::rules::Load;
use super::{checkup, soak};
use crate::record::{Candidate, Case, Code, Kind, Record, Role, Trial};
use crate::stats::{self, Comparison, Estimate};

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
        if self.role == Role::Commits && record.kind() == Kind::Commit {
            return record.cases.first();
        }
        record.case(self.role)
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

    /// The figure of each trial. A vendor's claim has one figure in all.
    pub fn values(&self, candidate: &Candidate) -> Vec<f64> {
        if self.is_spurious(candidate) {
            Vec::new()
        } else if self.role == Role::ScanAtBest {
            rates(candidate)
        } else if self.role == Role::ManyReads && candidate.record.is_none() {
            Vec::from_iter(candidate.quoted_iops)
        } else {
            self.case_of(candidate).map(|case| case.values(Trial::requests_per_s)).unwrap_or_default()
        }
    }

    /// The figure to quote. A checkup's own is used, since its slices differ in length and so have another mean.
    pub fn figure(&self, candidate: &Candidate) -> Option<f64> {
        let mean = stats::mean(&self.values(candidate))?;
        Some(self.judged_rate(candidate).map_or(mean, |rate| rate.mean))
    }

    fn judged_rate(&self, candidate: &Candidate) -> Option<Estimate> {
        let record = candidate.record.as_deref()?;
        let load = Load::of(self.case(record)?)?;
        if record.kind() == Kind::Soak {
            return soak::all(record).iter().find(|soaked| soaked.load == load).map(|soaked| soaked.course.lasting);
        }
        checkup::figure(checkup_of(candidate)?, load)
    }

    /// One candidate against another, with each value scaled by `weight`.
    pub fn margin(&self, pair: [&Candidate; 2], weight: impl Fn(&Candidate) -> f64) -> Option<Comparison> {
        let [own, theirs] =
            pair.map(|one| self.values(one).iter().map(|value| value * weight(one)).collect::<Vec<_>>());
        let open_ended = pair.into_iter().filter_map(|one| self.case_of(one)).any(Case::is_open_ended);
        let by_trials = stats::compare_runs(&own, &theirs, open_ended)?;
        // A soak or a short checkup has one trial of each load, and so no test, but its rates have intervals.
        if by_trials.p_value.is_none()
            && let [Some(own), Some(theirs)] = pair.map(|one| Some(self.judged_rate(one)?.times(weight(one))))
        {
            return Some(stats::compare_estimates(own, theirs).unwrap_or(by_trials));
        }
        Some(by_trials)
    }
}

/// Whether a comparison has more to go by than MB/s.
pub fn apply_to(candidates: &[Candidate]) -> bool {
    let mut besides_scans = ALL.iter().filter(|measure| measure.role != Role::ScanAtBest);
    candidates.iter().any(|candidate| candidate.quoted_iops.is_some())
        || besides_scans.any(|measure| candidates.iter().any(|candidate| measure.case_of(candidate).is_some()))
}
