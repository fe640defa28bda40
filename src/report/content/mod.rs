//! Lays a record out: its findings and advice first, then the evidence. It compares no figures.

mod advice;
mod advise;
mod checkup;
mod commit;
mod compare;
mod curves;
mod evidence;
mod impact;
mod machine;
mod page_cost;
mod planner;
mod purchase;
mod reads;
mod rules;
mod soak;
mod stretches;
mod tune;
mod updates;
mod watch;
mod write;

pub use advise::conf;

use super::document::{Block, Document, Section};
use crate::analysis::labels;
use crate::record::{Case, Finding, Kind, Record, Warning};

pub fn document(record: &Record) -> Document {
    let evidence = match record.kind() {
        Kind::Checkup => checkup::sections(record),
        Kind::Soak => soak::sections(record),
        Kind::Bench => reads::ladder(record),
        Kind::Updates => updates::sections(record),
        Kind::Planner => planner::sections(record),
        Kind::ServerScan => reads::server(record),
        Kind::Commit => commit::sections(record),
        Kind::Impact => impact::sections(record),
        Kind::Tune => tune::sections(record),
        Kind::PageCost => page_cost::sections(record),
        Kind::Write => write::sections(record),
        Kind::Watch => watch::sections(record),
        Kind::Compare => compare::sections(record),
        Kind::Scan | Kind::RandomReads | Kind::Stretches | Kind::PacedCommits => reads::sweep(record),
        Kind::ServerReads | Kind::ServerCpu | Kind::Changes => reads::sweep(record),
        Kind::Advise => advise::sections(record),
    };
    let mut sections = vec![bad_pages(record)];
    // `advise` gives all its changes as one block.
    if record.kind() != Kind::Advise {
        sections.extend(advice::sections(record));
    }
    sections.extend(evidence);
    sections.extend(machine::sections(record));
    sections.retain(|section| !section.blocks.is_empty());
    let mut overview = match record.kind() {
        Kind::Checkup => vec![rules::bill(record), rules::section(record)],
        _ if record.purchase.is_some() => vec![purchase::overview(record)],
        _ => Vec::new(),
    };
    overview.retain(|section| !section.blocks.is_empty());
    Document {
        title: format!("seqscan {}: {}", record.command, record.label),
        context: machine::context(record),
        verdict: verdict(record),
        overview,
        figures: figures(record),
        warnings: warnings(record),
        sections,
    }
}

fn topic(finding: &Finding) -> Option<&str> {
    finding.figures.get("topic")?.as_str()
}

/// The findings that have no topic.
fn verdict(record: &Record) -> Vec<String> {
    record.findings.iter().filter(|finding| topic(finding).is_none()).map(|finding| finding.text.clone()).collect()
}

/// The findings that have a topic. Neighbours with the same topic make one paragraph.
fn figures(record: &Record) -> Vec<(String, String)> {
    let mut figures = Vec::new();
    for run in record.findings.chunk_by(|a, b| topic(a) == topic(b)) {
        let Some(topic) = topic(&run[0]) else { continue };
        let sentences: Vec<&str> = run.iter().map(|finding| finding.text.as_str()).collect();
        figures.push((topic.into(), sentences.join(" ")));
    }
    figures
}

fn bad_pages(record: &Record) -> Section {
    let Some(places) = record.findings.iter().find_map(|finding| finding.figures.get("places")?.as_array()) else {
        return Section::empty();
    };
    let lines = places.iter().filter_map(|place| place.as_str()).map(String::from).collect();
    Section::main("Where the damage is", [Block::Code(lines)])
}

/// A warning that one case or more have, each perhaps with figures of its own.
struct SharedWarning<'a> {
    /// The first case's warning is shown for them all.
    first: &'a Warning,
    first_label: String,
    other_cases: usize,
}

/// Whether two warnings differ only in their figures. The code alone cannot tell, because one code can stand for
/// several causes, each with its own remedy.
fn have_same_words(a: &Warning, b: &Warning) -> bool {
    let a_letters = a.message.chars().filter(|c| c.is_alphabetic());
    let b_letters = b.message.chars().filter(|c| c.is_alphabetic());
    a_letters.eq(b_letters)
}

/// The warnings of the whole run, and then those of its cases. Those that several cases have are shown once, and each
/// code has one entry.
fn warnings(record: &Record) -> Vec<(String, String)> {
    let cases: Vec<&Case> = record.cases.iter().filter(|case| !case.is_screening()).collect();
    let mut groups: Vec<SharedWarning> = Vec::new();
    for (case, label) in cases.iter().zip(labels::distinct(&cases)) {
        for warning in &case.warnings {
            match groups.iter_mut().find(|group| have_same_words(group.first, warning)) {
                Some(group) => group.other_cases += 1,
                None => groups.push(SharedWarning { first: warning, first_label: label.clone(), other_cases: 0 }),
            }
        }
    }

    let mut shown: Vec<_> =
        record.warnings.iter().map(|warning| (warning.code.to_string(), warning.message.clone())).collect();
    for SharedWarning { first, first_label, other_cases } in groups {
        let message = if cases.iter().all(|case| case.warnings.contains(first)) {
            first.message.clone()
        } else if other_cases == 0 {
            format!("{} (In {first_label}.)", first.message)
        } else {
            format!("{} (In {first_label}, and {other_cases} more.)", first.message)
        };
        shown.push((first.code.to_string(), message));
    }
    let mut by_code: Vec<(String, String)> = Vec::new();
    for (code, message) in shown {
        match by_code.iter_mut().find(|(known, _)| *known == code) {
            Some((_, earlier)) => *earlier += &format!(" {message}"),
            None => by_code.push((code, message)),
        }
    }
    by_code
}
