//! `page-cost --scratch`: the settings that were tried on a planner.

use super::common::{Answer, Contest};
use crate::analysis::advice::{weigh, with_sql};
use crate::analysis::planner::{self, CONCURRENCY, DEFAULT_COST, concurrency_of};
use crate::analysis::words::times;
use crate::record::{Finding, Record, TriedCost};
use crate::stats::Comparison;

/// The value that is often set for SSDs.
const COMMON_COST: f64 = 1.1;

fn slowdown(tried: &[TriedCost], cost: f64) -> Option<String> {
    let cost = tried.iter().find(|tried| tried.random_page_cost == cost)?;
    Some(format!("{}{}", if cost.at_least { "over " } else { "" }, times(cost.worst_slowdown)))
}

pub fn answer(record: &Record, answer: &mut Answer) -> Option<()> {
    if let Some(cost) = &record.page_cost
        && let Some(suggested) = cost.suggested
    {
        page_cost(record, &cost.tried, suggested, answer);
        concurrency(record, answer);
    }
    super::page_cost::ratio(record, answer);
    Some(())
}

fn page_cost(record: &Record, tried: &[TriedCost], suggested: f64, answer: &mut Answer) -> Option<()> {
    let (now, then) = (slowdown(tried, DEFAULT_COST)?, slowdown(tried, suggested)?);
    let range = planner::best_range(tried)?;
    let [case, baseline] = planner::deciding_pair(record, suggested)?.map(|index| &record.cases[index]);
    let contest = if suggested == DEFAULT_COST { None } else { Contest::between(record, case, baseline) };
    let (code, text) = match contest {
        None => (
            "page-cost-keep",
            format!(
                "Use the default random_page_cost, 4. The planner's worst choice then takes {now} as long as the best plan, and no other value does clearly better."
            ),
        ),
        Some(contest) if contest.gap.faster() => (
            "page-cost-change",
            format!(
                "Set random_page_cost to {suggested}. The planner's worst choice then takes {then} as long as the best plan, against {now} at the default of 4."
            ),
        ),
        Some(contest) => (
            "page-cost-keep",
            format!(
                "Keep random_page_cost at 4 for now. At {suggested}, the planner's worst choice seems to take {then} as long as the best plan, against {now}{}",
                contest.ending()
            ),
        ),
    };
    answer
        .say(Finding::new(code, text).with("suggested", suggested).with("versus", contest.map(|contest| contest.gap)));
    if let Some(common) = slowdown(tried, COMMON_COST)
        && common != then
    {
        let text = format!("At {COMMON_COST}, which is often set for SSDs, the worst choice takes {common} as long.");
        answer.say(Finding::new("page-cost-common", text));
    }
    if let [first, .., last] = range {
        let (low, high) = (first.random_page_cost, last.random_page_cost);
        let text = format!("Values from {low} to {high} do about equally well on cold data.");
        answer.say(Finding::new("page-cost-range", text).with("low", low).with("high", high));
    }
    let gap = contest.map_or(Comparison::untested(1.0), |contest| contest.gap);
    let mut advice = weigh("random_page_cost", Some(DEFAULT_COST.to_string()), suggested.to_string(), Some(gap));
    if advice.change {
        advice = with_sql(advice, &suggested.to_string());
        advice.note = Some("That gain is on the query that the default planned worst, with seq_page_cost at 1. Tables that are mostly cached need a lower value.".into());
    }
    answer.advice.push(advice);
    Some(())
}

fn concurrency(record: &Record, answer: &mut Answer) -> Option<()> {
    let (present, others) = planner::concurrencies(record)?;
    let (best, gain) = planner::best_concurrency(record)?;
    let (now, value) = (concurrency_of(present)?, concurrency_of(best)?);
    let text = match gain {
        Some(gain) => {
            format!("Set {CONCURRENCY} to {value}. Bitmap scans then run {} as fast as at {now}.", times(gain.ratio))
        }
        None if others.iter().all(|(_, gap)| gap.is_decided()) => {
            format!("Use the default {CONCURRENCY}, {now}. No other value speeds up bitmap scans.")
        }
        None => format!("Use the default {CONCURRENCY}, {now}. No other value was shown to speed up bitmap scans."),
    };
    let has_workers = record.server.as_ref()?.settings.get("io_method").is_some_and(|method| method == "worker");
    let workers = " The I/O workers limit how many reads are in flight; `seqscan advise` tries more of them.";
    let text = if has_workers && gain.is_none() { text + workers } else { text };
    answer.say(Finding::new("io-concurrency", text).with("value", value).with("versus", gain));
    let advice = weigh(CONCURRENCY, Some(now.clone()), value.clone(), gain.or(Some(Comparison::untested(1.0))));
    answer.advice.push(if advice.change { with_sql(advice, value) } else { advice });
    Some(())
}
