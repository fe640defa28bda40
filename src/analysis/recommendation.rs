//! The settings to use, from the finalists of `tune`.

use super::ranking::{against, cautious_score};
use super::summary::read_from_storage;
use crate::record::{Case, Code, Recommendation, Record, Role};
use crate::settings::Readahead;
use crate::stats::{self, Comparison};
use crate::units::MB;

/// The share of the best rate that a smaller setting must reach.
pub const GOOD_ENOUGH: f64 = 0.95;
/// A gain below this is hardly worth a change.
pub const SMALL_GAIN: f64 = 1.1;
/// A trial that reads fewer windows of readahead than this measures little but the ramp and one burst.
pub const FEWEST_WINDOWS: f64 = 6.0;
/// One trial may take this share of a search's budget, since a verdict needs several trials of two cases.
pub const LONGEST_TRIAL_SHARE: f64 = 0.1;

/// Whether a search of `budget_seconds` has time to read a window of this size several times in a trial.
pub fn window_fits(bytes: u64, mb_per_s: f64, budget_seconds: f64) -> bool {
    FEWEST_WINDOWS * bytes as f64 / MB <= mb_per_s * LONGEST_TRIAL_SHARE * budget_seconds
}

/// The index and the score of each case of a race that has one.
fn finalists(cases: &[Case], race: Role) -> Vec<(usize, f64)> {
    let mut finalists = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        if case.is(race)
            && let Some(score) = cautious_score(case)
        {
            finalists.push((index, score));
        }
    }
    finalists
}

fn leader(finalists: &[(usize, f64)]) -> Option<(usize, f64)> {
    finalists.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1))
}

pub fn fastest(cases: &[Case], race: Role) -> Option<&Case> {
    let (index, _) = leader(&finalists(cases, race))?;
    Some(&cases[index])
}

/// The case of a race that had this readahead.
fn with_readahead(cases: &[Case], race: Role, readahead: Readahead) -> Option<usize> {
    cases.iter().position(|case| case.is(race) && case.settings.readahead() == readahead)
}

/// A finalist's score as a share of the best in its race, less half its standard error. Without that, noise would too
/// often let a slow one through.
fn share_of_best(cases: &[Case], race: Role, index: usize) -> Option<f64> {
    let (fastest, best_score) = leader(&finalists(cases, race))?;
    if index == fastest {
        return Some(1.0);
    }
    let case = &cases[index];
    let error = stats::variation(&case.scores()).unwrap_or(0.0) / (case.trials.len() as f64).sqrt();
    Some(cautious_score(case)? * (1.0 - error / 2.0) / best_score)
}

/// The index of the finalist with the smallest settings among those that are nearly as fast as any. A readahead that
/// was also tried on serial scans is only as good as it is at the worse of the two.
pub fn smallest_good_index(cases: &[Case], race: Role) -> Option<usize> {
    let has_serial = race == Role::Readahead && finalists(cases, Role::SerialReadahead).len() > 1;
    let mut shares = Vec::new();
    for (index, _) in finalists(cases, race) {
        let mut share = share_of_best(cases, race, index)?;
        if has_serial {
            let serial = with_readahead(cases, Role::SerialReadahead, cases[index].settings.readahead());
            let Some(serial) = serial.and_then(|serial| share_of_best(cases, Role::SerialReadahead, serial)) else {
                continue;
            };
            share = share.min(serial);
        }
        shares.push((index, share));
    }
    let (_, best_share) = leader(&shares)?;
    let good = shares.into_iter().filter(|&(_, share)| share >= GOOD_ENOUGH * best_share);
    good.map(|(index, _)| index).min_by_key(|&index| {
        let read = cases[index].settings.read()?;
        Some((read.readahead.bytes().unwrap_or(u64::MAX), read.block_size, read.depth))
    })
}

pub fn smallest_good(cases: &[Case], race: Role) -> Option<&Case> {
    Some(&cases[smallest_good_index(cases, race)?])
}

/// What a readahead does to one kind of scan.
#[derive(Clone, Copy)]
pub struct Gain {
    /// The indexes of the cases with the device as it was found, and with that readahead.
    pub present: usize,
    pub chosen: usize,
    pub gap: Comparison,
    /// Which kind of scan, where two were tried.
    pub work: Option<&'static str>,
}

