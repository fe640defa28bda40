//! Whether commits are quick enough for WAL, judged by the interval of their p99.
//!
//! One writer that waits for each commit counts a stall once, however many commits the stall would have held up. So
//! the rule also has to hold for commits that arrive steadily and are timed from their arrival.

use super::rules::{Answer, Doubt, WAL_P99_US};
use super::standstills::Standstills;
use super::summary::quantile_interval;
use super::{disturbance, select};
use crate::record::{Case, Part, Record, Trial};
use crate::settings::CommitSettings;
use crate::stats::Interval;

/// Among fewer commits, not even a run without one slow commit shows that under 1 in 100 is slow.
pub const FEWEST_COMMITS: u64 = 368;
/// Each directory that is judged takes its own paced commits and its own sentences, so only the first few are.
pub const DIRECTORIES_JUDGED: usize = 4;

/// A case of commits, with the record that holds it.
pub type Commits<'a> = (&'a Case, &'a Record);

/// The 95% interval of the p99 of these trials' commits, in µs.
fn p99_interval(trials: &[&Trial]) -> Interval<f64> {
    quantile_interval(trials.iter().filter_map(|trial| trial.histogram.as_ref()), 0.99)
}

fn against_rule(trials: &[&Trial]) -> Answer {
    let p99 = p99_interval(trials);
    if p99.high.is_some_and(|high| high < WAL_P99_US) {
        return Answer::Met;
    }
    // One hiccup delays many paced commits together, so they are one witness and not many.
    let latencies: Vec<_> = trials.iter().filter_map(|trial| trial.latency).collect();
    let is_paced = trials.iter().any(|trial| trial.commit().is_some_and(|commit| commit.per_second.is_some()));
    let slow_trials = latencies.iter().filter(|latency| latency.p99_us >= WAL_P99_US).count();
    let is_one_hiccup = is_paced && slow_trials == 1 && (latencies.len() > 1 || latencies[0].p50_us < WAL_P99_US);
    if p99.low.is_some_and(|low| low >= WAL_P99_US) && !is_one_hiccup {
        Answer::Failed
    } else if p99.high.is_none() {
        Answer::CannotTell(Doubt::TooShort)
    } else {
        Answer::CannotTell(Doubt::TooClose)
    }
}

/// Judges one case by itself.
pub fn judge_case((case, record): Commits) -> Answer {
    let (calm, disturbance) = disturbance::calm(&case.trials, record);
    let of_calm = against_rule(&calm);
    let Some(disturbance) = disturbance else { return of_calm };
    if disturbance::may_go_by_calm(&of_calm, calm.len(), case.trials.len()) {
        return of_calm;
    }
    // A disturbance can only slow commits, so a rule that is met in spite of one is met.
    match against_rule(&case.trials.iter().collect::<Vec<_>>()) {
        answer @ (Answer::Met | Answer::CannotTell(Doubt::TooShort)) => answer,
        _ => Answer::CannotTell(Doubt::Disturbed(disturbance)),
    }
}

/// Judges a volume by the worse of its commits: from one writer flat out, and paced. `standstills` are those of its
/// device throughout the run, which sees a rare stall far more surely than a few seconds of commits do.
pub fn judge(flat_out: Commits, paced: Option<Commits>, standstills: &Standstills) -> Answer {
    let of_paced = paced.map_or(Answer::CannotTell(Doubt::TooShort), judge_case);
    let answers = [judge_case(flat_out), of_paced, standstills.against_commit_rule()];
    if answers.contains(&Answer::Failed) {
        return Answer::Failed;
    }
    answers.into_iter().find(|answer| *answer != Answer::Met).unwrap_or(Answer::Met)
}

