//! Figures as phrases and table cells.

use crate::record::{Case, Limit, Record};
use crate::stats::{self, Comparison, Estimate};
use crate::units::{figure, money, seconds_text};

/// `1,550 ±210`, with the margin to as many places as the mean.
pub fn estimate(estimate: Estimate) -> String {
    let mean = figure(estimate.mean);
    let decimals = mean.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    match estimate.high.map(|high| high - estimate.mean) {
        Some(margin) if margin >= 999.5 => format!("{mean} ±{}", figure(margin)),
        Some(margin) => format!("{mean} ±{margin:.decimals$}"),
        None => mean,
    }
}

pub fn factor(ratio: f64) -> String {
    if (0.1..10.0).contains(&ratio) { format!("{ratio:.2}") } else { figure(ratio) }
}

/// `2.90× (2.40–3.50)`.
pub fn ratio(comparison: Comparison) -> String {
    let interval =
        comparison.low.zip(comparison.high).map(|(low, high)| format!(" ({}–{})", factor(low), factor(high)));
    format!("{}×{}", factor(comparison.ratio), interval.unwrap_or_default())
}

/// What a change did, in a few words.
pub fn effect(comparison: Comparison) -> String {
    let factor = factor(comparison.ratio);
    match comparison {
        Comparison { p_value: None, .. } => format!("{factor}× (untested)"),
        Comparison { significant: false, .. } => format!("a tie ({factor}×)"),
        _ if comparison.faster() => format!("a gain of {factor}×"),
        _ => format!("a loss ({factor}×)"),
    }
}

/// The ratio with its verdict, for a narrow cell.
pub fn brief(comparison: Comparison) -> String {
    let tie = comparison.p_value.is_some() && !comparison.significant;
    format!("{}{}×", if tie { "tie " } else { "" }, factor(comparison.ratio))
}

/// `A is 2.9× (2.4–3.5) as fast as B`, or that they tie.
pub fn contest(subject: &str, comparison: Comparison, baseline: &str) -> String {
    let ratio = ratio(comparison);
    match comparison {
        Comparison { p_value: None, .. } => {
            format!("{subject} ran at {ratio} the rate of {baseline}; a verdict needs --repeat 2 or more")
        }
        Comparison { significant: false, .. } => {
            format!("{subject} ties with {baseline}: {ratio} is not a significant difference")
        }
        _ if comparison.faster() => format!("{subject} is {ratio} as fast as {baseline}, a significant gain"),
        _ => format!("{subject} is slower than {baseline}: {ratio} its rate, a significant loss"),
    }
}

/// What a reader needs to be told after a tie between `case` and `baseline`; nothing after a clear result.
pub fn after_a_tie(comparison: Comparison, case: &Case, baseline: &Case) -> impl Iterator<Item = String> {
    why_a_tie(comparison).map(String::from).into_iter().chain(to_settle(comparison, &case.rates(), &baseline.rates()))
}

/// A tie beside an interval that leaves out 1 reads as a mistake, unless the reason is given.
fn why_a_tie(comparison: Comparison) -> Option<&'static str> {
    (!comparison.significant && !(comparison.low?..=comparison.high?).contains(&1.0))
        .then_some("The interval leaves out 1, but the test is stricter: it allows for every case compared.")
}

/// For a tie whose interval is too wide to mean "the same": how many trials would decide it.
pub fn to_settle(comparison: Comparison, rates: &[f64], baseline: &[f64]) -> Option<String> {
    let wide = comparison.low? < 0.9 || comparison.high? > 1.1;
    let repeats = stats::repeats_to_settle(rates, baseline).filter(|_| wide && !comparison.significant)?;
    Some(format!("That is too noisy to call; about {repeats} repeats would settle it."))
}

pub fn held_by(limit: Limit) -> &'static str {
    match limit {
        Limit::Cpu => "held by the CPU",
        Limit::Storage => "held by storage",
        Limit::Latency => "held by latency, with too little in flight to fill the device",
        Limit::Unknown => "held by something that this run cannot name",
    }
}

pub fn microseconds(us: f64) -> String {
    seconds_text(us / 1e6)
}

pub fn cpu_ms_per_gb(case: &Case) -> Option<f64> {
    case.summary.cpu_ceiling_mb_per_s.map(|ceiling| 1e6 / ceiling)
}

pub fn price_unit(currency: Option<&str>) -> String {
    format!("{}/MB/s", currency.unwrap_or("price"))
}

/// `At $6,000, a MB/s costs $1.33 with io_uring and $3.87 with read(2).`
pub fn price_sentence(record: &Record, ways: &[(&Case, &str)]) -> Option<String> {
    let price = record.price.as_ref()?;
    let amount = |amount| money(amount, price.currency.as_deref());
    let costs: Vec<String> = ways
        .iter()
        .filter_map(|(case, way)| Some(format!("{} with {way}", amount(case.summary.price_per_mb_per_s?))))
        .collect();
    let over = price.per.map(|_| format!(" over {}", seconds_text(record.run.lifetime_seconds))).unwrap_or_default();
    (!costs.is_empty()).then(|| {
        format!("At {}{over}, a MB/s costs {}.", amount(price.total(record.run.lifetime_seconds)), costs.join(" and "))
    })
}

/// Names the first few, and counts the rest.
pub fn some_of(names: &[String]) -> String {
    match names.len() {
        0..=3 => names.join("; "),
        count => format!("{}; and {} more", names[..2].join("; "), count - 2),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tie_that_its_interval_seems_to_deny_is_explained() {
        for (low, high, significant, explained) in
            [(1.08, 4.59, false, true), (0.5, 0.9, false, true), (0.9, 4.0, false, false), (1.08, 4.59, true, false)]
        {
            let gap = Comparison { ratio: high, low: Some(low), high: Some(high), p_value: Some(0.1), significant };
            assert_eq!(why_a_tie(gap).is_some(), explained, "{gap:?}");
        }
    }
}
