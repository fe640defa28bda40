//! Lays a record out: its findings and advice first, then the evidence. It compares no figures.

mod advice;
mod checkup;
mod commit;
mod compare;
mod curves;
mod evidence;
mod impact;
mod machine;
mod page_cost;
mod planner;
mod reads;
mod tune;
mod updates;
mod write;

use super::document::{Block, Document, Section};
use crate::analysis::labels;
use crate::record::Kind;
use crate::record::{Case, Finding, Record};

pub fn document(record: &Record) -> Document {
    let evidence = match record.kind() {
        Kind::Checkup => checkup::sections(record),
        Kind::Bench => reads::ladder(record),
        Kind::Updates => updates::sections(record),
        Kind::Planner => planner::sections(record),
        Kind::ServerScan => reads::server(record),
        Kind::Commit => commit::sections(record),
        Kind::Impact => impact::sections(record),
        Kind::Tune => tune::sections(record),
        Kind::PageCost => page_cost::sections(record),
        Kind::Write => write::sections(record),
        Kind::Compare => compare::sections(record),
        Kind::Scan | Kind::RandomReads => reads::sweep(record),
    };
    let mut sections: Vec<Section> = bad_pages(record)
        .into_iter()
        .chain(advice::sections(record))
        .chain(evidence)
        .chain(machine::sections(record))
        .collect();
    sections.retain(|section| !section.blocks.is_empty());
    Document {
        title: format!("seqscan {}: {}", record.command, record.label),
        context: machine::context(record),
        verdict: record
            .findings
            .iter()
            .filter(|finding| topic(finding).is_none())
            .map(|finding| finding.text.clone())
            .collect(),
        figures: record
            .findings
            .chunk_by(|a, b| topic(a) == topic(b))
            .filter_map(|run| {
                Some((
                    topic(&run[0])?.into(),
                    run.iter().map(|finding| finding.text.as_str()).collect::<Vec<_>>().join(" "),
                ))
            })
            .collect(),
        warnings: warnings(record),
        sections,
    }
}

fn topic(finding: &Finding) -> Option<&str> {
    finding.figures.get("topic")?.as_str()
}

fn bad_pages(record: &Record) -> Option<Section> {
    let places = record.findings.iter().find_map(|finding| finding.figures.get("places")?.as_array())?;
    Some(Section::main(
        "Where the damage is",
        [Block::Code(places.iter().filter_map(|place| Some(place.as_str()?.into())).collect())],
    ))
}

/// Warnings that differ only in their figures are shown once, with the cases that have them.
fn warnings(record: &Record) -> Vec<(String, String)> {
    let cases: Vec<&Case> = record.cases.iter().filter(|case| !case.is_screening()).collect();
    let mut groups: Vec<(String, &crate::record::Warning, Vec<String>)> = Vec::new();
    for (case, label) in cases.iter().zip(labels::distinct(&cases)) {
        for warning in &case.warnings {
            let shape: String = warning.message.chars().filter(|c| c.is_alphabetic()).collect();
            match groups.iter_mut().find(|group| group.0 == shape) {
                Some(group) => group.2.push(label.clone()),
                None => groups.push((shape, warning, vec![label.clone()])),
            }
        }
    }
    let of_cases = groups.into_iter().map(|(_, warning, labels)| {
        let same_everywhere = cases.iter().all(|case| case.warnings.contains(warning));
        let first = &labels[0];
        let scope = match labels.len() {
            _ if same_everywhere => String::new(),
            1 => format!(" (In {first}.)"),
            count => format!(" (In {first}, and {} more.)", count - 1),
        };
        (warning.code.to_string(), format!("{}{scope}", warning.message))
    });
    record.warnings.iter().map(|warning| (warning.code.to_string(), warning.message.clone())).chain(of_cases).collect()
}
