//! What each command's report says: the answer first, then the evidence.

mod bench;
mod compare;
mod curves;
mod evidence;
pub mod labels;
mod machine;
mod page_cost;
mod pg;
mod scan;
mod tune;
mod words;
mod write;

use super::document::{Document, Section};
use crate::record::{Case, Command, Record};
use crate::units::counted;

/// One command's own part of a report.
#[derive(Default)]
struct Findings {
    verdict: Vec<String>,
    sections: Vec<Section>,
}

pub fn document(record: &Record) -> Document {
    let mut findings = match record.command {
        Command::Bench => bench::findings(record),
        Command::Scan => scan::findings(record),
        Command::Tune => tune::findings(record),
        Command::PageCost => page_cost::findings(record),
        Command::Write => write::findings(record),
        Command::Pg => pg::findings(record),
        Command::Compare => compare::findings(record),
    };
    evidence::add_page_work(record, &mut findings);
    if !record.complete {
        let why = record.error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        findings
            .verdict
            .insert(0, format!("Incomplete{why}: only {} finished.", counted(record.trials().count() as u64, "trial")));
    }
    findings.sections.extend(machine::sections(record));
    findings.sections.retain(|section| !section.blocks.is_empty());
    Document {
        title: format!("seqscan {}: {}", record.command, record.label),
        context: machine::context(record),
        verdict: findings.verdict,
        warnings: warnings(record),
        sections: findings.sections,
    }
}

/// Warnings that differ only in their figures are shown once, with the cases that have them.
fn warnings(record: &Record) -> Vec<(String, String)> {
    let cases: Vec<&Case> =
        record.cases.iter().filter(|case| !crate::analysis::recommendation::names::is_screening(case)).collect();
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
            1 => format!("{first}: "),
            count => format!("{first}, and {} more: ", count - 1),
        };
        (warning.code.to_string(), format!("{scope}{}", warning.message))
    });
    record.warnings.iter().map(|warning| (warning.code.to_string(), warning.message.clone())).chain(of_cases).collect()
}
