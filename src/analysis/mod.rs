//! The only place that decides: summaries, verdicts, warnings, findings and advice, all from the
//! record alone. A saved record goes through the same steps as a live one.

pub mod advice;
mod bottleneck;
pub mod candidates;
pub mod checkup;
mod doubt;
mod findings;
pub mod forecast;
pub mod impact;
pub mod labels;
pub mod measures;
pub mod page_cost;
pub mod planner;
pub mod questions;
pub mod ranking;
pub mod recommendation;
mod rules;
mod server;
pub mod stalls;
mod steadiness;
pub mod summary;
pub mod updates;
mod warner;
mod warnings;
pub mod words;

use crate::record::{Kind, Record};

pub fn derive(record: &mut Record) {
    record.parts.iter_mut().for_each(derive);
    record.candidates.iter_mut().filter_map(|candidate| candidate.record.as_deref_mut()).for_each(derive);
    if record.kind() == Kind::Checkup {
        checkup::gather_cases(record)
    } else {
        derive_cases(record)
    }
    record.scan_seconds = record.run.table_bytes.and_then(|bytes| forecast::of(record, bytes));
    let mut warner = warner::Warner::new(record.command, &record.warnings);
    forecast::check(record, &mut warner);
    match record.kind() {
        Kind::Checkup => record.checkup = Some(checkup::of(record)),
        Kind::Impact => record.impact = Some(impact::of(record)),
        Kind::Tune => record.recommendation = Some(recommendation::of(record)),
        Kind::PageCost | Kind::Planner => record.page_cost = Some(page_cost::of(record)),
        Kind::Compare => {
            candidates::derive(record, &mut warner);
            measures::unfair_checkups(&record.candidates, &mut warner);
        }
        Kind::Bench
        | Kind::Scan
        | Kind::RandomReads
        | Kind::Write
        | Kind::ServerScan
        | Kind::Updates
        | Kind::Commit => {}
    }
    record.warnings = warner.warnings;
    (record.findings, record.advice) = findings::of(record);
}

fn derive_cases(record: &mut Record) {
    let price = record.total_price();
    for case in &mut record.cases {
        case.summary = summary::of(case, price);
        case.trials.iter_mut().for_each(stalls::explain);
    }
    record.best = ranking::best(record);
    summary::add_efficiency(record);
    let all: Vec<_> = record.cases.iter().collect();
    let versus = all.first().map(|first| ranking::against(first, &all)).unwrap_or_default();
    for (index, versus) in versus.into_iter().enumerate() {
        record.cases[index].versus_baseline = versus;
        let bottleneck::Diagnosis { bottleneck, cap, untried } = bottleneck::of(&record.cases[index], record);
        let summary = &mut record.cases[index].summary;
        (summary.bottleneck, summary.cap, summary.untried) = (bottleneck, cap, untried);
    }
    let servers: Vec<_> = record.cases.iter().filter(|case| case.settings.query().is_some()).collect();
    let versus = servers
        .first()
        .filter(|_| matches!(record.kind(), Kind::ServerScan | Kind::Updates))
        .map(|first| ranking::against(first, &servers))
        .unwrap_or_default();
    for (case, versus) in record.cases.iter_mut().filter(|case| case.settings.query().is_some()).zip(versus) {
        case.summary.versus_first_server = versus;
    }
    for index in 0..record.cases.len() {
        record.cases[index].warnings = warnings::of(&record.cases[index], record);
    }
}
