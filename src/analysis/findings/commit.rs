//! `commit`: whether a volume suits WAL, and what would make it commit faster.

use super::common::{self, Answer, Contest};
use super::doubts;
use crate::analysis::flushes::{self, Flushes};
use crate::analysis::labels::{Named, full_label};
use crate::analysis::ranking::challenger;
use crate::analysis::rules::{self, Doubt, WAL_P99_US};
use crate::analysis::words::{microseconds, times, waits};
use crate::analysis::{select, standstills, wal};
use crate::record::{Case, Finding, Record};
use crate::settings::{CommitSettings, Io, SyncMethod};
use crate::units::{counted, figure, seconds_text};

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    let first = record.cases.first()?;
    let usual = first.settings.commit()?;
    let places = wal::first_way_in_each_directory(&record.cases);
    for &index in places.iter().take(wal::DIRECTORIES_JUDGED) {
        let case = &record.cases[index];
        let subject = if places.len() > 1 { &case.settings.commit()?.directory } else { "This volume" };
        answer.say(suitability(record, case, subject));
        answer.say(rate(record, case));
    }
    // More writers or smaller commits are other work, not a better way of doing the same.
    let ways = differing_only(record, |own| CommitSettings { method: own.method, io: own.io, ..usual.clone() });
    for rivals in [&places, &ways] {
        if rivals.len() > 1 {
            common::sweep(record, &Named::new(&record.cases, rivals.clone()), 0, answer);
        }
    }
    if let Some((winner, lead)) = challenger(&record.cases, 0, &ways)
        && lead.ratio > 1.0
    {
        answer.say(how_to_use(record.cases[winner].settings.commit()?));
    }
    let writers = differing_only(record, |own| CommitSettings { threads: own.threads, ..usual.clone() });
    if let [_, .., most] = writers[..] {
        answer.say(more_writers(Contest::between(record, &record.cases[most], first)?));
    }
    Some(())
}

/// PostgreSQL writes its WAL through the page cache, unless it is set up not to.
fn how_to_use(winner: &CommitSettings) -> Option<Finding> {
    if winner.io != Io::Direct {
        return None;
    }
    let before_16 = match winner.method {
        SyncMethod::OpenDatasync | SyncMethod::OpenSync => "only with wal_level = minimal, which rules out replicas",
        SyncMethod::Fdatasync | SyncMethod::Fsync => "never with this method",
    };
    let text = format!(
        "PostgreSQL does not write its WAL directly as a rule. From 16 on it takes debug_io_direct = wal, which is meant for testing. Up to 15 it does so {before_16}. So go by the buffered figures."
    );
    Some(Finding::new("direct-wal", text))
}

/// The cases that equal what `changed` makes of them, which is the first case with some of their own settings.
fn differing_only(record: &Record, changed: impl Fn(&CommitSettings) -> CommitSettings) -> Vec<usize> {
    select::those(&record.cases, |case| case.settings.commit().is_some_and(|own| changed(own) == *own))
}

fn suitability(record: &Record, case: &Case, place: &str) -> Option<Finding> {
    let own = case.settings.commit()?;
    let is_usual = *own == CommitSettings::usual(own.directory.clone());
    let subject = if is_usual { place.to_string() } else { format!("{place}, with {},", full_label(&case.settings)) };
    let rule = format!("by the rule that 99 commits in 100 take under {}", microseconds(WAL_P99_US));
    let paced = wal::paced_beside(record, case);
    let standstills = standstills::of(record, record.device_of(case).as_deref());
    let flushes = flushes::of(case, record);
    let answer = if record.run.paces_commits {
        wal::judge((case, record), paced, &standstills)
    } else {
        wal::judge_unpaced(case, record)
    };
    let (suits, mut text) = match (&answer, standstills.longest()) {
        _ if matches!(flushes, Flushes::Dropped(_)) => (
            Some(false),
            format!("{subject} is not safe for WAL: its flushes do not reach the medium, as the warning says."),
        ),
        (_, Some(longest)) if standstills.against_stall_rule() == rules::Answer::Failed => (
            Some(false),
            format!("{subject} does not suit WAL: it stood still for up to {}.", seconds_text(longest.seconds)),
        ),
        (rules::Answer::Failed, _) => (Some(false), format!("{subject} is too slow for WAL, {rule}.")),
        (rules::Answer::Met, _) if matches!(flushes, Flushes::Cached(_)) => {
            (None, format!("{subject} is quick enough for WAL, but a cache answers its flushes, as the warning says."))
        }
        (rules::Answer::Met, _) => (Some(true), format!("{subject} suits WAL, {rule}.")),
        (rules::Answer::CannotTell(Doubt::TooShort), _) => {
            let commits = counted(paced.map_or(case, |(paced, _)| paced).requests().min(case.requests()), "commit");
            let needs = format!("a p99 needs {}", wal::FEWEST_COMMITS);
            (None, format!("{subject} cannot be judged for WAL on {commits}: {needs}. Raise --time or --budget."))
        }
        (rules::Answer::CannotTell(doubt), _) => {
            let remedy = doubts::remedy(doubt).unwrap_or_default();
            (None, format!("{subject} cannot be judged for WAL: {}. {remedy}", doubts::cause(doubt, "commits")))
        }
    };
    if let (Some(true), Flushes::Unchecked(why)) = (suits, &flushes) {
        text += &format!(" That its flushes reach the medium could not be checked: {why}.");
    }
    let finding = Finding::new("wal-suitability", text).with("suits", suits).with("limit_us", WAL_P99_US);
    let paced_p99 = paced.and_then(|(paced, _)| paced.known_latency()?.p99_us);
    Some(finding.with("p99_us", case.known_latency()?.p99_us).with("paced_p99_us", paced_p99))
}

fn rate(record: &Record, case: &Case) -> Option<Finding> {
    let rate = case.summary.requests_per_s?;
    let latency = case.known_latency()?;
    let writers = counted(case.settings.commit()?.threads.into(), "writer");
    let mut text = format!("It makes {} commits a second from {writers}. They take {}.", figure(rate), waits(latency));
    if let Some((paced, _)) = wal::paced_beside(record, case)
        && let Some(latency) = paced.known_latency()
    {
        text += &format!(" Commits that arrive steadily take {}.", waits(latency));
    }
    let finding = Finding::new("commit-rate", text).with("commits_per_s", rate);
    Some(finding.with("p50_us", latency.p50_us).with("p99_us", latency.p99_us))
}

fn more_writers(contest: Contest) -> Option<Finding> {
    let rate = contest.case.summary.requests_per_s?;
    let writers = counted(contest.case.settings.commit()?.threads.into(), "writer");
    let about = if contest.gap.is_decided() { "" } else { "about " };
    let text = format!(
        "With {writers}, it makes {} a second, {about}{} as many. Each writes and flushes its own block, as separate servers would. One server flushes many commits at once, so it can make more.",
        figure(rate),
        times(contest.gap.ratio)
    );
    Some(Finding::new("more-writers", text).with("commits_per_s", rate).with("versus", contest.gap))
}
