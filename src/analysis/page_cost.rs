//! The price of a random page in sequential ones, and the planner settings that follow from it.

use super::summary::score;
use super::versus;
use super::warnings::SMALL_DATASET;
use crate::record::{Case, Code, PageCost, Record};
use crate::units::{MIB, size_text};

/// The names of the cases of `page-cost`.
pub mod names {
    pub const SEQUENTIAL: &str = "sequential";
    pub const RANDOM: &str = "random";
    pub const DIRECT_SEQUENTIAL: &str = "direct-sequential";
    pub const DIRECT_RANDOM: &str = "direct-random";
    pub const CACHED: &str = "cached";
    pub const RUN_LENGTH: &str = "run-length";
    pub const DEPTH: &str = "depth";
}

pub const DEFAULT_CACHED: f64 = 0.9;
/// Less than this is over before readahead has reached its pace.
const TOO_SMALL: u64 = 64 * MIB;
/// No cache takes this long, so a slower random read came from the medium however small the data.
const SLOWER_THAN_ANY_CACHE_US: f64 = 1000.0;
/// A depth that reaches this share of the best rate leaves nothing worth gaining.
const PLATEAU: f64 = 0.9;

/// The mean cost of a random page when a share of them is cached. Below 1 it would tell the
/// planner to prefer random reads.
pub fn blend(cost: &PageCost, cached: f64) -> Option<f64> {
    Some((cached * cost.cached_ratio? + (1.0 - cached) * cost.ratio?).max(1.0))
}

pub fn of(record: &Record) -> PageCost {
    let (sequential, random) = (record.case(names::SEQUENTIAL), record.case(names::RANDOM));
    let relative = |case: Option<&Case>| versus(sequential?, case?);
    let headline = relative(random);
    let mut cost = PageCost {
        ratio: headline.map(|ratio| ratio.ratio),
        low: headline.and_then(|ratio| ratio.low),
        high: headline.and_then(|ratio| ratio.high),
        cached_ratio: relative(record.case(names::CACHED)).map(|ratio| ratio.ratio),
        withheld: doubt(record, [sequential, random]),
        ..PageCost::default()
    };
    if cost.withheld.is_none() {
        cost.suggested = blend(&cost, record.run.cached.unwrap_or(DEFAULT_CACHED));
        cost.effective_io_concurrency = knee(record);
    }
    cost
}

fn doubt(record: &Record, headline: [Option<&Case>; 2]) -> Option<String> {
    let warns = |code| headline.iter().flatten().any(|case| case.warns(code));
    let random_us = headline[1].and_then(|case| case.summary.latency).map_or(0.0, |latency| latency.mean_us);
    let size = record.dataset.bytes;
    if !record.complete {
        Some("the run did not finish".into())
    } else if warns(Code::NotCold) || warns(Code::SparseData) {
        Some("the data was not cold, so the ratio is not that of storage; see the warnings".into())
    } else if size < TOO_SMALL || (size < SMALL_DATASET && random_us < SLOWER_THAN_ANY_CACHE_US) {
        Some(format!(
            "{} is too small to tell storage from a cache below the OS; use at least {}",
            size_text(size),
            size_text(SMALL_DATASET)
        ))
    } else {
        None
    }
}

/// The smallest depth on the plateau.
fn knee(record: &Record) -> Option<u32> {
    record.case(names::DEPTH)?;
    let curve = || record.cases.iter().filter(|case| case.is(names::RANDOM) || case.is(names::DEPTH));
    let best = curve().filter_map(score).reduce(f64::max)?;
    curve().filter(|case| score(case).is_some_and(|rate| rate >= PLATEAU * best)).map(|case| case.settings.depth).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Trial;
    use crate::settings::Settings;

    #[test]
    fn lucky_trials_do_not_move_the_knee() {
        let case = |name: &str, depth: u32, rates: [u64; 5]| Case {
            trials: rates.map(|bytes| Trial { bytes, seconds: 1.0, ..Trial::default() }).into(),
            ..Case::new(name, Settings { depth, ..Settings::default() })
        };
        for (deeper, expected) in [([41, 41, 58, 41, 59], 1), ([58, 58, 58, 41, 59], 16)] {
            let cases = vec![case(names::RANDOM, 1, [41; 5]), case(names::DEPTH, 16, deeper)];
            assert_eq!(knee(&Record { cases, ..Record::default() }), Some(expected));
        }
    }

    #[test]
    fn the_blend_gives_postgresqls_default_from_its_own_assumptions() {
        let cost = PageCost { ratio: Some(40.0), cached_ratio: Some(0.0), ..PageCost::default() };
        assert!((blend(&cost, 0.9).unwrap() - 4.0).abs() < 1e-9);
        assert_eq!([blend(&cost, 0.0), blend(&cost, 1.0)], [Some(40.0), Some(1.0)]);
    }
}
