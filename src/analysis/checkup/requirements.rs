//! Holds a checkup's figures against each `--require`. A figure that is not the disk's meets no requirement.

use super::dips::deepest_dip;
use super::figure;
use super::standing::{holds_data, standings};
use crate::analysis::rules::{Answer, Load, WAL_P99_US};
use crate::analysis::soak::{self, Together};
use crate::analysis::summary::read_from_storage;
use crate::analysis::{standstills, wal};
use crate::record::{Checkup, Code, Part, Record, RequirementResult, Role};
use crate::settings::{Required, Requirement};
use crate::stats::{Estimate, Interval};

/// What is known of a required figure. A time is in seconds.
#[derive(Default)]
struct Known {
    value: Option<f64>,
    /// Where the value is too rough to go by, the requirement has to hold all over this interval.
    bounds: Option<Interval<f64>>,
}

impl Known {
    fn plain(value: Option<f64>) -> Self {
        Self { value, bounds: None }
    }
}

fn rate(record: &Record, load: Load) -> Known {
    let standings = standings(record, load);
    if standings.iter().any(|standing| standing.judged.answer.is_not_the_disks() || !holds_data(record, standing)) {
        return Known::default();
    }
    let Some(rate) = figure(record, load) else { return Known::default() };
    if let Some(dip) = deepest_dip(record, load) {
        return Known::plain(Some(rate.mean * dip.to / dip.from));
    }
    if let Some(known) = after_soak(record, load, rate) {
        return known;
    }
    // A stretch that was too short for slices may have been flattered by a limiter.
    let is_short =
        record.judges_each_device() && matches!(&standings[..], [only] if only.judged.held.slices.is_empty());
    Known { value: Some(rate.mean), bounds: is_short.then_some(Interval { low: rate.low, high: rate.high }) }
}

/// The most that a `--require` could ask of a load, and be met.
pub fn assured_rate(record: &Record, load: Load) -> Option<f64> {
    let known = rate(record, load);
    match known.bounds {
        Some(bounds) => bounds.low,
        None => known.value,
    }
}

/// After a soak, a requirement has to hold down to the lowest rate that the load had there. `None` if it is not soaked.
fn after_soak(record: &Record, load: Load, rate: Estimate) -> Option<Known> {
    record.run.soak?;
    if load == Load::Growth {
        // A file grows no faster than large writes go on.
        let writes = Together::of(record, Load::LargeWrites)?;
        return Some(Known::plain(Some(rate.mean.min(writes.lasting))));
    }
    soak::name_of(load)?;
    let mut low = Some(0.0);
    for standing in standings(record, load) {
        let floor = soak::find(record, load, standing.device.as_deref()).and_then(|soaked| soaked.floor());
        low = low.zip(floor).map(|(sum, floor)| sum + floor);
    }
    let low = low.map(|low| low.min(rate.mean));
    Some(Known { value: Some(rate.mean), bounds: Some(Interval { low, high: Some(rate.mean) }) })
}

fn commit_p99(record: &Record) -> Known {
    let Some(flat_out) = record.case(Role::Commits) else { return Known::default() };
    let paced = record.case(Role::PacedCommits);
    let p99 = wal::worse_p99(flat_out, paced);
    let seconds = |us: Option<f64>| us.map(|us| us / 1e6);
    if !record.judges_each_device() {
        return Known::plain(seconds(p99.value));
    }
    // Without the paced commits, nothing bounds the worse of the two from above.
    let high = if paced.is_some() { seconds(p99.interval.high) } else { None };
    let mut known =
        Known { value: seconds(p99.value), bounds: Some(Interval { low: seconds(p99.interval.low), high }) };

    // Stalls that the commits happened to miss would delay commits all the same, by up to their own length.
    let device = record.finished(Part::Commits).and_then(|part| part.device_of(flat_out));
    let standstills = standstills::of(record, device.as_deref());
    let answer = standstills.against_commit_rule();
    if let (Some(bounds), Some(longest)) = (&mut known.bounds, standstills.longest())
        && answer != Answer::Met
    {
        bounds.high = bounds.high.map(|high| high.max(longest.seconds));
        let limit = WAL_P99_US / 1e6;
        if answer == Answer::Failed && known.value.is_none_or(|value| value < limit) {
            bounds.low = Some(limit);
            known.value = None;
        }
    }
    known
}

fn scan_time(record: &Record, checkup: &Checkup) -> Known {
    let rate = rate(record, Load::Scan);
    let (Some(mb_per_s), Some(seconds)) = (rate.value, checkup.scan_seconds) else { return Known::default() };
    let mut known = Known::plain(Some(seconds.best));
    if let (Some(_), Some(bounds)) = (record.run.soak, rate.bounds) {
        let high = bounds.low.map(|low| seconds.best * mb_per_s / low);
        known.bounds = Some(Interval { low: Some(seconds.best), high });
    }
    known
}

fn known(record: &Record, checkup: &Checkup, required: Required) -> Known {
    let drops_flushes = record.case(Role::Commits).is_some_and(|case| case.warns(Code::FlushIgnored));
    let reads_a_disk =
        record.case(Role::OneRead).is_some_and(|case| read_from_storage(case) && !case.warns(Code::SparseData));
    match required {
        Required::Fit => Known::default(),
        Required::MbPerS => rate(record, Load::Scan),
        Required::Iops => rate(record, Load::RandomReads),
        Required::WriteMbPerS => rate(record, Load::LargeWrites),
        Required::WriteIops => rate(record, Load::RandomWrites),
        Required::GrowMbPerS => rate(record, Load::Growth),
        Required::Stall => Known::plain(checkup.worst_stall_seconds),
        Required::CommitsPerS | Required::CommitP99 if drops_flushes => Known::default(),
        Required::CommitsPerS => Known::plain(checkup.commits_per_s.map(|rate| rate.mean)),
        Required::CommitP99 => commit_p99(record),
        Required::ReadP99 if !reads_a_disk => Known::default(),
        Required::ReadP99 => Known::plain(checkup.read_latency.and_then(|latency| latency.p99_us).map(|us| us / 1e6)),
        Required::ScanTime => scan_time(record, checkup),
    }
}

pub fn result(record: &Record, checkup: &Checkup, text: &str) -> RequirementResult {
    let mut result = RequirementResult { text: text.into(), met: false, measured: None, at_least: None, unsure: false };
    let Ok(requirement) = Requirement::parse(text) else { return result };
    if requirement.figure == Required::Fit {
        return RequirementResult { met: checkup.fit == Some(true), unsure: checkup.fit.is_none(), ..result };
    }
    let known = known(record, checkup, requirement.figure);
    result.measured = known.value;
    result.met = known.value.is_some_and(|value| requirement.holds_for(value));
    if let Some(Interval { low, high }) = known.bounds {
        let holds_at_ends = [low.unwrap_or(0.0), high.unwrap_or(f64::INFINITY)].map(|end| requirement.holds_for(end));
        if known.value.is_none() && holds_at_ends == [false, false] {
            result.at_least = low;
        }
        result.unsure = result.met && holds_at_ends != [true, true];
        result.met = result.met && !result.unsure;
    }
    result
}
