//! `scan`: one way of reading, or the winner of several.

use super::common::{self, Answer};
use crate::analysis::labels::{Named, full_label};
use crate::analysis::select;
use crate::analysis::words::{microseconds, some_of};
use crate::record::{Case, Finding, Record};
use crate::settings::Pattern;
use crate::units::{figure, pace_text, size_text};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let first = record.cases.first()?;
    answer.say(as_postgres(record));
    if record.cases.len() == 1 {
        // A server's way of reading is given, so what more reads in flight might get is beside the point.
        if first.settings.postgres().is_none() {
            answer.say(rate(first));
            answer.say(pace(first));
            answer.say(common::cap(first, record).or_else(|| common::bottleneck("this scan", first)));
        }
    } else {
        common::sweep(record, &Named::new(&record.cases, select::all(&record.cases)), 0, answer);
        answer.say(record.cases.iter().filter(|case| !case.summary.paced).find_map(pace));
        answer.say(record.best_case().and_then(|case| common::cap(case, record)));
    }
    answer.say(common::devices(record.best_case().unwrap_or(first)));
    answer.say(common::price(record, &[(record.best_case()?, "")]));
    Some(())
}

/// What each server would get, by `--postgres`.
fn as_postgres(record: &Record) -> Option<Finding> {
    let first = record.cases.first()?;
    let table = size_text(first.settings.postgres()?.table_bytes);
    let named = Named::new(&record.cases, select::all(&record.cases));
    let mut rates = Vec::new();
    for (index, case) in record.cases.iter().enumerate() {
        rates.push(format!("{} MB/s ({})", figure(case.rate()?), named.label_of(index)));
    }
    let text = format!(
        "In a table of {table}, the server reads {}. Its work on the rows is left out; `seqscan checkup` adds that.",
        some_of(rates)
    );
    Some(Finding::new("rate", text).with("mb_per_s", first.rate()).with("requests_per_s", first.summary.requests_per_s))
}

fn rate(case: &Case) -> Finding {
    let Some(rate) = case.rate() else {
        return Finding::new("nothing-read", "No bytes were read, so there is no rate.");
    };
    let summary = &case.summary;
    let way = full_label(&case.settings);
    let random = case.settings.read().is_some_and(|read| read.pattern == Pattern::Random);
    let text = match (summary.requests_per_s, summary.latency) {
        (Some(iops), Some(latency)) if random => format!(
            "Random reads run at {} IOPS ({} MB/s), and take {} each ({way}).",
            figure(iops),
            figure(rate),
            microseconds(latency.p50_us)
        ),
        _ => format!("The scan reads {} MB/s ({way}).", figure(rate)),
    };
    Finding::new("rate", text).with("mb_per_s", rate).with("requests_per_s", summary.requests_per_s)
}

fn pace(case: &Case) -> Option<Finding> {
    let (max_rate, rate) = (case.settings.max_rate()?, case.rate()?);
    let pace = pace_text(max_rate);
    let (code, text) = if case.summary.paced {
        ("paced", format!("It was paced to {pace}, so this is not the most that the disk can do."))
    } else {
        ("pace-not-reached", format!("The pace of {pace} was not reached: that scan got {} MB/s.", figure(rate)))
    };
    Some(Finding::new(code, text).with("max_rate", max_rate))
}
