//! Figures as phrases and table cells.

use crate::record::{Case, KnownLatency};
use crate::stats::{Comparison, Estimate, Verdict};
use crate::units::{figure, listed, percent, seconds_text};

/// Noise can put a server this far above the raw rate.
pub const ALL_OF_RAW: f64 = 1.05;
/// A figure from here on rounds to 1,000 or more, and needs a separator.
const ROUNDS_TO_THOUSANDS: f64 = 999.5;
/// A ratio from here on rounds to 10 or more, and needs no decimals.
const ROUNDS_TO_TEN: f64 = 9.95;
/// An interval whose ends are further apart than this factor tells nothing.
const WIDEST_INTERVAL: f64 = 100.0;
/// These names keep their small letters at the start of a sentence.
const NEVER_CAPITAL: [&str; 5] = ["libaio", "sqpoll", "dontcache", "fdatasync", "fsync"];
/// A longer list of names would bury its sentence.
const MOST_NAMES: usize = 3;

/// `1,550 ±210`, with the margin to as many places as the mean. One that is larger than the mean tells nothing.
pub fn estimate(estimate: Estimate) -> String {
    let mean = figure(estimate.mean);
    let decimals = mean.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    match estimate.high.map(|high| high - estimate.mean) {
        Some(margin) if margin > estimate.mean => format!("{mean} ±?"),
        Some(margin) if margin >= ROUNDS_TO_THOUSANDS => format!("{mean} ±{}", figure(margin)),
        Some(margin) => format!("{mean} ±{margin:.decimals$}"),
        None => mean,
    }
}

pub fn factor(ratio: f64) -> String {
    if (0.1..10.0).contains(&ratio) { format!("{ratio:.2}") } else { figure(ratio) }
}

/// A ratio with its interval, as in `2.90× (2.40–3.50)`.
pub fn ratio(comparison: Comparison) -> String {
    let ratio = factor(comparison.ratio);
    match (comparison.low, comparison.high) {
        (Some(low), Some(high)) if high > WIDEST_INTERVAL * low => format!("{ratio}× ±?"),
        (Some(low), Some(high)) => format!("{ratio}× ({}–{})", factor(low), factor(high)),
        _ => format!("{ratio}×"),
    }
}

/// `2.9×`, for a sentence. Near 1 it takes a second decimal to say anything.
pub fn times(ratio: f64) -> String {
    match ratio {
        ..0.1 | ROUNDS_TO_TEN.. => format!("{}×", figure(ratio)),
        ..1.5 => format!("{ratio:.2}×"),
        _ => format!("{ratio:.1}×"),
    }
}

/// The ratio with its verdict, for a narrow cell.
pub fn brief(comparison: Comparison) -> String {
    match comparison.verdict {
        Verdict::Same => "same".into(),
        Verdict::Undecided => format!("{}×?", factor(comparison.ratio)),
        Verdict::Faster | Verdict::Slower => format!("{}×", factor(comparison.ratio)),
    }
}

/// `3×`, for a ratio that is only roughly known.
pub fn roughly(ratio: f64) -> String {
    if (2.5..ROUNDS_TO_TEN).contains(&ratio) { format!("{ratio:.0}×") } else { times(ratio) }
}

/// Gives words a capital, to start a sentence. The name of a call, a setting or a path keeps its letters.
pub fn capital(words: &str) -> String {
    let first_word = words.split(' ').next().unwrap_or_default();
    let is_name = !first_word.chars().all(char::is_alphabetic) || NEVER_CAPITAL.contains(&first_word);
    let mut letters = words.chars();
    match letters.next() {
        Some(first) if !is_name => format!("{}{}", first.to_uppercase(), letters.as_str()),
        _ => words.into(),
    }
}

/// An order, such as a remedy, as a sentence.
pub fn sentence(words: &str) -> String {
    capital(words) + "."
}

/// A server cannot read faster than the disk, so more than all of it is a fault of the measurement.
pub fn share_of_raw(share: f64) -> String {
    if share > ALL_OF_RAW { "too high".into() } else { percent(share.min(1.0)) }
}

pub fn microseconds(us: f64) -> String {
    seconds_text(us / 1e6)
}

/// `5.3 ms each, and 1 in 100 takes 6.1 ms or more`.
pub fn waits(latency: KnownLatency) -> String {
    let tail = latency.p99_us.map(|us| format!(", and 1 in 100 takes {} or more", microseconds(us)));
    format!("{} each{}", microseconds(latency.p50_us), tail.unwrap_or_default())
}

pub fn cpu_ms_per_gb(case: &Case) -> Option<f64> {
    case.summary.cpu_ceiling_mb_per_s.map(|ceiling| 1e6 / ceiling)
}

pub fn price_unit(currency: Option<&str>) -> String {
    format!("monthly {}/MB/s", currency.unwrap_or("price"))
}

/// Names the first few, and counts the rest.
pub fn some_of(mut names: Vec<String>) -> String {
    if names.len() > MOST_NAMES {
        let rest = names.split_off(MOST_NAMES - 1).len();
        names.push(format!("{rest} more"));
    }
    listed(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_margin_that_tells_nothing_is_a_question_mark() {
        let within = |margin: f64| estimate(Estimate { mean: 1550.0, low: Some(0.0), high: Some(1550.0 + margin) });
        assert_eq!([within(210.0), within(25_000.0)], ["1,550 ±210", "1,550 ±?"]);
    }
}
