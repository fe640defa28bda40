//! Which volume to buy: the cheapest that is fit, and that does what `--require` and `--demand` ask.

use super::candidates::checkup_of;
use super::checkup::{self, Rule};
use super::rules::Load;
use super::strain::mixed_cap;
use super::{demand, forecast};
use crate::record::{
    Abridged, AssuredRates, Candidate, Need, Part, Purchase, Record, RequirementResult, RuleResult, Run,
};
use crate::settings::{Required, Requirement};
use crate::units::{figure, seconds_text};

/// A demand with a smaller share of writes can be held against the reads alone.
const FEW_WRITES: f64 = 0.05;

fn claimed(quote: &Candidate, text: &str) -> RequirementResult {
    let requirement = Requirement::parse(text).ok();
    let measured = match requirement.as_ref().map(|requirement| requirement.figure) {
        Some(Required::MbPerS) => quote.quoted_mb_per_s,
        Some(Required::Iops) => quote.quoted_iops,
        _ => None,
    };
    let met = requirement.zip(measured).is_some_and(|(requirement, value)| requirement.holds_for(value));
    RequirementResult { text: text.into(), met, measured, at_least: None, unsure: false }
}

/// Works out all that needs a checkup's parts. An abridged one keeps what was worked out before they went.
fn judge(candidate: &mut Candidate, run: &Run) {
    let Some(record) = checkup_of(candidate) else {
        // A vendor claims one figure for reads and writes.
        let (iops, mb_per_s) = (candidate.quoted_iops, candidate.quoted_mb_per_s);
        candidate.assured = AssuredRates { iops, write_iops: iops, mb_per_s, write_mb_per_s: mb_per_s };
        candidate.requirements = run.requirements.iter().map(|text| claimed(candidate, text)).collect();
        candidate.fit = None;
        return;
    };
    let mut figures = record.checkup.clone().unwrap_or_default();
    if record.abridged.is_none() {
        figures.scan_seconds = run.table_bytes.and_then(|bytes| forecast::of(record, bytes));
        let requirements = run.requirements.iter().map(|text| checkup::requirement(record, &figures, text)).collect();
        let assured = AssuredRates {
            iops: checkup::assured_rate(record, Load::RandomReads),
            write_iops: checkup::assured_rate(record, Load::RandomWrites),
            mb_per_s: checkup::assured_rate(record, Load::Scan),
            write_mb_per_s: checkup::assured_rate(record, Load::LargeWrites),
        };
        (candidate.requirements, candidate.assured) = (requirements, assured);
    }
    candidate.fit = figures.fit;
}

/// Makes a derived checkup small, so that a comparison can hold a thousand. Only a soak is still needed whole.
pub fn abridge(candidate: &mut Candidate, run: &Run) {
    judge(candidate, run);
    let Some(record) = candidate.record.as_deref_mut() else { return };
    let Some(checkup) = record.checkup.clone() else { return };
    let rates = record.cases.iter().map(|case| case.summary.mb_per_s).collect();
    record.abridged = Some(Abridged { checkup, rates });
    record.parts.retain(|part| part.part == Some(Part::Soak));
    record.parts.shrink_to_fit();
}

fn hold_to_requirements(candidate: &mut Candidate) {
    for result in candidate.requirements.iter().filter(|result| !result.met) {
        // Fitness is asked for in any case, and told by itself.
        let Some(requirement) = Requirement::parse(&result.text).ok().filter(|own| own.figure != Required::Fit) else {
            continue;
        };
        let asked = format!("you require {}", requirement.in_words());
        match result.measured.or(result.at_least).filter(|_| !result.unsure) {
            Some(value) if requirement.figure.is_time() => {
                candidate.shortfalls.push(format!("{asked}, and it takes {}", seconds_text(value)));
            }
            Some(value) => candidate.shortfalls.push(format!("{asked}, and it has {}", figure(value))),
            None => candidate.unknowns.push(format!("{asked}, which it was not shown to have")),
        }
    }
}