/// A record from before commits were paced keeps the rule that it was made under: a bare p99, from one writer.
pub fn judge_unpaced(case: &Case, record: &Record) -> Answer {
    let Some(latency) = case.known_latency() else { return Answer::CannotTell(Doubt::TooShort) };
    // If half of the commits are too slow, no p99 is needed.
    if latency.p99_us.unwrap_or(latency.p50_us) < WAL_P99_US {
        return if latency.p99_us.is_some() { Answer::Met } else { Answer::CannotTell(Doubt::TooShort) };
    }
    match disturbance::calm(&case.trials, record) {
        (calm, Some(disturbance)) if 2 * calm.len() < case.trials.len() => {
            Answer::CannotTell(Doubt::Disturbed(disturbance))
        }
        _ => Answer::Failed,
    }
}

/// The cases that a run of `commit` gives a verdict on: its first way of committing, in each directory.
pub fn first_way_in_each_directory(cases: &[Case]) -> Vec<usize> {
    let Some(first) = cases.first().and_then(|first| first.settings.commit()) else { return Vec::new() };
    let is_like_first =
        |own: &CommitSettings| CommitSettings { directory: first.directory.clone(), ..own.clone() } == *first;
    select::those(cases, |case| case.settings.commit().is_some_and(is_like_first))
}

/// The paced commits that a run of `commit` made in the same way as one of its cases.
pub fn paced_beside<'a>(record: &'a Record, flat_out: &Case) -> Option<Commits<'a>> {
    record
        .parts_that_are(Part::PacedCommits)
        .find_map(|part| part.cases.iter().find(|paced| paced.settings == flat_out.settings).map(|paced| (paced, part)))
}

/// A p99 in µs, with its interval.
pub struct P99 {
    /// `None` if the commits were too few to have one.
    pub value: Option<f64>,
    pub interval: Interval<f64>,
}

/// The worse p99 of commits from one writer flat out, and of paced ones.
pub fn worse_p99(flat_out: &Case, paced: Option<&Case>) -> P99 {
    let mut values = Vec::new();
    let mut lows = Vec::new();
    let mut highs = Vec::new();
    for case in [Some(flat_out), paced].into_iter().flatten() {
        let interval = p99_interval(&case.trials.iter().collect::<Vec<_>>());
        values.push(case.known_latency().and_then(|latency| latency.p99_us));
        lows.push(interval.low);
        highs.push(interval.high);
    }
    // Either case shows that the worse p99 is at least so much, but it takes both to show that it is no more.
    let worst = |all: &[Option<f64>]| all.iter().flatten().copied().reduce(f64::max);
    let low = worst(&lows);
    let high = if highs.contains(&None) { None } else { worst(&highs) };
    // The p99 of one case is not the worse one if the other, which has none, is already known to be above it.
    let value = worst(&values).filter(|&value| !values.contains(&None) || low.is_none_or(|low| value >= low));
    P99 { value, interval: Interval { low, high } }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meter::LatencyMeter;

    fn commits(count: u64, slow_share: f64, random: &mut fastrand::Rng) -> Answer {
        let mut meter = LatencyMeter::default();
        for _ in 0..count {
            meter.record(if random.f64() < slow_share { 30_000_000 } else { 2_000_000 });
        }
        against_rule(&[&Trial { latency: meter.summary(), histogram: meter.packed(), ..Trial::default() }])
    }

    #[test]
    fn a_disk_with_2_percent_of_slow_commits_does_not_pass_however_few_are_made() {
        let random = &mut fastrand::Rng::with_seed(1);
        for count in [300, 400, 600, 1500] {
            let passed = (0..300).filter(|_| commits(count, 0.02, random) == Answer::Met).count();
            assert!(passed <= 1, "{passed} of 300 passed on {count} commits");
        }
        assert_eq!(commits(3000, 0.02, random), Answer::Failed);
    }

    #[test]
    fn it_takes_368_quick_commits_to_pass_and_two_slow_ones_to_fail() {
        let random = &mut fastrand::Rng::with_seed(1);
        assert_eq!([367, 368].map(|count| commits(count, 0.0, random).met()), [None, Some(true)]);
        assert_eq!(commits(2, 1.0, random), Answer::Failed);
    }
}
