//! Copies the chief cases of a checkup's parts into its own record, where prices, forecasts and `compare` find them.

use super::standing::{Standing, of_all_devices, standings};
use crate::analysis::bottleneck::unstalled_rate;
use crate::analysis::impact::harshest;
use crate::analysis::rules::Load;
use crate::analysis::soak::Together;
use crate::analysis::stretch::FALL;
use crate::analysis::summary::{self, read_from_storage};
use crate::record::{Cap, Case, Counts, Part, Record, Role, Steady, Trial, WriteTrial};
use crate::stats::Estimate;
use crate::units::MB;

fn in_role(role: Role, case: &Case) -> Case {
    Case { name: Case::new(role, case.settings.clone()).name, versus_baseline: None, ..case.clone() }
}

/// One slice as a trial of its own. A slice of writes already bears its share of the final sync.
fn slice_as_trial(slice: Steady, whole: &Trial) -> Trial {
    let share = slice.bytes as f64 / whole.bytes as f64;
    let scaled = |count: u64| (count as f64 * share).round() as u64;
    let counts = match whole.write() {
        Some(_) => Counts::Write { write: WriteTrial::default(), stalls: Vec::new() },
        None => Counts::default(),
    };
    Trial {
        bytes: slice.bytes,
        requests: whole.requests.map(scaled),
        seconds: slice.seconds,
        device_bytes: whole.device_bytes.map(scaled),
        counts,
        ..Trial::default()
    }
}

fn one_second(mb_per_s: f64) -> Steady {
    Steady { bytes: (mb_per_s * MB) as u64, seconds: 1.0 }
}

/// The MB of one of a trial's requests.
fn request_mb(trial: &Trial) -> f64 {
    trial.bytes as f64 / MB / trial.requests.unwrap_or(1).max(1) as f64
}

/// A load's case, with the `slices` that count in place of its trials, and with the `rate` that was judged.
fn at_rate(load: Load, measured: &Case, rate: Estimate, slices: &[Steady]) -> Case {
    let mut case = in_role(load.role(), measured);
    let Some(whole) = measured.trials.iter().find(|trial| trial.bytes > 0) else { return case };
    if !slices.is_empty() {
        case.trials = slices.iter().map(|&slice| slice_as_trial(slice, whole)).collect();
    }
    let request_mb = request_mb(whole);
    let rate = rate.times(if load.counts_requests() { request_mb } else { 1.0 });

    let summary = &mut case.summary;
    // The cap was worked out from the rate of the whole trials, and so moves with it.
    let change = rate.mean / unstalled_rate(measured).unwrap_or(rate.mean);
    summary.cap = match summary.cap {
        Some(Cap::Throughput(mb_per_s)) => Some(Cap::Throughput(change * mb_per_s)),
        Some(Cap::Iops(iops)) => Some(Cap::Iops(change * iops)),
        other => other,
    };
    summary.headline = Some(rate);
    summary.mb_per_s = Some(rate);
    summary.requests_per_s = Some(rate.mean / request_mb);
    if load.writes() {
        summary.synced_mb_per_s = Some(rate);
    }
    case
}

/// The case that stands for a load on the whole volume.
fn of_load(record: &Record, load: Load) -> Option<Case> {
    let on_one_device = record.run.data_devices.len() == 1 || load.writes();
    let standings = standings(record, load);
    if on_one_device && let Some(Standing { case, judged, .. }) = standings.first() {
        return Some(at_rate(load, case, judged.held.rate, &judged.held.slices));
    }
    let (together, _) = of_all_devices(record, load)?;
    // The devices were read together only in the middle of the run, so a later fall shows only in their own rates.
    let apart: f64 = standings.iter().map(|standing| standing.judged.held.rate.mean).sum();
    let has_all = record.judges_each_device() && standings.len() == record.run.data_devices.len();
    let share_that_counts = if record.soak_record().is_some() { 1.0 } else { FALL };
    if has_all && let (Some(trial), Some(mb_per_s)) = (together.trials.first(), together.rate()) {
        let apart_mb = if load.counts_requests() { apart * request_mb(trial) } else { apart };
        if apart_mb < share_that_counts * mb_per_s {
            return Some(at_rate(load, together, Estimate::exact(apart), &[one_second(apart_mb)]));
        }
    }
    Some(in_role(load.role(), together))
}

/// Plain read(2). Its short trials may have had a burst, and it lasts no better than the fastest scan does.
fn scan_now(record: &Record) -> Option<Case> {
    let measured = record.finished(Part::Scans)?.case(Role::Read8k)?;
    if let Some(soaked) = Together::of(record, Load::Scan)
        && soaked.surplus_mb > 0.0
        && measured.rate() > Some(soaked.lasting)
    {
        let lasting = at_rate(Load::Scan, measured, Estimate::exact(soaked.lasting), &[one_second(soaked.lasting)]);
        return Some(in_role(Role::ScanNow, &lasting));
    }
    Some(in_role(Role::ScanNow, measured))
}

pub fn gather_cases(record: &mut Record) {
    let playing = |part, role, new_role| Some(in_role(new_role, record.finished(part)?.case(role)?));
    let chief = [
        scan_now(record),
        of_load(record, Load::Scan),
        playing(Part::RandomReads, Role::OneRead, Role::OneRead),
        of_load(record, Load::RandomReads),
        playing(Part::Commits, Role::OneWriter, Role::Commits),
        record.finished(Part::DuringScan).and_then(harshest).map(|case| in_role(Role::DuringScan, case)),
        of_load(record, Load::LargeWrites),
        of_load(record, Load::RandomWrites),
        of_load(record, Load::Growth),
        playing(Part::PacedCommits, Role::PacedCommits, Role::PacedCommits),
    ];
    let from_storage = match standings(record, Load::Scan).first() {
        Some(standing) => read_from_storage(standing.case),
        None => record.finished(Part::Scans).is_some_and(|bench| bench.best.is_some()),
    };
    record.cases = chief.into_iter().flatten().filter(|case| !case.trials.is_empty()).collect();
    record.best = record.cases.iter().position(|case| from_storage && case.is(Role::ScanAtBest));
}

/// An abridged checkup has no parts to copy from, so its cases get the rates that were kept for them.
pub fn restore_cases(cases: &mut [Case], rates: &[Option<Estimate>]) {
    for (case, &rate) in cases.iter_mut().zip(rates) {
        // In the run that abridged it, a case still has its whole summary.
        if case.summary.headline.is_some() {
            continue;
        }
        case.summary = summary::of(case, None);
        if case.throughput().is_some() {
            case.summary.headline = rate;
        }
        case.summary.mb_per_s = rate;
    }
}
