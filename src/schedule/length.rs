//! How short a timed trial may be. Many short trials give a narrower interval than a few long ones,
//! but each must stay long against the device's latency, a throttle's bursts and the ramp of readahead.

use crate::record::Trial;
use crate::settings::{Pattern, Settings};
use crate::stats;
use crate::units::MB;
use std::collections::BTreeMap;
use std::time::Duration;

/// Below this, starting and ending a trial would be much of what it measures.
pub const SHORTEST: Duration = Duration::from_millis(150);
/// A throttle shows as a long wait between two bursts, and a trial has to span several bursts.
const WAITS: f64 = 8.0;
/// The lead-in, a third of a trial, must be long enough for readahead to reach its full window.
const READAHEAD_WINDOWS: f64 = 12.0;
/// A long budget gets longer trials, since a record can hold only so many.
const MOST_TRIALS: u32 = 2000;

/// For each case, the seconds that each of its trials called for, discarded ones included.
#[derive(Default)]
pub struct Lengths(BTreeMap<usize, Vec<f64>>);

/// How long the trial took to read one window of readahead, if it read ahead.
fn seconds_per_window(settings: &Settings, trial: &Trial) -> Option<f64> {
    if settings.read()?.pattern != Pattern::Sequential {
        return None;
    }
    Some(trial.data()?.readahead? as f64 / MB / trial.mb_per_s()?)
}

impl Lengths {
    pub fn observe(&mut self, case: usize, settings: &Settings, trial: &Trial) {
        let longest_wait = trial.latency.map_or(0.0, |latency| latency.max_us / 1e6);
        let window = seconds_per_window(settings, trial).unwrap_or(0.0);
        self.0.entry(case).or_default().push((WAITS * longest_wait).max(READAHEAD_WINDOWS * window));
    }

    /// One length for all, which suits the most demanding case. `None` until something has been measured.
    pub fn suited(&self, budget: Option<Duration>) -> Option<Duration> {
        // Each case goes by its median, because one hiccup is no throttle.
        let needed = self.0.values().filter_map(|lengths| stats::median(lengths)).reduce(f64::max)?;
        let least = SHORTEST.max(budget.unwrap_or_default() / MOST_TRIALS);
        Some(Duration::from_secs_f64(needed).max(least))
    }
}
