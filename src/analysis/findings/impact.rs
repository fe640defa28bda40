//! `impact`: the gentle scan, and what the others do to the foreground.

use super::common::Answer;
use crate::analysis::impact::{fastest, fastest_index, is_bearable};
use crate::analysis::labels::full_label;
use crate::analysis::select;
use crate::analysis::words::microseconds;
use crate::record::{Advice, Case, Finding, KnownLatency, Record, Role, StreamSummary, Streams};
use crate::units::{figure, grouped, pace_text, percent, size_text};

/// Above this share of the fastest scan's rate, the difference is noise and is not mentioned.
const AS_FAST: f64 = 0.97;

/// How long the requests took, as in `2.2 ms (p99 3.6 ms)`.
fn took(stream: StreamSummary) -> Option<String> {
    let latency = stream.latency?;
    let tail = latency.p99_us.map(|us| format!(" (p99 {})", microseconds(us))).unwrap_or_default();
    Some(format!("{}{tail}", microseconds(latency.p50_us)))
}

fn suffering(case: &Case) -> Option<String> {
    let Streams { reads, commits } = case.summary.foreground?;
    let commits = commits.and_then(took).map(|took| format!(" and commits {took}")).unwrap_or_default();
    Some(format!("random reads take {}{commits}", took(reads)?))
}

fn limits_text(limits: &Streams<f64>) -> String {
    let reads = microseconds(limits.reads);
    match limits.commits {
        Some(commits) if commits != limits.reads => {
            format!("{reads} for reads and {} for commits", microseconds(commits))
        }
        _ => reads,
    }
}

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let idle = record.case(Role::Idle)?;
    let plan = record.run.foreground.as_ref()?;
    let impact = record.impact.as_ref()?;
    let gentle = impact.gentle.and_then(|index| record.cases.get(index));
    answer.say(match (gentle, impact.max_p99_us) {
        (Some(gentle), Some(limits)) => found(record, gentle, &limits),
        _ => none_found(record, idle),
    });
    let commits = plan.per_second.commits.map(|rate| format!(" and {} commits", grouped(rate))).unwrap_or_default();
    let text =
        format!("With no scan, at {} reads{commits} a second, {}.", grouped(plan.per_second.reads), suffering(idle)?);
    answer.say(Finding::new("idle", text).with("foreground", idle.summary.foreground));
    let scans = [
        ("read(2)", select::playing(&record.cases, Role::Read8k)),
        ("the fastest scan", fastest_index(record)),
        ("the gentle scan", impact.gentle),
    ];
    let mut told = Vec::new();
    for (name, index) in scans {
        if let Some(index) = index
            && !told.contains(&index)
        {
            told.push(index);
            answer.say(beside(name, &record.cases[index]));
        }
    }
    let read = gentle?.settings.read()?;
    let mut values = vec![("block-size", size_text(read.block_size)), ("depth", read.depth.to_string())];
    if let Some(pace) = read.max_rate {
        values.push(("max-rate", pace_text(pace)));
    }
    for (setting, value) in values {
        answer.advice.push(Advice { setting: setting.into(), value: Some(value), ..Advice::default() });
    }
    Some(())
}

fn beside(name: &str, scan: &Case) -> Option<Finding> {
    let text = format!("Beside {name}, at {} MB/s, {}.", figure(scan.rate()?), suffering(scan)?);
    Some(Finding::new("beside-scan", text).with("mb_per_s", scan.rate()).with("foreground", scan.summary.foreground))
}

fn found(record: &Record, gentle: &Case, limits: &Streams<f64>) -> Option<Finding> {
    let rate = gentle.rate()?;
    let share = fastest(record).and_then(Case::rate).map(|most| rate / most).filter(|&share| share < AS_FAST);
    let share = share.map(|share| format!(", {} of the fastest,", percent(share))).unwrap_or_default();
    let text = format!(
        "A scan can run at {} MB/s{share} and keep the foreground's p99 within {}: {}.",
        figure(rate),
        limits_text(limits),
        full_label(&gentle.settings)
    );
    Some(Finding::new("gentle-scan", text).with("mb_per_s", rate).with("max_p99_us", limits))
}

fn none_found(record: &Record, idle: &Case) -> Option<Finding> {
    let Some(limits) = record.impact.as_ref()?.max_p99_us else {
        let text = format!(
            "No scan can be called gentle, because a p99 needs {} requests of each kind. Raise --time, --budget or the foreground's rates.",
            KnownLatency::ENOUGH_FOR_P99
        );
        return Some(Finding::new("too-few-requests", text));
    };
    let scans = || record.cases.iter().filter(|case| case.rate().is_some());
    if scans().next().is_none() || scans().any(|scan| is_bearable(scan, &limits).is_none()) {
        let text = format!(
            "Undecided. A scan may keep the foreground's p99 within {}, but there were too few requests to be sure. Raise --budget or the foreground's rates.",
            limits_text(&limits)
        );
        return Some(Finding::new("too-few-requests", text).with("max_p99_us", limits));
    }
    let remedy = match is_bearable(idle, &limits) {
        Some(false) => "Even the idle disk does not, so raise --max-p99",
        _ => "Scan when the database is quiet, or raise --max-p99",
    };
    let text = format!("No scan that was tried keeps the foreground's p99 within {}. {remedy}.", limits_text(&limits));
    Some(Finding::new("no-gentle-scan", text).with("max_p99_us", limits))
}
