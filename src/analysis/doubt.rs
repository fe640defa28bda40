//! Why a comparison is undecided, and the budget that would settle it.

use crate::record::{Case, Code, Record};
use crate::stats;
use std::time::Duration;

/// With fewer trials than this, even a steady machine leaves a wide interval.
const FEW_TRIALS: usize = 4;

/// A run whose record does not say how long it took spent about half as long again between its trials as in them.
const RUN_OVER_TRIALS: f64 = 1.5;
/// A budget that is suggested is at least this many times the one that failed, or it would hardly differ.
const LEAST_RAISE: f64 = 1.5;

/// The round budgets that are suggested, in seconds. Past the last, a longer run is no remedy.
const BUDGETS: [u64; 13] = [10, 20, 30, 60, 120, 180, 300, 600, 1200, 1800, 3600, 7200, 14_400];

/// Why two cases could not be told apart, in words that go before `to be sure`.
pub fn reason(cases: [&Case; 2]) -> &'static str {
    if cases.iter().any(|case| case.trials.len() < 2) {
        "one trial is too few"
    } else if cases.iter().any(|case| case.warns(Code::BusyMachine)) {
        "the machine was too busy"
    } else if cases.iter().any(|case| case.trials.len() < FEW_TRIALS) {
        "there were too few trials"
    } else {
        "the trials varied too much"
    }
}

/// The seconds that a run like `record` would need to decide between two series of scores.
pub fn seconds_needed(record: &Record, scores: [&[f64]; 2], paired: bool) -> Option<f64> {
    let in_trials: f64 = record.trials().map(|trial| trial.seconds).sum();
    let spent = record.run.measuring_seconds.unwrap_or(RUN_OVER_TRIALS * in_trials);
    let needed = spent * stats::shortfall(scores[0], scores[1], paired)?;
    Some(needed.max(LEAST_RAISE * record.run.budget_seconds.unwrap_or(0.0)))
}

/// A sentence that starts with `subject`, such as `A run`.
pub fn remedy(subject: &str, record: &Record, seconds: f64) -> String {
    let instead = if record.run.precision.is_none() { " and no --repeat" } else { "" };
    match BUDGETS.into_iter().find(|&budget| budget as f64 >= seconds) {
        Some(budget) => {
            let budget = humantime::format_duration(Duration::from_secs(budget));
            format!("{subject} with --budget {budget}{instead} should settle it.")
        }
        None if record.cases.iter().any(|case| case.trials.len() < FEW_TRIALS) => {
            "Shorter trials (--time) and more of them should settle it.".into()
        }
        None => "Even a --budget of hours would not settle it, so measure when the machine is quiet.".into(),
    }
}
