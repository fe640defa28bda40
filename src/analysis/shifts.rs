//! Finds a large and lasting change of rate.

use crate::record::Trial;
use crate::stats;
use crate::units::MB;

/// The factor by which a rate must change to have shifted.
const SHIFT: f64 = 1.5;
/// A shorter trial has too few intervals to show a shift.
const SHIFT_SECONDS: f64 = 1.0;
/// A rate has to hold for this many intervals on each side of a step, or it may be a hiccup.
const FEWEST_INTERVALS: usize = 3;

/// A rate before and after a change.
#[derive(Clone, Copy)]
pub struct Shift {
    pub before: f64,
    pub after: f64,
}

impl Shift {
    pub fn ratio(self) -> f64 {
        self.after / self.before
    }

    pub fn is_fall(self) -> bool {
        self.after < self.before
    }
}

/// The shift from the first `edge` values to the last, if it is large and no chance.
pub fn between_ends(values: &[f64], edge: usize) -> Option<Shift> {
    between(&values[..edge], &values[values.len() - edge..])
}

fn between(early: &[f64], late: &[f64]) -> Option<Shift> {
    let gap = stats::compare(late, early)?;
    let rose = gap.faster() && gap.ratio >= SHIFT;
    let fell = gap.slower() && gap.ratio < 1.0 / SHIFT;
    if !rose && !fell {
        return None;
    }
    Some(Shift { before: stats::mean(early)?, after: stats::mean(late)? })
}

/// The shift at the place where two levels fit the rates best.
fn step(rates: &[f64]) -> Option<Shift> {
    let mut best = None;
    let mut best_fit = 0.0;
    for at in FEWEST_INTERVALS..rates.len().saturating_sub(FEWEST_INTERVALS) {
        // The interval in which the step falls has some of each rate, so it belongs to neither side.
        let (early, late) = (&rates[..at], &rates[at + 1..]);
        let fit = (stats::mean(early)? - stats::mean(late)?).powi(2) * (early.len() * late.len()) as f64;
        if fit > best_fit {
            best_fit = fit;
            best = Some((early, late));
        }
    }
    let (early, late) = best?;
    // The place was picked by its result, so it has to pass the stricter test.
    if !stats::compare(late, early)?.is_firm() {
        return None;
    }
    between(early, late)
}

/// The shift within a trial, in MB/s.
pub fn within(trial: &Trial) -> Option<Shift> {
    if trial.seconds < SHIFT_SECONDS {
        return None;
    }
    let series = trial.series.as_ref()?;
    // The first interval has the ramp, and the last is partial.
    let [_, steady @ .., _] = &series.bytes[..] else { return None };
    let rates: Vec<f64> = steady.iter().map(|&bytes| bytes as f64 / MB / series.interval_seconds).collect();
    let by_thirds = between_ends(&rates, rates.len() / 3);
    // The rate of reads leaves out their lead-in, so a short burst at the start does not mislead there.
    if by_thirds.is_none() && trial.write().is_none() {
        return None;
    }
    step(&rates).or(by_thirds)
}
