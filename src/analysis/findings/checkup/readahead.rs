//! What the readahead's part of a checkup found, in fewer words than `tune` uses.

use crate::analysis::findings::server_scan::new_readahead;
use crate::analysis::recommendation::{gain, smallest_good_index};
use crate::analysis::words::roughly;
use crate::record::{Advice, Finding, Part, Record, Role};
use crate::stats::Comparison;
use crate::units::size_text;

/// An undecided gain below this is not worth another run.
const WORTH_ANOTHER_RUN: f64 = 1.1;

pub fn findings(record: &Record, advice: Option<&Advice>) -> Vec<Option<Finding>> {
    let (Some(tune), Some(advice)) = (record.finished(Part::Readahead), advice) else { return Vec::new() };
    let mut findings = Vec::new();
    for finding in &tune.findings {
        // The rates have their own line in a checkup, and a second measurement of them would only confuse.
        let text = match finding.code {
            "readahead-change" if !advice.change => {
                return vec![new_readahead(record, advice).map(|text| Finding::new("readahead-keep", text))];
            }
            "readahead-change" => new_readahead(record, advice),
            "readahead-keep" => keep(tune),
            code if code.starts_with("readahead-") => Some(finding.text.clone()),
            _ => None,
        };
        findings.push(text.map(|text| Finding { text, ..finding.clone() }));
    }
    findings
}

fn undecided_gain(tune: &Record) -> Option<Comparison> {
    let gap = gain(&tune.cases, smallest_good_index(&tune.cases, Role::Readahead)?)?;
    (!gap.is_decided() && gap.ratio > WORTH_ANOTHER_RUN).then_some(gap)
}

/// Whether the search has an answer that another run would hardly change.
pub fn is_settled(tune: &Record) -> bool {
    tune.advice.first().is_some_and(|advice| advice.tried) && undecided_gain(tune).is_none()
}

fn keep(tune: &Record) -> Option<String> {
    let present = tune.advice.first()?.present.as_deref().unwrap_or("the present values");
    let chosen = smallest_good_index(&tune.cases, Role::Readahead)?;
    if let Some(gap) = undecided_gain(tune) {
        let value = size_text(tune.cases[chosen].settings.readahead().bytes()?);
        let looked = format!("{value} looked about {} as fast as {present}", roughly(gap.ratio));
        let flag = tune.cases[chosen].settings.postgres().map(|server| format!(" --postgres {}", server.version));
        return Some(format!("Undecided. {looked}, but time ran out. Run `seqscan tune{}`.", flag.unwrap_or_default()));
    }
    Some(format!("Keep {present}. No other value was shown to help."))
}
