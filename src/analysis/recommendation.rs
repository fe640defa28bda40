//! The settings to use, from the finalists of `tune`.

use super::summary::score;
use crate::record::{Case, Code, Recommendation, Record};
use crate::stats;

/// The share of the best rate that a smaller setting must reach.
pub const GOOD_ENOUGH: f64 = 0.95;

/// The names of the cases of `tune`.
pub mod names {
    use crate::record::Case;

    pub const READAHEAD: &str = "readahead";
    pub const RANDOM: &str = "random";
    pub const BLOCK_SIZE: &str = "block-size";
    pub const RING: &str = "ring";

    pub fn screening(race: &str) -> String {
        format!("{race}-screening")
    }

    pub fn is_screening(case: &Case) -> bool {
        case.name.as_ref().is_some_and(|name| name.ends_with("-screening"))
    }
}

fn finalists<'a>(cases: &'a [Case], race: &'a str) -> impl Iterator<Item = (&'a Case, f64)> {
    cases.iter().filter(move |case| case.is(race)).filter_map(|case| Some((case, score(case)?)))
}

pub fn fastest<'a>(cases: &'a [Case], race: &'a str) -> Option<&'a Case> {
    finalists(cases, race).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(case, _)| case)
}

/// A smaller setting must clear the bar by half its standard error, or noise would too often let
/// a slow one through.
pub fn smallest_good<'a>(cases: &'a [Case], race: &'a str) -> Option<&'a Case> {
    let fastest = fastest(cases, race)?;
    let bar = GOOD_ENOUGH * score(fastest)?;
    let error = |case: &Case| stats::variation(&case.rates()).unwrap_or(0.0) / (case.trials.len() as f64).sqrt();
    let good =
        finalists(cases, race).filter(|&(case, rate)| rate * (1.0 - error(case) / 2.0) >= bar).map(|(case, _)| case);
    good.chain([fastest])
        .min_by_key(|case| (case.settings.readahead.unwrap_or(u64::MAX), case.settings.block_size, case.settings.depth))
}

/// Case 0 is the device as it was found.
pub fn present_is_good_enough(cases: &[Case]) -> Option<bool> {
    Some(cases.first()?.rate()? >= GOOD_ENOUGH * fastest(cases, names::READAHEAD)?.rate()?)
}

pub fn of(record: &Record) -> Recommendation {
    let cases = &record.cases[..];
    // A search that was cut short, or that read a cache, has found nothing to act on.
    let pick = |race| {
        smallest_good(cases, race)
            .filter(|case| record.complete && (super::read_from_storage(case) || !case.warns(Code::NotCold)))
    };
    let searched = record.case(&names::screening(names::READAHEAD)).is_some();
    let buffered = pick(names::READAHEAD).filter(|_| searched);
    let ring = pick(names::RING);
    // A tie is no reason to change a production device.
    let keep = |chosen: &Case| {
        let tie = super::versus(chosen, cases.first()?).is_some_and(|gain| gain.p_value.is_some() && !gain.faster());
        Some(tie || present_is_good_enough(cases)?)
    };
    Recommendation {
        readahead: buffered.and_then(|case| case.settings.readahead),
        keep_readahead: buffered.and_then(keep),
        block_size: ring.map(|case| case.settings.block_size),
        depth: ring.map(|case| case.settings.depth),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Command, Trial};
    use crate::settings::Settings;

    #[test]
    fn a_change_is_advised_only_for_a_significant_gain() {
        let case = |name: &str, readahead: u64, rates: [u64; 3]| {
            let trial = |rate: u64| Trial { bytes: rate, device_bytes: Some(rate), seconds: 1.0, ..Trial::default() };
            Case { trials: rates.map(trial).into(), ..Case::new(name, Settings::default().with_readahead(readahead)) }
        };
        for (larger, keep) in [([90, 120, 150], true), ([119, 120, 121], false)] {
            let cases = vec![
                case(names::READAHEAD, 1 << 17, [99, 100, 101]),
                case(&names::screening(names::READAHEAD), 1 << 20, larger),
                case(names::READAHEAD, 1 << 20, larger),
            ];
            let mut record = Record { command: Command::Tune, complete: true, cases, ..Record::default() };
            crate::analysis::derive(&mut record);
            assert_eq!(record.recommendation.unwrap().keep_readahead, Some(keep));
        }
    }
}
