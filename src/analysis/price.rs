//! What a unit of speed costs. Every such price comes from `per`.

use crate::stats::Estimate;

/// The price of so many `units` of a rate, such as 1 MB/s or 1,000 IOPS, when all of `rate` costs `price`.
pub fn per(units: f64, price: f64, rate: f64) -> f64 {
    units * price / rate
}

/// The price of a MB/s, if the price and the rate are both known.
pub fn per_mb_per_s(price: Option<f64>, mb_per_s: Option<Estimate>) -> Option<Estimate> {
    let (price, rate) = (price?, mb_per_s?);
    let at = |end: Option<f64>| end.filter(|&rate| rate > 0.0).map(|rate| per(1.0, price, rate));
    // A slower rate is a dearer MB/s, so the ends of the interval change places.
    Some(Estimate { mean: per(1.0, price, rate.mean), low: at(rate.high), high: at(rate.low) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slow_end_of_a_rate_is_the_dear_end_of_its_price() {
        let price = |low| per_mb_per_s(Some(600.0), Some(Estimate { mean: 200.0, low: Some(low), high: Some(300.0) }));
        assert_eq!(price(100.0), Some(Estimate { mean: 3.0, low: Some(2.0), high: Some(6.0) }));
        assert_eq!(price(0.0).unwrap().high, None);
    }
}
