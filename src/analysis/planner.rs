//! Judges each `random_page_cost` by the plans that it leads to.

use super::ranking::{against, versus};
use crate::record::{Case, PlannerChoice, Record, Role, TriedCost};
use crate::settings::{KeyRange, QueryPlan, Task};
use crate::stats::{self, Comparison};

pub const DEFAULT_COST: f64 = 4.0;
pub const CONCURRENCY: &str = "effective_io_concurrency";
/// Worst slowdowns within this factor are as good as each other.
const AS_GOOD: f64 = 1.25;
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
    let stands_for = |case: &&Case| match case.settings.task() {
        Some(Task::Range { rows, plan }) if plan == wanted_plan => {
            plan == QueryPlan::Sequential
                || rows == wanted
                || (rows.keys == wanted.keys && rows.share < wanted.share && was_cancelled(case))
        }
        _ => false,
    };
    record.playing(Role::ForcedPlan).filter(stands_for).last()
}

fn fastest_seconds(record: &Record, rows: KeyRange) -> Option<f64> {
    PLANS.into_iter().try_fold(f64::INFINITY, |least, plan| Some(least.min(seconds(timing(record, rows, plan)?)?)))
}

pub fn plan_at(choice: &PlannerChoice, cost: f64) -> Option<QueryPlan> {
    choice.plans.iter().find(|(tried, _)| *tried == cost).map(|&(_, plan)| plan)
}

/// The query that suffers most under a cost, with the case of its plan, and its slowdown.
fn worst<'a>(record: &'a Record, cost: f64) -> Option<(&'a PlannerChoice, &'a Case, f64)> {
    let slowdown = |choice: &'a PlannerChoice| {
        let case = timing(record, choice.rows, plan_at(choice, cost)?)?;
        Some((choice, case, seconds(case)? / fastest_seconds(record, choice.rows)?))
    };
    choices(record).iter().map(slowdown).collect::<Option<Vec<_>>>()?.into_iter().max_by(|a, b| a.2.total_cmp(&b.2))
}

pub fn tried(record: &Record) -> Vec<TriedCost> {
    let judge = |&(cost, _): &(f64, QueryPlan)| {
        let (_, case, worst_slowdown) = worst(record, cost)?;
        Some(TriedCost { random_page_cost: cost, worst_slowdown, at_least: was_cancelled(case) })
    };
    choices(record).first().iter().flat_map(|choice| &choice.plans).filter_map(judge).collect()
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

/// For the query that suffers most under the default: the cases of its plans under `cost`, and under the default.
pub fn deciding_pair(record: &Record, cost: f64) -> Option<[&Case; 2]> {
    let (choice, under_default, _) = worst(record, DEFAULT_COST)?;
    Some([timing(record, choice.rows, plan_at(choice, cost)?)?, under_default])
}

pub fn concurrency_of(case: &Case) -> Option<&String> {
    case.settings.query()?.server.get(CONCURRENCY)
}

/// The case of the server's own `effective_io_concurrency`, and each other case against it.
pub fn concurrencies(record: &Record) -> Option<(&Case, Vec<(&Case, Comparison)>)> {
    let (all, now): (Vec<&Case>, _) =
        (record.playing(Role::Concurrency).collect(), record.server.as_ref()?.settings.get(CONCURRENCY));
    let present = *all.iter().find(|case| concurrency_of(case) == now)?;
    Some((present, all.iter().zip(against(present, &all)).filter_map(|(&case, gap)| Some((case, gap?))).collect()))
}

/// The least value that beat the present one by nearly as much as any did; or else the present one.
pub fn best_concurrency(record: &Record) -> Option<(&Case, Option<Comparison>)> {
    let (present, mut others) = concurrencies(record)?;
    others.retain(|(_, gap)| gap.faster());
    let most = others.iter().map(|(_, gap)| gap.ratio).fold(1.0, f64::max);
    Some(
        others
            .into_iter()
            .find(|(_, gap)| gap.ratio >= 0.9 * most)
            .map_or((present, None), |(case, gap)| (case, Some(gap))),
    )
}

/// The cases to run again. When it is `late`, only those that the advice is tested on.
pub fn open_cases(record: &Record, precision: f64, late: bool) -> Vec<usize> {
    let pair =
        suggestion(&tried(record)).filter(|&cost| cost != DEFAULT_COST).and_then(|cost| deciding_pair(record, cost));
    let unsure = |gap: Option<Comparison>| gap.is_some_and(|gap| !gap.is_firm());
    let pair = pair.filter(|[case, baseline]| unsure(versus(case, baseline)));
    let concurrency = concurrencies(record).is_some_and(|(_, others)| others.iter().any(|(_, gap)| unsure(Some(*gap))));
    let is_open = |case: &Case| {
        let (trials, imprecise) = (
            case.trials.len(),
            !case.estimate(|trial| Some(trial.seconds)).is_some_and(|time| time.is_within(precision)),
        );
        match (case.role(), case.settings.task()) {
            _ if pair.is_some_and(|pair| pair.iter().any(|own| std::ptr::eq(*own, case))) => trials < 30,
            (Some(Role::Concurrency), _) => concurrency && trials < 12,
            // A plan that is far from the fastest need not be known closely.
            (_, Some(Task::Range { rows, .. })) => {
                let close =
                    seconds(case).zip(fastest_seconds(record, rows)).is_some_and(|(own, least)| own < 3.0 * least);
                !late && close && imprecise && trials < 5
            }
            _ => trials < 3,
        }
    };
    (0..record.cases.len()).filter(|&index| is_open(&record.cases[index])).collect()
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