fn hold_to_demand(candidate: &mut Candidate, need: &Need, headroom: f64) {
    let rates = candidate.assured;
    let [iops, mb_per_s] = need.with_headroom(headroom);
    for (wanted, unit, reads, writes, write_share) in [
        (iops, "IOPS", rates.iops, rates.write_iops, need.write_share_of_requests),
        (mb_per_s, "MB/s", rates.mb_per_s, rates.write_mb_per_s, need.write_share_of_bytes),
    ] {
        let asked = format!("the demand needs {} {unit}", figure(wanted));
        match (reads, writes.or(reads.filter(|_| write_share < FEW_WRITES))) {
            (Some(reads), Some(writes)) => {
                let can = mixed_cap(reads, writes, write_share);
                if can < wanted {
                    candidate.shortfalls.push(format!("{asked}, and it has {}", figure(can)));
                }
            }
            (Some(_), None) => candidate.unknowns.push(format!("{asked}, and its writes were not measured")),
            (None, _) => candidate.unknowns.push(format!("{asked}, which it was not shown to have")),
        }
    }
}

fn failure(result: &RuleResult) -> Option<String> {
    let measured = result.measured.unwrap_or(0.0);
    Some(match Rule::named(&result.name)? {
        Rule::Errors => "it returned I/O errors".into(),
        Rule::Stalls => format!("it stood still for {}", seconds_text(measured)),
        Rule::Flushes => "a power cut would lose commits".into(),
        Rule::Commits => "commits are too slow".into(),
        Rule::Rate(load) => format!("{} reach only {} {}", load.subject(), figure(measured), load.unit()),
    })
}

/// Why a candidate cannot be recommended, as clauses. The gravest comes first.
pub fn objections(candidate: &Candidate) -> Vec<String> {
    let rules = checkup_of(candidate).and_then(|record| record.checkup.as_ref()).map(|checkup| &checkup.rules);
    let mut clauses: Vec<String> =
        rules.into_iter().flatten().filter(|rule| rule.met == Some(false)).filter_map(failure).collect();
    clauses.extend(candidate.shortfalls.iter().cloned());
    if candidate.fit.is_none() {
        clauses.push(match rules {
            Some(_) => "its checkup could not judge every rule".into(),
            None => "it has had no checkup".into(),
        });
    }
    clauses.extend(candidate.unknowns.iter().cloned());
    clauses
}

/// Whether something shows that it should not be bought. A lack of evidence does not.
pub fn is_ruled_out(candidate: &Candidate) -> bool {
    candidate.fit == Some(false) || !candidate.shortfalls.is_empty()
}

/// The indexes of the candidates: those that suit first, the cheapest first, and at one price the most IOPS first.
pub fn order(all: &[Candidate]) -> Vec<usize> {
    let price = |index: usize| all[index].price_per_month.unwrap_or(f64::INFINITY);
    let iops = |index: usize| all[index].assured.iops.unwrap_or(0.0);
    let mut order: Vec<usize> = (0..all.len()).collect();
    order.sort_by(|&a, &b| {
        all[b].suits().cmp(&all[a].suits()).then(price(a).total_cmp(&price(b))).then(iops(b).total_cmp(&iops(a)))
    });
    order
}

fn choose(all: &[Candidate]) -> Option<Purchase> {
    let index = *order(all).first()?;
    let first = &all[index];
    // Without prices, there is a choice only where one alone will do.
    let is_clear = first.price_per_month.is_some() || all.iter().filter(|one| one.suits()).count() == 1;
    if !first.suits() || !is_clear {
        return None;
    }
    Some(Purchase { label: first.label.clone(), price_per_month: first.price_per_month, candidate: index })
}

pub(super) fn derive(comparison: &mut Record) {
    let headroom = demand::headroom(comparison);
    for candidate in &mut comparison.candidates {
        judge(candidate, &comparison.run);
        (candidate.shortfalls, candidate.unknowns) = (Vec::new(), Vec::new());
        hold_to_requirements(candidate);
        if let Some(need) = &comparison.run.demand {
            hold_to_demand(candidate, need, headroom);
        }
    }
    let all = &comparison.candidates;
    if comparison.run.states_needs() || all.iter().any(|candidate| checkup_of(candidate).is_some()) {
        comparison.purchase = Some(choose(all));
    }
}
