//! A record's answer: its opening sentences, and its advice.
//!
//! The reader is a tired DBA. Each sentence says what is so or what to do; statistics come after.

mod bench;
mod checkup;
mod commit;
mod common;
mod compare;
mod impact;
mod page_cost;
mod pages;
mod pg;
mod planner;
mod scan;
mod tune;
mod updates;
mod write;

use crate::command::Command;
use crate::record::{Advice, Finding, Record};
use crate::units::counted;

pub fn of(record: &Record) -> (Vec<Finding>, Vec<Advice>) {
    let mut answer = common::Answer::default();
    if !record.complete {
        let why = record.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        let trials = record.trials().count() as u64;
        let finished = if trials == 0 { "no trial".into() } else { format!("only {}", counted(trials, "trial")) };
        let text = format!("This run is incomplete{why}: {finished} finished.");
        answer.say(Finding::new("incomplete", text).with("trials", trials));
    }
    answer.say(pages::damage(record));
    answer.say(pages::unknown_layout(record));
    match record.command {
        Command::Checkup => checkup::answer(record, &mut answer),
        Command::Bench => bench::answer(record, &mut answer),
        Command::Tune => tune::answer(record, &mut answer),
        Command::PageCost if record.server.is_some() => planner::answer(record, &mut answer),
        Command::Pg if super::updates::is_load(record) => updates::answer(record, &mut answer),
        Command::PageCost => page_cost::answer(record, &mut answer),
        Command::Write => write::answer(record, &mut answer),
        Command::Commit => commit::answer(record, &mut answer),
        Command::Impact => impact::answer(record, &mut answer),
        Command::Pg => pg::answer(record, &mut answer),
        Command::Compare => compare::answer(record, &mut answer),
        // Any experiment without an answer of its own gets that of a sweep.
        _ => scan::answer(record, &mut answer),
    };
    answer.say(common::forecast(record).filter(|_| record.command != Command::Checkup));
    answer.say(pages::soundness(record));
    answer.say(unpooled(record));
    (answer.findings, answer.advice)
}

fn unpooled(record: &Record) -> Option<Finding> {
    let mut lacking = record.trials().filter(|trial| trial.latency.is_some() && trial.histogram.is_none());
    let text = "This record is older than latency histograms, so each percentile is that of the case's worst trial.";
    lacking.next().map(|_| Finding::new("percentiles-not-pooled", text))
}
