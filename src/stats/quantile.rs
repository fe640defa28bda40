//! How well a quantile, such as a p99, is known from so many requests.
//!
//! Each request is slower than the true quantile with a known chance, so the number that are follows a binomial
//! distribution, whatever the times are. That gives the ranks between which the true quantile lies.

use super::ALPHA;
use statrs::distribution::{Binomial, DiscreteCDF};

/// A 95% interval. An end is `None` where there were too few values to find it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interval<T> {
    pub low: Option<T>,
    pub high: Option<T>,
}

/// The ranks, from 1 for the smallest of `count` values, that the true `quantile` lies between.
pub fn quantile_ranks(count: u64, quantile: f64) -> Interval<u64> {
    let Ok(below) = Binomial::new(quantile, count) else { return Interval::default() };
    // The least number of values below the true quantile for which the chance of at most that many reaches `chance`.
    let first_with = |chance: f64| {
        let (mut from, mut to) = (0, count);
        while from < to {
            let middle = from.midpoint(to);
            if below.cdf(middle) >= chance {
                to = middle;
            } else {
                from = middle + 1;
            }
        }
        from
    };
    let low = first_with(ALPHA / 2.0);
    let high = first_with(1.0 - ALPHA / 2.0) + 1;
    Interval { low: (low >= 1).then_some(low), high: (high <= count).then_some(high) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_are_those_of_the_tables() {
        assert_eq!(quantile_ranks(100, 0.5), Interval { low: Some(40), high: Some(61) });
        assert_eq!(quantile_ranks(1000, 0.99), Interval { low: Some(983), high: Some(997) });
        assert_eq!([367, 368].map(|count| quantile_ranks(count, 0.99).high), [None, Some(368)]);
        assert_eq!(quantile_ranks(0, 0.99), Interval::default());
    }
}
