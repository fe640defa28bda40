//! Judges each `random_page_cost` by the plans that it leads to.

use super::ranking::{against, versus};
use super::select;
use crate::record::{Case, PlannerChoice, Record, Role, TriedCost};
use crate::settings::{KeyRange, QueryPlan, Task};
use crate::stats::{self, Comparison};

pub const DEFAULT_COST: f64 = 4.0;
pub const CONCURRENCY: &str = "effective_io_concurrency";
/// Worst slowdowns within this factor are as good as each other.
const AS_GOOD: f64 = 1.25;
/// A concurrency with this share of the largest gain leaves nothing worth having.
const NEARLY_ALL: f64 = 0.9;
/// A plan that takes this many times as long as the fastest need not be known closely.
const FAR_BEHIND: f64 = 3.0;
/// The most trials that each kind of case gets. The more the advice rests on it, the more it may have.
const TRIALS_OF_DECIDING_PLANS: usize = 30;
const TRIALS_OF_CONCURRENCY: usize = 12;
const TRIALS_OF_OTHER_PLANS: usize = 5;
const TRIALS_OF_RAW_READS: usize = 3;
const PLANS: [QueryPlan; 3] = [QueryPlan::Sequential, QueryPlan::Index, QueryPlan::Bitmap];

pub fn choices(record: &Record) -> &[PlannerChoice] {
    record.server.as_ref().map_or(&[], |server| &server.choices)
}

pub fn was_cancelled(case: &Case) -> bool {
    case.trials.iter().any(|trial| trial.server().is_some_and(|server| server.timed_out))
}

pub fn seconds(case: &Case) -> Option<f64> {
    stats::median(&case.values(|trial| Some(trial.seconds))).filter(|&seconds| seconds > 0.0)
}

/// The case that times a plan for a query. One sequential scan stands for all, and a cancelled plan for those
/// with more rows.
pub fn timing(record: &Record, wanted: KeyRange, wanted_plan: QueryPlan) -> Option<&Case> {
    Some(&record.cases[timing_index(record, wanted, wanted_plan)?])
}

fn timing_index(record: &Record, wanted: KeyRange, wanted_plan: QueryPlan) -> Option<usize> {
    let stands_for = |case: &Case| match case.settings.task() {
        Some(Task::Range { rows, plan }) if plan == wanted_plan => {
            plan == QueryPlan::Sequential
                || rows == wanted
                || (rows.keys == wanted.keys && rows.share < wanted.share && was_cancelled(case))
        }
        _ => false,
    };
    record.cases.iter().rposition(|case| case.is(Role::ForcedPlan) && stands_for(case))
}

fn fastest_seconds(record: &Record, rows: KeyRange) -> Option<f64> {
    let mut least = f64::INFINITY;
    for plan in PLANS {
        least = least.min(seconds(timing(record, rows, plan)?)?);
    }
    Some(least)
}

pub fn plan_at(choice: &PlannerChoice, cost: f64) -> Option<QueryPlan> {
    choice.plans.iter().find(|(tried, _)| *tried == cost).map(|&(_, plan)| plan)
}

/// How one query fares under a cost.
struct Outcome<'a> {
    choice: &'a PlannerChoice,
    /// The index of the case that times the plan which the planner chose.
    case: usize,
    /// The time of that plan over the time of the fastest.
    slowdown: f64,
}

/// The query that suffers most under a cost. It is known only when every query has been timed.
fn worst(record: &Record, cost: f64) -> Option<Outcome<'_>> {
    let mut outcomes = Vec::new();
    for choice in choices(record) {
        let case = timing_index(record, choice.rows, plan_at(choice, cost)?)?;
        let slowdown = seconds(&record.cases[case])? / fastest_seconds(record, choice.rows)?;
        outcomes.push(Outcome { choice, case, slowdown });
    }
    outcomes.into_iter().max_by(|a, b| a.slowdown.total_cmp(&b.slowdown))
}

pub fn tried(record: &Record) -> Vec<TriedCost> {
    // Every query was planned under the same costs, so the first lists them all.
    let Some(first) = choices(record).first() else { return Vec::new() };
    let mut tried = Vec::new();
    for &(cost, _) in &first.plans {
        if let Some(worst) = worst(record, cost) {
            let at_least = was_cancelled(&record.cases[worst.case]);
            tried.push(TriedCost { random_page_cost: cost, worst_slowdown: worst.slowdown, at_least });
        }
    }
    tried
}

/// The time of the plan that `cost` leads to over that of the default's plan, for the query where that is most.
pub fn greatest_loss(record: &Record, cost: f64) -> Option<f64> {
    let mut greatest: f64 = 1.0;
    for choice in choices(record) {
        let at = |cost| seconds(timing(record, choice.rows, plan_at(choice, cost)?)?);
        greatest = greatest.max(at(cost)? / at(DEFAULT_COST)?);
    }
    Some(greatest)
}

/// The run of costs that are as good as the best.
pub fn best_range(tried: &[TriedCost]) -> Option<&[TriedCost]> {
    let least = tried.iter().map(|cost| cost.worst_slowdown).reduce(f64::min)?;
    tried
        .split(|cost| cost.worst_slowdown > AS_GOOD * least)
        .find(|run| run.iter().any(|cost| cost.worst_slowdown == least))
}