/// Any finalist could have been picked, so the test allows for them all. The present value itself has no gain.
fn gain_in(cases: &[Case], race: Role, chosen: usize) -> Option<Gain> {
    let present = cases.iter().position(|case| case.is(race))?;
    let among: Vec<usize> = finalists(cases, race).into_iter().map(|(index, _)| index).collect();
    let (_, gap) = against(cases, present, &among).into_iter().find(|&(index, _)| index == chosen)?;
    Some(Gain { present, chosen, gap, work: None })
}

/// What a finalist for the readahead does to the scans of the race, and then to serial ones if those were tried too.
pub fn gains(cases: &[Case], chosen: usize) -> Vec<Gain> {
    let Some(own) = gain_in(cases, Role::Readahead, chosen) else { return Vec::new() };
    let serial = with_readahead(cases, Role::SerialReadahead, cases[chosen].settings.readahead());
    match serial.and_then(|serial| gain_in(cases, Role::SerialReadahead, serial)) {
        Some(serial) => {
            vec![Gain { work: Some("parallel scans"), ..own }, Gain { work: Some("serial scans"), ..serial }]
        }
        None => vec![own],
    }
}

/// The gain that the advice goes by. A change must slow neither kind of scan, and speed up one.
pub fn deciding(gains: &[Gain]) -> Option<Gain> {
    let harm = gains.iter().find(|gain| gain.gap.slower());
    let worthwhile = gains.iter().find(|gain| gain.gap.faster() && gain.gap.ratio >= SMALL_GAIN);
    let small = gains.iter().find(|gain| gain.gap.faster());
    let undecided = gains.iter().max_by(|a, b| a.gap.ratio.total_cmp(&b.gap.ratio));
    harm.or(worthwhile).or(small).or(undecided).copied()
}

pub fn gain(cases: &[Case], chosen: usize) -> Option<Comparison> {
    Some(deciding(&gains(cases, chosen))?.gap)
}

/// A search that was cut short, or that read a cache, has found nothing to act on.
fn winner(record: &Record, race: Role) -> Option<usize> {
    let index = smallest_good_index(&record.cases, race)?;
    let case = &record.cases[index];
    let read_a_cache = !read_from_storage(case) && case.warns(Code::NotCold);
    (record.complete && !read_a_cache).then_some(index)
}

pub fn of(record: &Record) -> Recommendation {
    let mut recommendation = Recommendation::default();
    // Nothing is known unless the present value, which is case 0, was measured against another.
    let measured = finalists(&record.cases, Role::Readahead);
    let compared = matches!(measured[..], [(0, _), _, ..]);
    if compared && let Some(index) = winner(record, Role::Readahead) {
        recommendation.readahead = record.cases[index].settings.readahead().bytes();
        recommendation.keep_readahead = Some(!gain(&record.cases, index).is_some_and(|gain| gain.faster()));
    }
    if let Some(index) = winner(record, Role::Ring)
        && let Some(ring) = record.cases[index].settings.read()
    {
        recommendation.block_size = Some(ring.block_size);
        recommendation.depth = Some(ring.depth);
    }
    recommendation
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Kind, Trial};
    use crate::settings::ReadSettings;

    #[test]
    fn a_change_is_advised_only_for_a_significant_gain() {
        let case = |role, readahead: u64, rates: [u64; 3]| {
            let trial = |rate: u64| Trial { bytes: rate, device_bytes: Some(rate), seconds: 1.0, ..Trial::default() };
            Case {
                trials: rates.map(trial).into(),
                ..Case::new(role, ReadSettings { readahead: Readahead::Set(readahead), ..ReadSettings::default() })
            }
        };
        for (larger, keep) in [([90, 120, 150], true), ([119, 120, 121], false)] {
            let cases = vec![
                case(Role::Readahead, 1 << 17, [99, 100, 101]),
                case(Role::ReadaheadScreening, 1 << 20, larger),
                case(Role::Readahead, 1 << 20, larger),
            ];
            let mut record = Record { complete: true, cases, ..Record::of(Kind::Tune) };
            crate::analysis::derive(&mut record);
            assert_eq!(record.recommendation.unwrap().keep_readahead, Some(keep));
        }
    }
}
