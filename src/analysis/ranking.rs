//! Sets cases against each other, each by its headline figure.
//!
//! A function that takes all the `cases` of a record names some of them by index, and answers with indexes too.

use super::select;
use super::summary::read_from_storage;
use crate::record::{Case, Figure, Record};
use crate::settings::Task;
use crate::stats::{self, Comparison};
use std::collections::BTreeMap;

/// Two ratios that differ by less than this share look the same once they are rounded.
const ROUNDING: f64 = 0.03;

/// One planned comparison within a run, which needs no correction.
pub fn versus(case: &Case, baseline: &Case) -> Option<Comparison> {
    versus_by(Figure::headline(&baseline.settings), case, baseline)
}

fn scores_by_round(figure: Figure, case: &Case) -> BTreeMap<u32, f64> {
    let mut scores = BTreeMap::new();
    for trial in &case.trials {
        let (Some(round), Some(value)) = (trial.round, (figure.of)(trial)) else { continue };
        let score = figure.score(value);
        if score.is_finite() {
            scores.insert(round, score);
        }
    }
    scores
}

/// The scores of the rounds that both took part in.
pub fn pairs(figure: Figure, case: &Case, baseline: &Case) -> Vec<(f64, f64)> {
    let theirs = scores_by_round(figure, baseline);
    scores_by_round(figure, case).into_iter().filter_map(|(round, own)| Some((own, *theirs.get(&round)?))).collect()
}

/// The mean scores of two cases in the rounds that both ran, if their ratio is not that of the cases' overall means.
/// That happens when one case settles early and the machine's speed then changes.
pub fn shared_means_if_different(case: &Case, baseline: &Case) -> Option<[f64; 2]> {
    let figure = Figure::headline(&baseline.settings);
    let (own, theirs): (Vec<f64>, Vec<f64>) = pairs(figure, case, baseline).into_iter().unzip();
    let shared = [stats::mean(&own)?, stats::mean(&theirs)?];
    let overall = stats::mean(&case.scores_by(figure))? / stats::mean(&baseline.scores_by(figure))?;
    ((shared[0] / shared[1] / overall - 1.0).abs() > ROUNDING).then_some(shared)
}

pub fn versus_by(figure: Figure, case: &Case, baseline: &Case) -> Option<Comparison> {
    stats::compare_open_ended(&pairs(figure, case, baseline))
        .or_else(|| stats::compare(&case.scores_by(figure), &baseline.scores_by(figure)))
}

/// Sets each of `among` against `baseline`, and corrects the tests as one family. The baseline itself is left out, as
/// is a case that has no figure.
pub fn against(cases: &[Case], baseline: usize, among: &[usize]) -> Vec<(usize, Comparison)> {
    against_by(Figure::headline(&cases[baseline].settings), cases, baseline, among)
}

fn against_by(figure: Figure, cases: &[Case], baseline: usize, among: &[usize]) -> Vec<(usize, Comparison)> {
    let mut family = Vec::new();
    for &index in among {
        if index != baseline
            && let Some(gap) = versus_by(figure, &cases[index], &cases[baseline])
        {
            family.push((index, gap));
        }
    }
    stats::correct(family.iter_mut().map(|(_, gap)| gap));
    family
}

/// The case that does best against `baseline`. One that was shown to beat it goes before any that was not.
pub fn challenger(cases: &[Case], baseline: usize, among: &[usize]) -> Option<(usize, Comparison)> {
    challenger_by(Figure::headline(&cases[baseline].settings), cases, baseline, among)
}

pub fn challenger_by(figure: Figure, cases: &[Case], baseline: usize, among: &[usize]) -> Option<(usize, Comparison)> {
    let gaps = against_by(figure, cases, baseline, among);
    gaps.into_iter().max_by(|(_, a), (_, b)| a.faster().cmp(&b.faster()).then(a.ratio.total_cmp(&b.ratio)))
}

/// The other cases that were not shown to be slower than `leader`, each against it.
pub fn rivals(cases: &[Case], leader: usize, among: &[usize]) -> Vec<(usize, Comparison)> {
    let mut rivals = Vec::new();
    for &index in among.iter().filter(|&&index| index != leader) {
        let Some(gap) = versus(&cases[index], &cases[leader]) else { continue };
        let gap = gap.picked_among(among.len());
        if !gap.slower() {
            rivals.push((index, gap));
        }
    }
    rivals
}

/// The score by which a setting is chosen. The median keeps one trial that met a burst credit from
/// winning; the mean is steadier otherwise.
pub fn cautious_score(case: &Case) -> Option<f64> {
    let scores = case.scores();
    Some(stats::mean(&scores)?.min(stats::median(&scores)?))
}

/// A case that settled early missed any later change in the machine's speed, so each is set against the
/// one that ran longest, over the rounds that they shared.
fn position_of_best(cases: &[&Case]) -> Option<usize> {
    let longest = cases.iter().max_by_key(|case| case.scores().len())?;
    let ratios = cases.iter().enumerate().filter_map(|(at, case)| Some((at, versus(case, longest)?.ratio)));
    ratios.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(at, _)| at)
}

pub fn best_of<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Option<&'a Case> {
    let cases: Vec<&Case> = cases.into_iter().collect();
    Some(cases[position_of_best(&cases)?])
}

pub fn best_among(cases: &[Case], among: &[usize]) -> Option<usize> {
    let chosen: Vec<&Case> = among.iter().map(|&index| &cases[index]).collect();
    Some(among[position_of_best(&chosen)?])
}

/// The best of the cases that can stand for the storage.
pub fn best(record: &Record) -> Option<usize> {
    let counts = |case: &Case| match case.settings.task() {
        Some(Task::Updates { .. }) => true,
        Some(Task::Range { .. } | Task::CachedCount) => false,
        Some(Task::Count) | None => !case.is_screening() && (case.settings.writes() || read_from_storage(case)),
    };
    best_among(&record.cases, &select::those(&record.cases, counts))
}

/// The smallest block size among the cases of buffered read(2), and the CPU ceiling in MB/s of the best case that has it.
pub fn plain_read_ceiling(cases: &[&Case]) -> Option<(u64, f64)> {
    let size = |case: &Case| {
        let read = case.settings.read()?;
        (!read.engine.is_queued() && read.uses_page_cache() && read.postgres.is_none()).then_some(read.block_size)
    };
    let smallest = cases.iter().filter_map(|case| size(case)).min()?;
    let best = best_of(cases.iter().copied().filter(|case| size(case) == Some(smallest)))?;
    Some((smallest, best.summary.cpu_ceiling_mb_per_s?))
}
