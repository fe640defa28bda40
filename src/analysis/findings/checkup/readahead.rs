//! What the readahead's part of a checkup found, in fewer words than `tune` uses.

use crate::analysis::recommendation::{gain, smallest_good_index};
use crate::analysis::words::{roughly, times};
use crate::record::{Finding, Part, Record, Role};
use crate::units::size_text;

/// An undecided gain below this is not worth another run.
const WORTH_ANOTHER_RUN: f64 = 1.1;

pub fn findings(record: &Record) -> Vec<Option<Finding>> {
    let Some(tune) = record.finished(Part::Readahead) else { return Vec::new() };
    let mut findings = Vec::new();
    for finding in &tune.findings {
        let text = match finding.code {
            "readahead-change" => change(tune),
            "readahead-keep" => keep(tune),
            code if code.starts_with("readahead-") => Some(finding.text.clone()),
            _ => None,
        };
        findings.push(text.map(|text| Finding { text, ..finding.clone() }));
    }
    findings
}

/// The rates have their own line in a checkup, and a second measurement of them would only confuse.
fn change(tune: &Record) -> Option<String> {
    let advice = tune.advice.first()?;
    Some(format!("Set it to {}. Table scans then run {} as fast.", advice.value.as_ref()?, times(advice.effect?.ratio)))
}

fn keep(tune: &Record) -> Option<String> {
    let present = tune.advice.first()?.present.as_deref().unwrap_or("the present values");
    let chosen = smallest_good_index(&tune.cases, Role::Readahead)?;
    if let Some(gap) = gain(&tune.cases, chosen)
        && !gap.is_decided()
        && gap.ratio > WORTH_ANOTHER_RUN
    {
        let value = size_text(tune.cases[chosen].settings.readahead().bytes()?);
        let looked = format!("{value} looked about {} as fast as {present}", roughly(gap.ratio));
        return Some(format!("Undecided. {looked}, but time ran out. Run `seqscan tune`."));
    }
    Some(format!("Keep {present}. No other value was shown to help."))
}
