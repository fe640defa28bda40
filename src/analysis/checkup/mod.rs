//! Sums a volume up from the parts of a checkup, and holds it against the rules.

mod chief;
mod dips;
mod requirements;
mod rulings;
mod standing;

pub use chief::{gather_cases, restore_cases};
pub use dips::{Dip, deepest_dip};
pub use requirements::{assured_rate, result as requirement};
pub use rulings::{Rule, Ruling, devices, is_hopeless, rulings};
pub use standing::{holds_data, standings};

use super::rules::{Answer, Load};
use super::{forecast, price, server_scan, standstills};
use crate::record::{Abridged, Case, Checkup, Record, Role, RuleResult, Trial};
use crate::stats::Estimate;

/// A load's figure for the whole volume, in the load's own unit.
pub fn figure(record: &Record, load: Load) -> Option<Estimate> {
    if let Some(Abridged { checkup, .. }) = &record.abridged {
        return match load {
            Load::Scan => checkup.mb_per_s,
            Load::RandomReads => checkup.iops,
            Load::LargeWrites => checkup.write_mb_per_s,
            Load::RandomWrites => checkup.write_iops,
            Load::Growth => checkup.grow_mb_per_s,
        };
    }
    let standings = standings(record, load);
    if let [only] = &standings[..]
        && record.judges_each_device()
    {
        return Some(only.judged.held.rate);
    }
    let case = record.case(load.role())?;
    if load.counts_requests() { case.estimate(Trial::requests_per_s) } else { case.summary.mb_per_s }
}

/// Whether a limiter's waits have filled so much of the run that a stall may have passed for one of them.
pub fn stalls_are_hidden(record: &Record) -> bool {
    devices(record).iter().any(|device| standstills::of(record, device.as_deref()).are_hidden())
}

/// One failed rule settles the verdict. Without one, every rule has to be met.
fn fit(rulings: &[Ruling]) -> Option<bool> {
    if rulings.iter().any(|ruling| ruling.answer == Answer::Failed) {
        Some(false)
    } else if rulings.iter().all(|ruling| ruling.answer == Answer::Met) {
        Some(true)
    } else {
        None
    }
}

fn worst_stall_seconds(record: &Record) -> Option<f64> {
    let mut worst = if record.judges_each_device() { Some(0.0) } else { None };
    for device in devices(record) {
        if let Some(longest) = standstills::of(record, device.as_deref()).longest() {
            worst = Some(longest.seconds.max(worst.unwrap_or(0.0)));
        }
    }
    worst
}

pub fn of(record: &Record) -> Checkup {
    let rulings = rulings(record);
    let mb_per_s = figure(record, Load::Scan);
    let iops = figure(record, Load::RandomReads);
    let grow_mb_per_s = figure(record, Load::Growth);
    let latency = |role| record.case(role).and_then(Case::known_latency);
    let mut checkup = Checkup {
        fit: fit(&rulings),
        mb_per_s,
        present_mb_per_s: record.case(Role::ScanNow).and_then(|case| case.summary.mb_per_s),
        iops,
        write_mb_per_s: figure(record, Load::LargeWrites),
        write_iops: figure(record, Load::RandomWrites),
        grow_mb_per_s,
        read_latency: latency(Role::OneRead),
        commits_per_s: record.case(Role::Commits).and_then(|case| case.estimate(Trial::requests_per_s)),
        commit_latency: latency(Role::Commits),
        paced_commit_latency: latency(Role::PacedCommits),
        read_latency_during_scan: record.case(Role::DuringScan).and_then(|case| case.summary.foreground?.reads.latency),
        worst_stall_seconds: worst_stall_seconds(record),
        scan_seconds: record.scan_seconds,
        postgres: server_scan::of(record, server_scan::readahead_advice(record).as_ref()),
        price_per_mb_per_s: price::per_mb_per_s(record.total_price(), mb_per_s).map(|price| price.mean),
        ..Checkup::default()
    };
    if let (Some(price), Some(iops)) = (record.total_price(), iops) {
        checkup.price_per_1000_iops = Some(price::per(1000.0, price, iops.mean));
    }
    if let (Some(bytes), Some(growth)) = (record.run.table_bytes, grow_mb_per_s)
        && standings(record, Load::Growth).iter().all(|standing| holds_data(record, standing))
    {
        checkup.load_seconds = Some(forecast::load_seconds(record, bytes, growth.mean));
    }
    for Ruling { rule, device, measured, answer } in rulings {
        checkup.rules.push(RuleResult { name: rule.name().into(), met: answer.met(), measured, device });
    }
    checkup.requirements =
        record.run.requirements.iter().map(|text| requirements::result(record, &checkup, text)).collect();
    checkup
}
