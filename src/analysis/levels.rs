//! Cuts a series of rates into the levels that it kept, and finds the dips that it came back from.

use crate::stats;
use std::ops::Range;

/// The fewest rates before a step, and after one. The last two of a series may be only a hiccup.
const LEAST_BEFORE: usize = 2;
const LEAST_AFTER: usize = 3;
/// Levels that are closer than this share are one.
const LEAST_STEP: f64 = 0.02;
/// The best of a thousand places for a step often looks three standard errors high, so it has to be this many.
const ERRORS: f64 = 4.5;
/// With normal noise, the median gap between two neighbours is this many standard deviations.
const GAP_PER_DEVIATION: f64 = 0.954;
/// Fewer blocks than this say too little about how a rate wanders.
const LEAST_BLOCKS: usize = 8;
/// A dip lies below this share of the rates on both sides of it.
const DIP: f64 = 0.6;
/// A rate is back after a dip once it has this share of what it had before.
const RECOVERED: f64 = 0.8;
/// Dips that come more often than this are how the volume works, and count towards its rate.
const MOST_DIPS: usize = 2;

pub fn mean(rates: &[f64]) -> f64 {
    rates.iter().sum::<f64>() / rates.len() as f64
}

/// Each rate as the median of the five around it.
fn smoothed(rates: &[f64]) -> Vec<f64> {
    let mut medians = Vec::new();
    for index in 0..rates.len() {
        let around = &rates[index.saturating_sub(2)..rates.len().min(index + 3)];
        medians.push(stats::median(around).unwrap_or(0.0));
    }
    medians
}

/// For each rate, the highest that the series reaches both before it and after it.
fn brim(rates: &[f64]) -> Vec<f64> {
    let mut brim = Vec::new();
    let mut highest: f64 = 0.0;
    for &rate in rates {
        highest = highest.max(rate);
        brim.push(highest);
    }
    highest = 0.0;
    for index in (0..rates.len()).rev() {
        highest = highest.max(rates[index]);
        brim[index] = brim[index].min(highest);
    }
    brim
}

/// The places where the rate was much lower for a while, and then came back.
pub fn dips(rates: &[f64]) -> Vec<Range<usize>> {
    let smooth = smoothed(rates);
    let brim = brim(&smooth);
    let mut dips: Vec<Range<usize>> = Vec::new();
    for index in (0..rates.len()).filter(|&index| smooth[index] < DIP * brim[index]) {
        match dips.last_mut() {
            Some(dip) if dip.end == index => dip.end += 1,
            _ => dips.push(index..index + 1),
        }
    }
    if dips.len() > MOST_DIPS || 2 * dips.iter().map(Range::len).sum::<usize>() > rates.len() {
        return Vec::new();
    }
    // A moment of the old speed, as when a little credit has come back, does not make a fall a dip.
    dips.retain(|dip| {
        let recovered = smooth[dip.end..].iter().filter(|&&rate| rate >= RECOVERED * brim[dip.start]).count();
        2 * recovered >= dip.len()
    });
    dips
}

/// The standard deviation from one rate to the next, as a share. A few steps do not show in it.
fn noise(rates: &[f64]) -> f64 {
    let mut gaps = Vec::new();
    for pair in rates.windows(2) {
        let usual = mean(pair);
        gaps.push(if usual > 0.0 { (pair[1] - pair[0]).abs() / usual } else { 0.0 });
    }
    stats::median(&gaps).unwrap_or(0.0) / GAP_PER_DEVIATION
}

/// Whether two parts of a series differ by more than noise, and by `margin` more than the longer one wanders.
pub fn stand_apart(before: &[f64], after: &[f64], margin: f64) -> bool {
    let (short, long) = if before.len() < after.len() { (before, after) } else { (after, before) };
    if short.is_empty() {
        return false;
    }
    let (own, usual) = (mean(short), mean(long));
    let error = noise(long) * own.max(usual) * (1.0 / short.len() as f64 + 1.0 / long.len() as f64).sqrt();
    if (own - usual).abs() <= ERRORS * error {
        return false;
    }
    // A real volume has moods that outlast an interval, so the noise alone would make a step of each.
    let width = short.len().min(long.len() / 4).max(1);
    let (lowest, highest) = wandering(long, width);
    own < (1.0 - margin) * lowest || highest < (1.0 - margin) * own
}

