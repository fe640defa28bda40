//! `commit`: whether a volume suits WAL, and what would make it commit faster.

use super::common::{self, Answer, Contest};
use crate::analysis::labels::{Named, full_label};
use crate::analysis::rules::{ForWal, WAL_P99_US, for_wal};
use crate::analysis::select;
use crate::analysis::words::{microseconds, times, waits};
use crate::record::{Case, Finding, KnownLatency, Record};
use crate::settings::CommitSettings;
use crate::units::{counted, figure};

const DIRECTORIES_TOLD: usize = 4;

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let (first, usual) = record.cases.first().and_then(|first| Some((first, first.settings.commit()?)))?;
    let like = |alike: &dyn Fn(&CommitSettings) -> CommitSettings| -> Vec<usize> {
        select::those(&record.cases, |case| case.settings.commit().is_some_and(|own| alike(own) == *usual))
    };
    let places = like(&|own| CommitSettings { directory: usual.directory.clone(), ..own.clone() });
    for case in places.iter().take(DIRECTORIES_TOLD).map(|&index| &record.cases[index]) {
        answer
            .say(suitability(case, if places.len() > 1 { &case.settings.commit()?.directory } else { "This volume" }));
        answer.say(rate(case));
    }
    // More writers or smaller commits are other work, not a better way of doing the same.
    let ways = like(&|own| CommitSettings { method: usual.method, io: usual.io, ..own.clone() });
    for rivals in [places, ways].into_iter().filter(|rivals| rivals.len() > 1) {
        common::sweep(record, &Named::new(&record.cases, rivals), 0, answer);
    }
    let writers = like(&|own| CommitSettings { threads: usual.threads, ..own.clone() });
    answer
        .say(writers[1..].last().and_then(|&most| more_writers(Contest::between(record, &record.cases[most], first)?)));
    Some(())
}

fn suitability(case: &Case, subject: &str) -> Option<Finding> {
    let (limit, fitness) = (microseconds(WAL_P99_US), for_wal(case));
    let unusual = case.settings.commit().is_some_and(|own| *own != CommitSettings::usual(own.directory.clone()));
    let subject = if unusual { format!("{subject}, with {},", full_label(&case.settings)) } else { subject.into() };
    let text = match fitness {
        ForWal::Suits => format!("{subject} suits WAL, by the rule that 99 commits in 100 take under {limit}."),
        ForWal::TooSlow => {
            format!("{subject} is too slow for WAL, by the rule that 99 commits in 100 take under {limit}.")
        }
        ForWal::Unsafe => {
            format!("{subject} is not safe for WAL: its flushes do not reach the medium, as the warning says.")
        }
        ForWal::TooFewCommits => format!(
            "{subject} cannot be judged for WAL on {}: a p99 needs {}. Raise --time or --budget.",
            counted(case.requests(), "commit"),
            KnownLatency::ENOUGH_FOR_P99
        ),
    };
    let suits = (fitness != ForWal::TooFewCommits).then_some(fitness == ForWal::Suits);
    Some(
        Finding::new("wal-suitability", text)
            .with("suits", suits)
            .with("p99_us", case.known_latency()?.p99_us)
            .with("limit_us", WAL_P99_US),
    )
}

fn rate(case: &Case) -> Option<Finding> {
    let (rate, latency) = (case.summary.requests_per_s?, case.known_latency()?);
    let writers = counted(case.settings.commit()?.threads.into(), "writer");
    let text = format!("It makes {} commits a second from {writers}. They take {}.", figure(rate), waits(latency));
    Some(
        Finding::new("commit-rate", text)
            .with("commits_per_s", rate)
            .with("p50_us", latency.p50_us)
            .with("p99_us", latency.p99_us),
    )
}

fn more_writers(contest: Contest) -> Option<Finding> {
    let (rate, writers) = (contest.case.summary.requests_per_s?, contest.case.settings.commit()?.threads);
    let sure = if contest.gap.is_decided() { "" } else { "about " };
    let text = format!(
        "With {}, it makes {} a second, {sure}{} as many.",
        counted(writers.into(), "writer"),
        figure(rate),
        times(contest.gap.ratio)
    );
    Some(Finding::new("more-writers", text).with("commits_per_s", rate).with("versus", contest.gap))
}
