//! `checkup`: one verdict, then a line or two on each part.

mod falls;
mod figures;
pub mod readahead;
mod verdict;

use super::common::{self, Answer};
use super::{loading, server_scan, standstills};
use crate::analysis::checkup::rulings;
use crate::analysis::server_scan::readahead_advice;
use crate::record::{Finding, Part, Record};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let checkup = record.checkup.as_ref()?;
    let advice = readahead_advice(record);
    answer.advice.extend(advice.clone());
    answer.say(verdict::of(record, checkup, &rulings(record), &answer.advice));
    answer.findings.extend(loading::findings(record));
    answer.findings.extend(falls::all(record));

    let mut topic = |name: &str, part: Option<Part>, findings: Vec<Option<Finding>>| {
        let mut findings: Vec<Finding> = findings.into_iter().flatten().collect();
        if findings.is_empty()
            && let Some(why) = part.and_then(|part| left_out(record, part))
        {
            findings.push(why);
        }
        for finding in findings {
            answer.say(finding.with("topic", name));
        }
    };
    let forecast = match &checkup.postgres {
        Some(server) => server_scan::forecast(record, server),
        None => common::forecast(record),
    };
    topic("Table scans", Some(Part::Scans), vec![figures::scans(record, checkup), forecast]);
    topic("Scan limit", Some(Part::ServerScans), vec![figures::scan_limit(record, checkup)]);
    topic("Async I/O", None, vec![figures::asynchrony(record)]);
    topic("Random reads", Some(Part::RandomReads), vec![figures::random_reads(record, checkup)]);
    topic("Writes", Some(Part::WriteRates), vec![figures::writes(record, checkup), figures::loading(record, checkup)]);
    topic("Commits", Some(Part::Commits), vec![figures::commits(checkup), figures::flushes(record)]);
    topic("Stalls", None, standstills::seen_or_none(record));
    topic("Bursts", Some(Part::Soak), falls::bursts(record));
    topic("During a scan", Some(Part::DuringScan), vec![figures::during_a_scan(record)]);
    topic("Readahead", Some(Part::Readahead), readahead::findings(record, advice.as_ref()));
    topic("Settings", None, vec![figures::pointer_to_advise(record, checkup)]);
    topic("Sample", None, vec![figures::smaller_sample(record)]);
    topic("Price", None, vec![figures::price(record, checkup)]);
    topic("Required", None, checkup.requirements.iter().map(|result| figures::requirement(checkup, result)).collect());
    Some(())
}

fn left_out(record: &Record, part: Part) -> Option<Finding> {
    let why = record.unavailable.get(part.name())?;
    Some(Finding::new("left-out", format!("Not measured: {why}.")).with("part", part.name()))
}
