//! `scan`: one way of reading, or the winner of several.

use super::common::{self, Answer};
use crate::analysis::labels::{Named, full_label};
use crate::analysis::select;
use crate::analysis::words::microseconds;
use crate::record::{Case, Finding, Record};
use crate::settings::Pattern;
use crate::units::{figure, pace_text};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let first = record.cases.first()?;
    if record.cases.len() == 1 {
        answer.say(rate(first));
        answer.say(pace(first));
        answer.say(common::cap(first, record).or_else(|| common::bottleneck("this scan", first)));
    } else {
        common::sweep(record, &Named::new(&record.cases, select::all(&record.cases)), 0, answer);
        answer.say(record.cases.iter().filter(|case| !case.summary.paced).find_map(pace));
        answer.say(record.best_case().and_then(|case| common::cap(case, record)));
    }
    answer.say(common::devices(record.best_case().unwrap_or(first)));
    answer.say(common::price(record, &[(record.best_case()?, "")]));
    Some(())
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
