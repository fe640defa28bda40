//! Which changes `advise` proposes, and which of them stand once they have been tried together.

use super::changes::{self, Query, Tried};
use super::server_scan;
use super::warner::Warner;
use crate::record::{Advice, Advised, Code, Part, Record, Together};
use crate::settings::Chosen;

pub const PAGE_COST: &str = "random_page_cost";
/// With fewer trials of a query, one hiccup could pass for harm, or hide it.
const FEWEST_TRIALS: usize = 2;
/// The warnings of a part that cast doubt on the advice, and not only on a rate.
const PASSED_ON: [Code; 2] = [Code::BusyMachine, Code::ReadaheadChanged];

/// The changes to the way that the server reads, each of which gained by itself.
pub fn proposed_for_reading(record: &Record) -> Vec<Chosen> {
    let mut proposed = Vec::new();
    if server_scan::readahead_advice(record).is_some_and(|advice| advice.change)
        && let Some(tune) = record.finished(Part::Readahead)
        && let Some(bytes) = tune.recommendation.as_ref().and_then(|best| best.readahead)
    {
        proposed.push(Chosen::Readahead(bytes));
    }
    if let Some(part) = record.finished(Part::EachChange) {
        proposed.extend(changes::winners(part).into_iter().map(|winner| winner.change));
    }
    proposed
}

pub fn page_cost_advice(record: &Record) -> Option<&Advice> {
    record.finished(Part::Planner)?.advice.iter().find(|advice| advice.setting == PAGE_COST)
}

pub fn proposed(record: &Record) -> Vec<Chosen> {
    let mut proposed = proposed_for_reading(record);
    if let Some(Advice { change: true, value: Some(value), .. }) = page_cost_advice(record) {
        proposed.push(Chosen::server(PAGE_COST, value));
    }
    proposed
}

/// What one try of several changes at once did to each kind of query. `None` if it did not get that far.
pub fn outcome(part: &Record) -> Option<Vec<Tried>> {
    let tried = changes::tried(part);
    let has_enough = part.cases.iter().all(|case| case.trials.len() >= FEWEST_TRIALS);
    (part.complete && has_enough && tried.len() == Query::ALL.len()).then_some(tried)
}

/// The last try of the changes together, if it did no harm. Only its changes are advised.
pub fn accepted(record: &Record) -> Option<(&Record, Vec<Tried>)> {
    let last = record.parts_that_are(Part::Together).last()?;
    let tried = outcome(last)?;
    (!tried.iter().any(Tried::harms)).then_some((last, tried))
}

/// The harm that the changes did in the last try that had this one among them.
pub fn harm_beside_others(record: &Record, change: &Chosen) -> Option<Tried> {
    let tries = record.parts_that_are(Part::Together).filter_map(outcome);
    let last = tries.filter(|tried| tried[0].changes.contains(change)).last()?;
    last.into_iter().find(Tried::harms)
}

/// The changes that are left without the one whose absence helped most.
pub fn without_the_harmful(all_but_one: &Record) -> Option<Vec<Chosen>> {
    let tried = changes::tried(all_but_one);
    Some(tried.into_iter().max_by(|a, b| a.gap.ratio.total_cmp(&b.gap.ratio))?.changes)
}

pub fn standing(record: &Record) -> Vec<Chosen> {
    accepted(record).map(|(_, tried)| tried[0].changes.clone()).unwrap_or_default()
}

pub fn of(record: &Record) -> Advised {
    let standing = standing(record);
    let withdrawn = proposed(record).into_iter().filter(|change| !standing.contains(change));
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

/// The run has no cases of its own, so it shows the first warning of each kind that matters from its parts.
pub(super) fn pass_on_warnings(record: &Record, warner: &mut Warner) {
    let cases = || record.parts.iter().flat_map(|part| &part.cases).filter(|case| !case.is_screening());
    for code in PASSED_ON {
        warner.warnings.extend(cases().flat_map(|case| &case.warnings).find(|warning| warning.code == code).cloned());
    }
}
