//! The settings to use, from the finalists of `tune`.

use super::ranking::{against, cautious_score};
use super::summary::read_from_storage;
use crate::record::{Case, Code, Recommendation, Record, Role};
use crate::stats::{self, Comparison};

/// The share of the best rate that a smaller setting must reach.
pub const GOOD_ENOUGH: f64 = 0.95;

fn finalists(cases: &[Case], race: Role) -> impl Iterator<Item = (&Case, f64)> {
    cases.iter().filter(move |case| case.is(race)).filter_map(|case| Some((case, cautious_score(case)?)))
}

pub fn fastest(cases: &[Case], race: Role) -> Option<&Case> {
    finalists(cases, race).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(case, _)| case)
}

/// A smaller setting must clear the bar by half its standard error, or noise would too often let
/// a slow one through.
pub fn smallest_good(cases: &[Case], race: Role) -> Option<&Case> {
    let fastest = fastest(cases, race)?;
    let bar = GOOD_ENOUGH * cautious_score(fastest)?;
    let error = |case: &Case| stats::variation(&case.scores()).unwrap_or(0.0) / (case.trials.len() as f64).sqrt();
    let good =
        finalists(cases, race).filter(|&(case, rate)| rate * (1.0 - error(case) / 2.0) >= bar).map(|(case, _)| case);
    good.chain([fastest]).min_by_key(|case| {
        case.settings.read().map(|read| (read.readahead.bytes().unwrap_or(u64::MAX), read.block_size, read.depth))
    })
}

/// A finalist for the readahead against case 0, the device as it was found. Any finalist could have been
/// picked, so the test allows for them all. `None` for case 0 itself.
pub fn gain(cases: &[Case], chosen: &Case) -> Option<Comparison> {
    let finalists: Vec<&Case> = finalists(cases, Role::Readahead).map(|(case, _)| case).collect();
    against(cases.first()?, &finalists)[finalists.iter().position(|&case| std::ptr::eq(case, chosen))?]
}

pub fn of(record: &Record) -> Recommendation {
    let cases = &record.cases[..];
    // A search that was cut short, or that read a cache, has found nothing to act on.
    let pick = |race| {
        smallest_good(cases, race)
            .filter(|case| record.complete && (read_from_storage(case) || !case.warns(Code::NotCold)))
    };
    let searched = record.case(Role::ReadaheadScreening).is_some();
    let buffered = pick(Role::Readahead).filter(|_| searched);
    let ring = pick(Role::Ring);
    let keep = |chosen: &Case| !gain(cases, chosen).is_some_and(|gain| gain.faster());
    let ring = ring.and_then(|case| case.settings.read());
    Recommendation {
        readahead: buffered.and_then(|case| case.settings.readahead().bytes()),
        keep_readahead: buffered.map(keep),
        block_size: ring.map(|ring| ring.block_size),
        depth: ring.map(|ring| ring.depth),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Command;
    use crate::record::Trial;
    use crate::settings::{ReadSettings, Readahead};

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
            let mut record = Record { command: Command::Tune, complete: true, cases, ..Record::default() };
            crate::analysis::derive(&mut record);
            assert_eq!(record.recommendation.unwrap().keep_readahead, Some(keep));
        }
    }
}
