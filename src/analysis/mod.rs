//! The only place that decides: summaries, verdicts, warnings, findings and advice, all from the
//! record alone. A saved record goes through the same steps as a live one.

pub mod ability;
pub mod advice;
pub mod advise;
mod bottleneck;
pub mod candidates;
pub mod changes;
pub mod checkup;
pub mod course;
pub mod demand;
mod disturbance;
mod doubt;
mod fairness;
mod findings;
pub mod flushes;
pub mod forecast;
pub mod impact;
pub mod labels;
mod levels;
pub mod measures;
pub mod page_cost;
pub mod planner;
pub mod price;
pub mod provision;
pub mod purchase;
pub mod questions;
pub mod queue;
pub mod ranking;
pub mod recommendation;
pub mod rules;
mod select;
mod server;
pub mod server_scan;
mod shifts;
pub mod soak;
pub mod stalls;
mod standstills;
pub mod strain;
pub mod stretch;
pub mod summary;
pub mod updates;
pub mod wal;
mod warner;
mod warnings;
pub mod words;

use crate::record::{Case, Kind, Record};
use crate::stats::Comparison;

pub fn derive(record: &mut Record) {
    for part in &mut record.parts {
        derive(part);
    }
    for candidate in &mut record.candidates {
        if let Some(measured) = &mut candidate.record {
            derive(measured);
        }
    }
    if let Some(abridged) = &record.abridged {
        record.checkup = Some(abridged.checkup.clone());
        checkup::restore_cases(&mut record.cases, &abridged.rates);
        record.soak = soak::results(record);
        return;
    }
    if record.kind() == Kind::Checkup {
        checkup::gather_cases(record);
    } else {
        derive_cases(record);
    }
    record.soak = soak::results(record);
    record.scan_seconds = record.run.table_bytes.and_then(|bytes| forecast::of(record, bytes));
    let mut warner = warner::Warner::new(record.remedies_for(), &record.warnings);
    forecast::check(record, &mut warner);
    match record.kind() {
        Kind::Checkup => record.checkup = Some(checkup::of(record)),
        Kind::Advise => {
            record.advise = Some(advise::of(record));
            advise::pass_on_warnings(record, &mut warner);
        }
        Kind::Watch => {
            record.demand = record.watch.as_ref().map(demand::of);
            record.tariff = record.run.tariff.as_ref().map(|tariff| provision::of(record, tariff));
            demand::check(record, &mut warner);
        }
        Kind::Impact => record.impact = Some(impact::of(record)),
        Kind::Tune => record.recommendation = Some(recommendation::of(record)),
        Kind::PageCost | Kind::Planner => record.page_cost = Some(page_cost::of(record)),
        Kind::Compare => {
            candidates::derive(record);
            purchase::derive(record);
            fairness::check(&record.candidates, &mut warner);
        }
        Kind::Bench
        | Kind::Scan
        | Kind::RandomReads
        | Kind::Write
        | Kind::ServerScan
        | Kind::Updates
        | Kind::Commit
        | Kind::Stretches
        | Kind::PacedCommits
        | Kind::Soak
        | Kind::ServerReads
        | Kind::ServerCpu
        | Kind::Changes => {}
    }
    record.warnings = warner.warnings;
    (record.findings, record.advice) = findings::of(record);
}

/// Each step reads what the steps before it have put in the record.
fn derive_cases(record: &mut Record) {
    let price = record.total_price();
    soak::mark_lasting_parts(record);
    for case in &mut record.cases {
        case.summary = summary::of(case, price);
        case.versus_baseline = None;
        for trial in &mut case.trials {
            stalls::explain(trial);
        }
    }
    soak::add_intervals(record);
    record.best = ranking::best(record);
    summary::add_efficiency(record);
    for (index, gap) in against_the_first(&record.cases, &select::all(&record.cases)) {
        record.cases[index].versus_baseline = Some(gap);
    }
    if compares_servers(record.kind()) {
        for (index, gap) in against_the_first(&record.cases, &select::queries(&record.cases)) {
            record.cases[index].summary.versus_first_server = Some(gap);
        }
    }
    // What holds back a volume that is still loading will be gone once it has loaded.
    if record.first_reads.iter().all(|device| device.loaded_bytes.is_some()) {
        add_bottlenecks(record);
    }
    for index in 0..record.cases.len() {
        record.cases[index].warnings = warnings::of(&record.cases[index], record);
    }
}

fn add_bottlenecks(record: &mut Record) {
    for index in 0..record.cases.len() {
        let diagnosis = bottleneck::of(record, index);
        let summary = &mut record.cases[index].summary;
        summary.bottleneck = diagnosis.bottleneck;
        summary.cap = diagnosis.cap;
        summary.untried = diagnosis.untried;
    }
}

fn against_the_first(cases: &[Case], among: &[usize]) -> Vec<(usize, Comparison)> {
    match among.first() {
        Some(&first) => ranking::against(cases, first, among),
        None => Vec::new(),
    }
}

/// Whether the server's cases all do the same work, so that they can be set against each other.
fn compares_servers(kind: Kind) -> bool {
    match kind {
        Kind::ServerScan | Kind::Updates => true,
        Kind::Bench
        | Kind::Scan
        | Kind::RandomReads
        | Kind::Tune
        | Kind::PageCost
        | Kind::Planner
        | Kind::Write
        | Kind::Commit
        | Kind::Impact
        | Kind::Checkup
        | Kind::Compare
        | Kind::Stretches
        | Kind::PacedCommits
        | Kind::Soak
        | Kind::ServerReads
        | Kind::ServerCpu
        | Kind::Advise
        | Kind::Watch
        | Kind::Changes => false,
    }
}
