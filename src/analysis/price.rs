//! What a unit of speed costs. Every such price comes from `per`.

use crate::record::Record;
use crate::stats::Estimate;
use crate::units::{listed, money};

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

/// The record's price, and what that is for each unit of these rates: `$80 a month: $0.40 for each MB/s`.
pub fn of_rates(record: &Record, mb_per_s: Option<f64>, iops: Option<f64>) -> Option<String> {
    let given = record.price.as_ref()?;
    let mut each = Vec::new();
    for (rate, amount, unit) in [(mb_per_s, 1.0, "MB/s"), (iops, 1000.0, "1,000 IOPS")] {
        if let Some(rate) = rate.filter(|&rate| rate > 0.0) {
            let cost = money(per(amount, record.price_per_month()?, rate), given.currency.as_deref());
            each.push(format!("{cost} for each {unit}"));
        }
    }
    if each.is_empty() { None } else { Some(format!("{}: {}", given.bill(record.run.lifetime_seconds), listed(each))) }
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
