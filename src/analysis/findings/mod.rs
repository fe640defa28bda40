//! A record's answer: its opening sentences, and its advice.
//!
//! The reader is a tired DBA. Each sentence says what is so or what to do; statistics come after.
//!
//! Each `answer` returns an `Option<()>` only so that `?` can end it early, when a run lacks the figures for the rest.

mod advise;
mod bench;
mod checkup;
mod commit;
mod common;
mod compare;
mod doubts;
mod impact;
mod loading;
mod page_cost;
mod pages;
mod pg;
mod planner;
mod provision;
mod purchase;
mod scan;
mod server_scan;
mod soak;
mod standstills;
mod tune;
mod updates;
mod watch;
mod watches;
mod write;

use crate::record::{Advice, Finding, Kind, Record};
use crate::units::counted;

pub fn of(record: &Record) -> (Vec<Finding>, Vec<Advice>) {
    let mut answer = common::Answer::default();
    // A watch has no trials, and tells this after its answer.
    if !record.complete && record.kind() != Kind::Watch {
        let why = record.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        let trials = record.trial_count();
        let finished = if trials == 0 { "no trial".into() } else { format!("only {}", counted(trials, "trial")) };
        let text = match record.soak_record() {
            Some(soak) if soak.trial_count() > 0 => format!("This run is incomplete{why}: the soak was cut short."),
            _ => format!("This run is incomplete{why}: {finished} finished."),
        };
        answer.say(Finding::new("incomplete", text).with("trials", trials));
    }
    answer.say(pages::damage(record));
    answer.say(pages::unknown_layout(record));
    // A checkup has its verdict first.
    if record.kind() != Kind::Checkup {
        answer.findings.extend(loading::findings(record));
    }
    match record.kind() {
        Kind::Checkup => checkup::answer(record, &mut answer),
        Kind::Advise => advise::answer(record, &mut answer),
        Kind::Watch => watch::answer(record, &mut answer),
        Kind::Soak => soak::answer(record, &mut answer),
        Kind::Bench => bench::answer(record, &mut answer),
        Kind::Tune => tune::answer(record, &mut answer),
        Kind::Planner => planner::answer(record, &mut answer),
        Kind::Updates => updates::answer(record, &mut answer),
        Kind::PageCost => page_cost::answer(record, &mut answer),
        Kind::Write => write::answer(record, &mut answer),
        Kind::Commit => commit::answer(record, &mut answer),
        Kind::Impact => impact::answer(record, &mut answer),
        Kind::ServerScan => pg::answer(record, &mut answer),
        Kind::Compare => compare::answer(record, &mut answer),
        Kind::Scan | Kind::RandomReads => scan::answer(record, &mut answer),
        // These run only as parts, and the record that holds them tells what they found.
        Kind::Stretches | Kind::PacedCommits | Kind::ServerReads | Kind::ServerCpu | Kind::Changes => None,
    };
    // These two give their forecast beside their scans.
    if !matches!(record.kind(), Kind::Checkup | Kind::Advise) {
        answer.say(common::forecast(record));
    }
    loading::advise(record, &mut answer);
    answer.say(pages::soundness(record));
    answer.say(unpooled(record));
    (answer.findings, answer.advice)
}

fn unpooled(record: &Record) -> Option<Finding> {
    let lacks_histograms = record.trials().any(|trial| trial.latency.is_some() && trial.histogram.is_none());
    let text = "This record is older than latency histograms, so each percentile is that of the case's worst trial.";
    lacks_histograms.then(|| Finding::new("percentiles-not-pooled", text))
}
