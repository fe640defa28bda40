//! Which changes `advise` proposes, and which of them stand once they have been tried together.

use super::changes::{self, Query, Tried};
use super::warner::Warner;
use super::{planner, server_scan};
use crate::record::{Advice, Advised, Code, Part, Record, Together};
use crate::settings::Chosen;

pub const PAGE_COST: &str = "random_page_cost";
/// With fewer trials of a query, one hiccup could pass for harm, or hide it.
const FEWEST_TRIALS: usize = 2;
/// Any other page cost slows some query a little, since the plans change at other ranges. This much is harm.
const HARMFUL_PLAN: f64 = 1.5;
/// A change is to blame for a harm only if its absence made the query at least this many times as fast.
const CURE: f64 = 1.05;

/// The changes to the way that the server reads that gained by themselves.
pub fn winners(record: &Record) -> Vec<Chosen> {
    let mut winners = Vec::new();
    if server_scan::readahead_advice(record).is_some_and(|advice| advice.change)
        && let Some(tune) = record.finished(Part::Readahead)
        && let Some(bytes) = tune.recommendation.as_ref().and_then(|best| best.readahead)
    {
        winners.push(Chosen::Readahead(bytes));
    }
    if let Some(part) = record.finished(Part::EachChange) {
        winners.extend(changes::winners(part).into_iter().map(|winner| winner.change));
    }
    winners
}

pub fn has_enough_trials(part: &Record) -> bool {
    part.complete && part.cases.iter().all(|case| case.trials.len() >= FEWEST_TRIALS)
}

/// The change that the baseline of a comparison had, and its other case lacked.
fn left_out(part: &Record, tried: &Tried) -> Option<Chosen> {
    let all = part.cases[tried.baseline].settings.query()?.chosen();
    all.into_iter().find(|change| !tried.changes.contains(change))
}

/// Whether no query was the worse for lacking this change, while it had the others.
pub fn is_needless(record: &Record, change: &Chosen) -> bool {
    record.parts_that_are(Part::WithoutOne).filter(|part| has_enough_trials(part)).any(|part| {
        let tried = changes::tried(part);
        tried.first().and_then(|first| left_out(part, first)).as_ref() == Some(change)
            && !tried.iter().any(Tried::harms)
    })
}

pub fn proposed_for_reading(record: &Record) -> Vec<Chosen> {
    winners(record).into_iter().filter(|change| !is_needless(record, change)).collect()
}

pub fn page_cost_advice(record: &Record) -> Option<&Advice> {
    record.finished(Part::Planner)?.advice.iter().find(|advice| advice.setting == PAGE_COST)
}

/// How many times as long the query that suffers most takes under the suggested page cost as under the default.
pub fn page_cost_loss(record: &Record) -> Option<f64> {
    let part = record.finished(Part::Planner)?;
    planner::greatest_loss(part, part.page_cost.as_ref()?.suggested?)
}

pub fn page_cost_harms(record: &Record) -> bool {
    page_cost_loss(record).is_some_and(|loss| loss >= HARMFUL_PLAN)
}

pub fn proposed(record: &Record) -> Vec<Chosen> {
    let mut proposed = proposed_for_reading(record);
    if let Some(Advice { change: true, value: Some(value), .. }) = page_cost_advice(record)
        && !page_cost_harms(record)
    {
        proposed.push(Chosen::server(PAGE_COST, value));
    }
    proposed
}

/// What one try of several changes at once did to each kind of query. `None` if it did not get that far.
pub fn outcome(part: &Record) -> Option<Vec<Tried>> {
    let tried = changes::tried(part);
    (has_enough_trials(part) && tried.len() == Query::ALL.len()).then_some(tried)
}

/// The last try of the changes together, if it did no harm. Only its changes are advised.
pub fn accepted(record: &Record) -> Option<(&Record, Vec<Tried>)> {
    let last = record.parts_that_are(Part::Together).last()?;
    let tried = outcome(last)?;
    (!tried.iter().any(Tried::harms)).then_some((last, tried))
}

/// The harm that the changes did in the last try that had this one among them, with the record of that try.
pub fn harm_beside_others<'a>(record: &'a Record, change: &Chosen) -> Option<(&'a Record, Tried)> {
    let tries = record.parts_that_are(Part::Together).filter_map(|part| Some((part, outcome(part)?)));
    let (part, last) = tries.filter(|(_, tried)| tried[0].changes.contains(change)).last()?;
    Some((part, last.into_iter().find(Tried::harms)?))
}

/// The change whose absence helped most, if that of any did.
pub fn culprit(all_but_one: &Record) -> Option<Chosen> {
    let best = changes::tried(all_but_one).into_iter().max_by(|a, b| a.gap.ratio.total_cmp(&b.gap.ratio))?;
    if best.gap.ratio >= CURE { left_out(all_but_one, &best) } else { None }
}

/// Whether a harm was traced to this change, or it was the only one that could have done it.
pub fn is_to_blame(record: &Record, change: &Chosen, harm: &Tried) -> bool {
    harm.changes.iter().all(|other| other == change || other.name() == PAGE_COST)
        || record.parts_that_are(Part::AllButOne).any(|part| culprit(part).as_ref() == Some(change))
}

pub fn standing(record: &Record) -> Vec<Chosen> {
    accepted(record).map(|(_, tried)| tried[0].changes.clone()).unwrap_or_default()
}

pub fn of(record: &Record) -> Advised {
    let standing = standing(record);
    let mut gained = winners(record);
    if let Some(Advice { change: true, value: Some(value), .. }) = page_cost_advice(record) {
        gained.push(Chosen::server(PAGE_COST, value));
    }
    let withdrawn = gained.into_iter().filter(|change| !standing.contains(change));
    let mut advised =
        Advised { withdrawn: withdrawn.map(|change| change.name().into()).collect(), ..Advised::default() };
    if let Some((part, tried)) = accepted(record) {
        let on = |query| tried.iter().find(|tried| tried.query == query).map(|tried| tried.gap);
        advised.together = Together { scan: on(Query::Scan), bitmap: on(Query::Bitmap), index: on(Query::Index) };
        if let Some(settings) = part.cases[tried[0].case].settings.query() {
            advised.settings = settings.server.clone();
        }
    }
    let mut readahead = server_scan::readahead_advice(record);
    if let Some(advice) = &mut readahead {
        advice.change = standing.iter().any(|change| matches!(change, Chosen::Readahead(_)));
    }
    advised.postgres = server_scan::of(record, readahead.as_ref());
    advised
}

/// The run has no cases of its own, so it shows the first warning of each kind that casts doubt on its advice.
pub(super) fn pass_on_warnings(record: &Record, warner: &mut Warner) {
    let cases = || record.parts.iter().flat_map(|part| &part.cases).filter(|case| !case.is_screening());
    for code in [Code::BusyMachine, Code::ReadaheadChanged, Code::ShortSample, Code::SparseData] {
        warner.warnings.extend(cases().flat_map(|case| &case.warnings).find(|warning| warning.code == code).cloned());
    }
}
