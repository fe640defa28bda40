//! The price of a random page in sequential ones, and the planner settings that follow from it.

use super::planner;
use super::ranking::{cautious_score, versus};
use super::warnings::SMALL_DATASET;
use crate::page::DEFAULT_SIZE;
use crate::record::{Case, Code, Kind, PageCost, PageCostMethod, Record, Role};
use crate::stats::Estimate;
use crate::units::{MIB, size_text};

/// PostgreSQL's manual explains its default random_page_cost by this share of reads being cached.
pub const DEFAULT_CACHED: f64 = 0.9;
/// Less than this is over before readahead has reached its pace.
const TOO_SMALL: u64 = 64 * MIB;
/// No cache takes this long, so a slower random read came from the medium however small the data.
const SLOWER_THAN_ANY_CACHE_US: f64 = 1000.0;
/// A depth that reaches this share of the best rate leaves nothing worth gaining.
const PLATEAU: f64 = 0.9;
/// The cached shares for which the report lists a cost.
const SHARES: [f64; 5] = [0.0, 0.5, 0.9, 0.95, 0.99];
/// As many reads as PostgreSQL 18 keeps in flight by default.
const PREFETCH_DEPTH: u32 = 16;

/// The time of one page. It comes from the mean rate, so that it agrees with the ratios.
pub fn page_microseconds(case: &Case) -> Option<Estimate> {
    let rate = case.summary.mb_per_s?;
    // Bytes over MB/s are microseconds.
    let time = |rate: f64| (rate > 0.0).then(|| DEFAULT_SIZE as f64 / rate);
    let mean = time(rate.mean)?;
    match (rate.high.and_then(time), rate.low.and_then(time)) {
        (Some(low), Some(high)) => Some(Estimate { mean, low: Some(low), high: Some(high) }),
        _ => Some(Estimate::exact(mean)),
    }
}

pub fn depth_of(case: &Case) -> u32 {
    case.settings.read().map_or(1, |read| read.depth)
}

fn methods(record: &Record) -> Vec<PageCostMethod> {
    let in_flight = record.playing(Role::Depth).find(|case| depth_of(case) == PREFETCH_DEPTH);
    let sequential = record.case(Role::Sequential);
    let all = [
        ("buffered read(2)", record.case(Role::Random), sequential),
        ("16 in flight, over read(2)", in_flight, sequential),
        ("direct read(2), both sides", record.case(Role::DirectRandom), record.case(Role::DirectSequential)),
        ("cached, over cold read(2)", record.case(Role::Cached), sequential),
    ];
    all.into_iter().filter_map(|(name, random, sequential)| method(name, random?, sequential?)).collect()
}

fn method(name: &'static str, random: &Case, sequential: &Case) -> Option<PageCostMethod> {
    Some(PageCostMethod {
        name,
        random_us: page_microseconds(random)?.mean,
        sequential_us: page_microseconds(sequential)?.mean,
        ratio: versus(sequential, random)?,
    })
}

/// The mean time of a random page over that of a sequential one, when the same share of both is cached. Below 1 it
/// would tell the planner to prefer random reads.
fn blend(cost: &PageCost, cached: f64) -> Option<f64> {
    let random = cached * cost.cached_ratio? + (1.0 - cached) * cost.ratio?;
    Some((random / (cached * cost.cached_sequential_ratio? + (1.0 - cached))).max(1.0))
}

pub fn of(record: &Record) -> PageCost {
    let (sequential, random) = (record.case(Role::Sequential), record.case(Role::Random));
    let relative = |case: Option<&Case>| versus(sequential?, case?);
    let headline = relative(random);
    let mut cost = PageCost {
        ratio: headline.map(|ratio| ratio.ratio),
        low: headline.and_then(|ratio| ratio.low),
        high: headline.and_then(|ratio| ratio.high),
        cached_ratio: relative(record.case(Role::Cached)).map(|ratio| ratio.ratio),
        // A record without that case has only the one kind of cached page.
        cached_sequential_ratio: relative(record.case(Role::CachedSequential).or(record.case(Role::Cached)))
            .map(|ratio| ratio.ratio),
        tried: planner::tried(record),
        withheld: doubt(record, sequential, random),
        methods: methods(record),
        ..PageCost::default()
    };
    if cost.withheld.is_none() {
        cost.estimate = blend(&cost, record.run.cached.unwrap_or(DEFAULT_CACHED));
        cost.suggested = if record.kind() == Kind::Planner { planner::suggestion(&cost.tried) } else { cost.estimate };
        cost.effective_io_concurrency = knee(record).or_else(|| tried_concurrency(record));
        cost.by_cached_share = SHARES.iter().filter_map(|&share| Some((share, blend(&cost, share)?))).collect();
    }
    cost
}

fn tried_concurrency(record: &Record) -> Option<u32> {
    let (best, _) = planner::best_concurrency(record)?;
    planner::concurrency_of(best)?.parse().ok()
}

/// Why no cost should be suggested, if there is a reason.
fn doubt(record: &Record, sequential: Option<&Case>, random: Option<&Case>) -> Option<String> {
    let warns = |code: Code| [sequential, random].iter().flatten().any(|case| case.warns(code.clone()));
    let random_us = random.and_then(|case| case.summary.latency).map_or(0.0, |latency| latency.mean_us);
    let size = record.dataset.bytes;
    let too_small = size < TOO_SMALL || (size < SMALL_DATASET && random_us < SLOWER_THAN_ANY_CACHE_US);
    if !record.complete {
        Some("the run did not finish".into())
    } else if warns(Code::NotCold) || warns(Code::SparseData) {
        Some("the data was not cold, so the ratio is not that of storage; see the warnings".into())
    } else if too_small && record.kind() != Kind::Planner {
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
    record.case(Role::Depth)?;
    let curve = || record.cases.iter().filter(|case| case.is(Role::Random) || case.is(Role::Depth));
    let best = curve().filter_map(cautious_score).reduce(f64::max)?;
    curve().filter(|case| cautious_score(case).is_some_and(|rate| rate >= PLATEAU * best)).map(depth_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Trial;
    use crate::settings::ReadSettings;

    #[test]
    fn lucky_trials_do_not_move_the_knee() {
        let case = |role, depth: u32, rates: [u64; 5]| Case {
            trials: rates.map(|bytes| Trial { bytes, seconds: 1.0, ..Trial::default() }).into(),
            ..Case::new(role, ReadSettings { depth, ..ReadSettings::default() })
        };
        for (deeper, expected) in [([41, 41, 58, 41, 59], 1), ([58, 58, 58, 41, 59], 16)] {
            let cases = vec![case(Role::Random, 1, [41; 5]), case(Role::Depth, 16, deeper)];
            assert_eq!(knee(&Record { cases, ..Record::default() }), Some(expected));
        }
    }

    #[test]
    fn the_cache_is_credited_to_both_kinds_of_page() {
        let cost = PageCost {
            ratio: Some(10.0),
            cached_ratio: Some(0.05),
            cached_sequential_ratio: Some(0.05),
            ..PageCost::default()
        };
        assert!((blend(&cost, 0.9).unwrap() - 1.045 / 0.145).abs() < 1e-9);
        assert_eq!([blend(&cost, 0.0), blend(&cost, 1.0)], [Some(10.0), Some(1.0)]);
    }
}
