//! The table of a checkup's rules, each with its answer.

use crate::analysis::checkup::{Rule, Ruling, rulings};
use crate::analysis::rules::{Answer, LONG_STALL, Load, SHORT_STALL, WAL_P99_US};
use crate::analysis::words;
use crate::record::Record;
use crate::report::document::{Block, Section, Table};
use crate::units::{figure, percent, seconds_text};

pub fn section(record: &Record) -> Section {
    // A run that stopped before it measured anything has passed no rule.
    if record.cases.is_empty() && !record.device_error {
        return Section::empty();
    }
    let rulings = rulings(record);
    let table = Table::new("", rulings.iter().map(|ruling| ruling.rule.subject().into()))
        .column("result", rulings.iter().map(|ruling| Some(result(&ruling.answer).into())))
        .column("measured", rulings.iter().map(measured))
        .column("rule", rulings.iter().map(|ruling| Some(demand(ruling.rule))))
        .column("device", rulings.iter().map(|ruling| ruling.device.clone()));
    let enough = percent(Load::Scan.least() / Load::Scan.baseline());
    let note = format!("A rate passes from {enough} of its rule, since a volume seldom reaches its cap exactly.");
    Section::detail("The rules", [Block::Table(table.prose()), Block::Text(note)])
}

fn result(answer: &Answer) -> &'static str {
    match answer {
        Answer::Met => "passed",
        Answer::Failed => "FAILED",
        Answer::CannotTell(_) => "cannot tell",
    }
}

fn measured(ruling: &Ruling) -> Option<String> {
    let value = ruling.measured?;
    match ruling.rule {
        Rule::Errors | Rule::Flushes => None,
        Rule::Stalls => Some(stall_text(value)),
        Rule::Commits => Some(seconds_text(value)),
        Rule::Rate(load) => Some(format!("{} {}", figure(value), load.unit())),
    }
}

/// The length of the longest stall, for a cell of a table.
pub fn stall_text(seconds: f64) -> String {
    if seconds > 0.0 { seconds_text(seconds) } else { "none".into() }
}

fn demand(rule: Rule) -> String {
    match rule {
        Rule::Errors => "no I/O error".into(),
        Rule::Stalls => format!("no stop of {LONG_STALL} s, and no repeated ones of {SHORT_STALL} s"),
        Rule::Flushes => "they reach the medium".into(),
        Rule::Commits => format!("99 in 100 within {}", words::microseconds(WAL_P99_US)),
        Rule::Rate(load) => format!("{} {}", figure(load.baseline()), load.unit()),
    }
}