/// The default if that is as good as any, and otherwise the middle of the best range.
pub fn suggestion(tried: &[TriedCost]) -> Option<f64> {
    let range = best_range(tried)?;
    let least = range.iter().map(|cost| cost.worst_slowdown).reduce(f64::min)?;
    let default_will_do =
        tried.iter().any(|cost| cost.random_page_cost == DEFAULT_COST && cost.worst_slowdown <= AS_GOOD * least);
    Some(if default_will_do { DEFAULT_COST } else { range[(range.len() - 1) / 2].random_page_cost })
}

/// Takes the query that suffers most under the default, and gives the indexes of the cases that time its plan under
/// `cost` and its plan under the default.
pub fn deciding_pair(record: &Record, cost: f64) -> Option<[usize; 2]> {
    let worst = worst(record, DEFAULT_COST)?;
    Some([timing_index(record, worst.choice.rows, plan_at(worst.choice, cost)?)?, worst.case])
}

pub fn concurrency_of(case: &Case) -> Option<&String> {
    case.settings.query()?.server.get(CONCURRENCY)
}

/// The case of the server's own `effective_io_concurrency`, and each other case against it.
pub fn concurrencies(record: &Record) -> Option<(&Case, Vec<(usize, Comparison)>)> {
    let all = select::those(&record.cases, |case| case.is(Role::Concurrency));
    let now = record.server.as_ref()?.settings.get(CONCURRENCY);
    let present = *all.iter().find(|&&index| concurrency_of(&record.cases[index]) == now)?;
    Some((&record.cases[present], against(&record.cases, present, &all)))
}

/// The least value that beat the present one by nearly as much as any did; or else the present one.
pub fn best_concurrency(record: &Record) -> Option<(&Case, Option<Comparison>)> {
    let (present, mut others) = concurrencies(record)?;
    others.retain(|(_, gap)| gap.faster());
    let most = others.iter().map(|(_, gap)| gap.ratio).fold(1.0, f64::max);
    match others.into_iter().find(|(_, gap)| gap.ratio >= NEARLY_ALL * most) {
        Some((index, gap)) => Some((&record.cases[index], Some(gap))),
        None => Some((present, None)),
    }
}

/// The pair of cases that a change of the cost would rest on, while their verdict is not yet firm.
fn undecided_pair(record: &Record) -> Option<[usize; 2]> {
    let cost = suggestion(&tried(record))?;
    if cost == DEFAULT_COST {
        return None;
    }
    let [case, baseline] = deciding_pair(record, cost)?;
    let gap = versus(&record.cases[case], &record.cases[baseline])?;
    (!gap.is_firm()).then_some([case, baseline])
}

/// Whether a plan is near enough to the fastest for its time to matter, and that time is not yet known closely.
fn needs_closer_timing(record: &Record, case: &Case, rows: KeyRange, precision: f64) -> bool {
    let (Some(own), Some(least)) = (seconds(case), fastest_seconds(record, rows)) else { return false };
    let is_precise = case.estimate(|trial| Some(trial.seconds)).is_some_and(|time| time.is_within(precision));
    own < FAR_BEHIND * least && !is_precise
}

/// The cases to run again. When it is `late`, a plan runs again only if the advice rests on it.
pub fn open_cases(record: &Record, precision: f64, late: bool) -> Vec<usize> {
    let deciding = undecided_pair(record);
    let concurrency_is_open =
        concurrencies(record).is_some_and(|(_, others)| others.iter().any(|(_, gap)| !gap.is_firm()));
    let mut open = Vec::new();
    for (index, case) in record.cases.iter().enumerate() {
        let trials = case.trials.len();
        let is_open = if deciding.is_some_and(|pair| pair.contains(&index)) {
            trials < TRIALS_OF_DECIDING_PLANS
        } else if case.is(Role::Concurrency) {
            concurrency_is_open && trials < TRIALS_OF_CONCURRENCY
        } else if let Some(Task::Range { rows, .. }) = case.settings.task() {
            !late && trials < TRIALS_OF_OTHER_PLANS && needs_closer_timing(record, case, rows, precision)
        } else {
            trials < TRIALS_OF_RAW_READS
        };
        if is_open {
            open.push(index);
        }
    }
    open
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_middle_of_the_best_range_is_suggested_unless_the_default_is_as_good() {
        let suggested = |slowdowns: [f64; 6]| {
            let cost =
                |(random_page_cost, worst_slowdown)| TriedCost { random_page_cost, worst_slowdown, at_least: false };
            suggestion(&[1.0, 4.0, 15.0, 25.0, 40.0, 80.0].into_iter().zip(slowdowns).map(cost).collect::<Vec<_>>())
        };
        assert_eq!(suggested([30.0, 8.4, 1.25, 1.2, 1.3, 7.0]), Some(25.0));
        assert_eq!(suggested([7.0, 1.2, 1.1, 2.7, 2.7, 9.9]), Some(4.0));
    }
}