/// The lowest and the highest mean of so many rates in a row.
fn wandering(rates: &[f64], width: usize) -> (f64, f64) {
    let mut sum: f64 = rates[..width].iter().sum();
    let (mut lowest, mut highest) = (sum, sum);
    for index in width..rates.len() {
        sum += rates[index] - rates[index - width];
        lowest = lowest.min(sum);
        highest = highest.max(sum);
    }
    (lowest / width as f64, highest / width as f64)
}

/// Whether `after` is lower than `before` by more than slow moods explain. Those show in the gaps between the means
/// of neighbouring blocks, which a steady decline hardly widens.
pub fn is_lower_beyond_moods(before: &[f64], after: &[f64]) -> bool {
    let long = if before.len() < after.len() { after } else { before };
    let width = before.len().min(after.len()).min(long.len() / LEAST_BLOCKS).max(1);
    let blocks: Vec<f64> = long.chunks_exact(width).map(mean).collect();
    let gaps: Vec<f64> = blocks.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0).collect();
    let deviation = stats::mean(&gaps).unwrap_or(0.0).sqrt() / mean(long).max(f64::MIN_POSITIVE);
    let error = deviation * (width as f64 / before.len() as f64 + width as f64 / after.len() as f64).sqrt();
    (mean(before) / mean(after)).ln() > ERRORS * error
}

/// The index at which a step would explain most of the series.
fn likeliest_step(rates: &[f64]) -> Option<usize> {
    let total: f64 = rates.iter().sum();
    let mut best = None;
    let mut most_explained = 0.0;
    let mut sum_before = 0.0;
    for index in 1..=rates.len().saturating_sub(LEAST_AFTER) {
        sum_before += rates[index - 1];
        let (before, after) = (index as f64, (rates.len() - index) as f64);
        let explained = before * after * (sum_before / before - (total - sum_before) / after).powi(2);
        if index >= LEAST_BEFORE && explained > most_explained {
            most_explained = explained;
            best = Some(index);
        }
    }
    best
}

/// The levels, in order. A slow decline comes out as many small steps.
pub fn levels(rates: &[f64]) -> Vec<Range<usize>> {
    let mut levels = Vec::new();
    let mut uncut = Vec::new();
    uncut.push(0..rates.len());
    while let Some(part) = uncut.pop() {
        let own = &rates[part.clone()];
        match likeliest_step(own) {
            Some(step) if stand_apart(&own[..step], &own[step..], LEAST_STEP) => {
                uncut.push(part.start + step..part.end);
                uncut.push(part.start..part.start + step);
            }
            _ => levels.push(part),
        }
    }
    levels
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn series(parts: &[(usize, f64)]) -> Vec<f64> {
        parts.iter().flat_map(|&(count, rate)| vec![rate; count]).collect()
    }

    #[test]
    fn two_steps_give_three_levels() {
        assert_eq!(levels(&series(&[(20, 300.0), (7, 150.0), (40, 30.0)])), [0..20, 20..27, 27..67]);
    }

    #[test]
    fn a_dip_has_to_end_and_a_moment_of_speed_does_not_end_one() {
        let found = dips(&series(&[(20, 300.0), (10, 30.0), (20, 300.0)]));
        assert_eq!((found.len(), found[0].clone()), (1, 20..30));
        assert!(dips(&series(&[(60, 300.0), (40, 30.0), (4, 300.0), (10, 30.0)])).is_empty());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_levels_cover_any_series_once(rates in prop::collection::vec(prop_oneof![Just(0.0), 0.0..1e6], 1..200)) {
            let covered: Vec<usize> = levels(&rates).into_iter().flatten().collect();
            prop_assert_eq!(covered, (0..rates.len()).collect::<Vec<_>>());
        }
    }
}
