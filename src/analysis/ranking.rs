//! Sets cases against each other, each by its headline figure.

use super::summary::read_from_storage;
use crate::record::{Case, Figure, Record};
use crate::settings::Task;
use crate::stats::{self, Comparison};
use std::collections::BTreeMap;

/// One planned comparison within a run, which needs no correction.
pub fn versus(case: &Case, baseline: &Case) -> Option<Comparison> {
    versus_by(Figure::headline(&baseline.settings), case, baseline)
}

/// The scores of the rounds that both took part in.
pub fn pairs(figure: Figure, case: &Case, baseline: &Case) -> Vec<(f64, f64)> {
    let by_round = |case: &Case| -> BTreeMap<u32, f64> {
        let scores = case.trials.iter().filter_map(|trial| Some((trial.round?, figure.score((figure.of)(trial)?))));
        scores.filter(|(_, score)| score.is_finite()).collect()
    };
    let theirs = by_round(baseline);
    by_round(case).into_iter().filter_map(|(round, own)| Some((own, *theirs.get(&round)?))).collect()
}

pub fn versus_by(figure: Figure, case: &Case, baseline: &Case) -> Option<Comparison> {
    stats::compare_open_ended(&pairs(figure, case, baseline))
        .or_else(|| stats::compare(&case.scores_by(figure), &baseline.scores_by(figure)))
}

/// Each case against `baseline`, corrected as one family. The baseline itself gets `None`.
pub fn against(baseline: &Case, cases: &[&Case]) -> Vec<Option<Comparison>> {
    against_by(Figure::headline(&baseline.settings), baseline, cases)
}

pub fn against_by(figure: Figure, baseline: &Case, cases: &[&Case]) -> Vec<Option<Comparison>> {
    let compare = |&case: &&Case| versus_by(figure, case, baseline).filter(|_| !std::ptr::eq(case, baseline));
    let mut family: Vec<_> = cases.iter().map(compare).collect();
    stats::correct(family.iter_mut().flatten());
    family
}

/// The case that does best against `baseline`: of those that beat it, or else of all the others.
pub fn challenger<'a>(baseline: &Case, cases: &[&'a Case]) -> Option<(&'a Case, Comparison)> {
    challenger_by(Figure::headline(&baseline.settings), baseline, cases)
}

pub fn challenger_by<'a>(figure: Figure, baseline: &Case, cases: &[&'a Case]) -> Option<(&'a Case, Comparison)> {
    let gaps = cases.iter().zip(against_by(figure, baseline, cases)).filter_map(|(&case, gap)| Some((case, gap?)));
    gaps.max_by(|a, b| a.1.faster().cmp(&b.1.faster()).then(a.1.ratio.total_cmp(&b.1.ratio)))
}

/// The other cases that were not shown to be slower than `leader`, each against it.
pub fn rivals<'a>(leader: &Case, cases: &[&'a Case]) -> Vec<(&'a Case, Comparison)> {
    let others = cases.iter().copied().filter(|&case| !std::ptr::eq(case, leader));
    let gaps = others.filter_map(|case| Some((case, versus(case, leader)?.picked_among(cases.len()))));
    gaps.filter(|(_, gap)| !gap.slower()).collect()
}

/// The score by which a setting is chosen. The median keeps one trial that met a burst credit from
/// winning; the mean is steadier otherwise.
pub fn cautious_score(case: &Case) -> Option<f64> {
    let scores = case.scores();
    Some(stats::mean(&scores)?.min(stats::median(&scores)?))
}

/// A case that settled early missed any later change in the machine's speed, so each is set against the
/// one that ran longest, over the rounds that they shared.
pub fn best_of<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Option<&'a Case> {
    let cases: Vec<&Case> = cases.into_iter().collect();
    let longest = cases.iter().max_by_key(|case| case.scores().len())?;
    let scored = cases.iter().filter_map(|&case| Some((case, versus(case, longest)?.ratio)));
    scored.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(case, _)| case)
}

pub fn best(record: &Record) -> Option<usize> {
    let counts = |case: &&Case| match case.settings.task() {
        Some(Task::Updates { .. }) => true,
        Some(Task::Range { .. }) => false,
        _ => !case.is_screening() && (case.settings.writes() || read_from_storage(case)),
    };
    let best = best_of(record.cases.iter().filter(counts))?;
    record.cases.iter().position(|case| std::ptr::eq(case, best))
}
