//! A checkup at a glance: its bill, and each rule with its answer.

use crate::analysis::checkup::{Rule, Ruling, devices, rulings};
use crate::analysis::rules::{LONG_STALL, Load, SHORT_STALL, WAL_P99_US};
use crate::analysis::words;
use crate::record::Record;
use crate::report::document::{Block, Section, Table};
use crate::settings::{Required, Requirement};
use crate::units::{figure, percent, seconds_text};

pub fn section(record: &Record) -> Section {
    // A run that stopped before it measured anything has passed no rule.
    if record.cases.is_empty() && !record.device_error {
        return Section::empty();
    }
    let rulings = rulings(record);
    let mut table = Table { header: ["", "result", "measured", "rule"].map(String::from).into(), ..Table::default() };
    for ruling in &rulings {
        add_row(&mut table, ruling.rule.subject(), ruling.answer.met(), measured(ruling), demand(ruling.rule));
    }
    for own in record.checkup.iter().flat_map(|checkup| &checkup.requirements) {
        if let Some(required) = Requirement::parse(&own.text).ok().filter(|required| required.figure != Required::Fit) {
            let shown = if required.figure.is_time() { seconds_text } else { figure };
            add_row(&mut table, "you require", Some(own.met), own.measured.map(shown), required.in_words());
        }
    }
    if devices(record).len() > 1 {
        let names = (0..table.rows.len()).map(|row| rulings.get(row)?.device.clone());
        table = table.column("device", names);
    }
    let enough = percent(Load::Scan.least() / Load::Scan.baseline());
    let note = format!("A rate passes from {enough} of its rule, since a volume seldom reaches its cap exactly.");
    Section::detail("The rules", [Block::Table(table.prose()), Block::Text(note)])
}

pub fn bill(record: &Record) -> Section {
    let text = match &record.price {
        Some(price) => format!("This volume costs {}.", price.bill(record.run.lifetime_seconds)),
        None => "No price was given. Add one with --price.".into(),
    };
    Section::detail("The bill", [Block::Text(text)])
}

fn add_row(table: &mut Table, name: &str, met: Option<bool>, measured: Option<String>, rule: String) {
    let result = match met {
        Some(true) => "passed",
        Some(false) => "FAILED",
        None => "cannot tell",
    };
    table.rows.push(vec![name.into(), result.into(), measured.unwrap_or("–".into()), rule]);
    table.marks.push(met);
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
