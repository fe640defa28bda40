//! How short a timed trial may be. Many short trials give a narrower interval than a few long ones,
//! but each must stay long against the device's latency, a throttle's bursts and the ramp of readahead.

use crate::record::Trial;
use crate::settings::{Pattern, Settings};
use crate::stats;
use crate::units::MB;
use std::collections::BTreeMap;
use std::time::Duration;

const SHORTEST: f64 = 0.15;
/// A throttle shows as a long wait between two bursts.
const WAITS: f64 = 8.0;
const READAHEAD_WINDOWS: f64 = 12.0;
/// A long budget gets longer trials, since a record can hold only so many.
const MOST_TRIALS: f64 = 2000.0;

/// For each case, the seconds that each of its trials called for, discarded ones included.
#[derive(Default)]
pub struct Lengths(BTreeMap<usize, Vec<f64>>);

impl Lengths {
    pub fn observe(&mut self, case: usize, settings: &Settings, trial: &Trial) {
        let reads_ahead = settings.read().is_some_and(|read| read.pattern == Pattern::Sequential);
        let window = || Some(trial.data()?.readahead? as f64 / MB / trial.mb_per_s()?).filter(|_| reads_ahead);
        let wait = trial.latency.map_or(0.0, |latency| latency.max_us / 1e6);
        self.0.entry(case).or_default().push((WAITS * wait).max(READAHEAD_WINDOWS * window().unwrap_or(0.0)));
    }

    /// One length for all, which suits the most demanding case. `None` until something has been measured.
    pub fn suited(&self, budget: Option<Duration>) -> Option<Duration> {
        // The median, because one hiccup is no throttle.
        let needed = self.0.values().filter_map(|lengths| stats::median(lengths)).reduce(f64::max)?;
        let least = SHORTEST.max(budget.unwrap_or_default().as_secs_f64() / MOST_TRIALS);
        Some(Duration::from_secs_f64(needed.max(least)))
    }
}
