//! Finds the times in which a device had requests and finished none, from regular looks at its counters.
//!
//! It only keeps the evidence. Whether a wait was a stall, or the test's own doing, is for the analysis to say.

use crate::limits;
use crate::record::{DeviceActivity, Lookback, Wait};
use std::collections::VecDeque;

/// The seconds between two looks.
pub const LOOK_EVERY: f64 = 0.02;
/// Limiters hand out their requests in windows of up to this many seconds.
const LONGEST_WINDOW: f64 = 2.0;

/// The state of a device at one moment. Times are seconds since the run began.
#[derive(Clone, Copy, Default)]
pub struct Look {
    pub at: f64,
    /// What it has finished since boot.
    pub finished: DeviceActivity,
    pub in_flight: u64,
    /// How long the whole machine has been paused, in all.
    pub paused: f64,
    /// The bytes of its own that the test is syncing.
    pub syncing_bytes: u64,
}

#[derive(Default)]
pub struct WaitFinder {
    /// The looks of the longest window.
    recent: VecDeque<Look>,
    /// The first look since which requests have been waiting, with nothing finished.
    waiting_since: Option<Look>,
    waits: Vec<Wait>,
}

impl WaitFinder {
    pub fn observe(&mut self, look: Look) {
        if let Some(since) = self.waiting_since
            && (look.finished != since.finished || look.in_flight == 0)
        {
            // A wait that lasted no longer than from one look to the next may have been no wait at all.
            let was_seen_twice = self.recent.back().is_some_and(|last| last.at > since.at);
            if was_seen_twice {
                self.keep(self.wait(since, look));
            }
            self.waiting_since = None;
        }
        if look.in_flight > 0 {
            let since = self.waiting_since.get_or_insert(look);
            since.syncing_bytes = since.syncing_bytes.max(look.syncing_bytes);
        }
        self.recent.push_back(look);
        while self.recent.get(1).is_some_and(|second| second.at < look.at - LONGEST_WINDOW - LOOK_EVERY) {
            self.recent.pop_front();
        }
    }

    fn wait(&self, since: Look, until: Look) -> Wait {
        let whole = until.at - since.at;
        // Whatever the length of a limiter's window, it is the one with the best rate among those that end here.
        let mut windows = vec![Lookback { seconds: whole, finished: until.finished.since(since.finished) }];
        for first in self.recent.iter().filter(|look| look.at < since.at) {
            // The wait ended up to one look before it was seen to.
            let seconds = until.at - first.at - LOOK_EVERY;
            windows.push(Lookback { seconds, finished: until.finished.since(first.finished) });
        }
        let requests = |work: DeviceActivity| work.reads + work.writes;
        let bytes = |work: DeviceActivity| work.read_bytes + work.written_bytes;
        let mut lookbacks = Vec::new();
        for amount in [requests, bytes] {
            let rate = |window: &Lookback| amount(window.finished) as f64 / window.seconds;
            lookbacks.extend(windows.iter().max_by(|a, b| rate(a).total_cmp(&rate(b))));
        }
        Wait {
            at_seconds: since.at,
            seconds: (whole - (until.paused - since.paused)).max(0.0),
            syncing_bytes: since.syncing_bytes,
            lookbacks,
        }
    }

    fn keep(&mut self, wait: Wait) {
        self.waits.push(wait);
        // The shortest gives way, and one place is kept for a wait that is still going on.
        if self.waits.len() >= limits::WAITS {
            let by_length = |&a: &usize, &b: &usize| self.waits[a].seconds.total_cmp(&self.waits[b].seconds);
            let shortest = (0..self.waits.len()).min_by(by_length).expect("there are waits");
            self.waits.remove(shortest);
        }
    }

    /// The waits so far, in order of time, with the one that is still going on.
    pub fn waits(&self) -> Vec<Wait> {
        let mut waits = self.waits.clone();
        if let (Some(since), Some(&last)) = (self.waiting_since, self.recent.back())
            && last.at > since.at
        {
            waits.push(self.wait(since, last));
        }
        waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks at a device for ten seconds. `state` gives its finished reads, those in flight and the pauses so far.
    fn waits(state: impl Fn(f64) -> (f64, u64, f64)) -> Vec<Wait> {
        let mut finder = WaitFinder::default();
        for tick in 0..500 {
            let at = f64::from(tick) * LOOK_EVERY;
            let (reads, in_flight, paused) = state(at);
            let finished = DeviceActivity { reads: reads as u64, ..DeviceActivity::default() };
            finder.observe(Look { at, finished, in_flight, paused, syncing_bytes: 0 });
        }
        finder.waits()
    }

    /// A thousand reads a second, with none from second 4 to second 4.6.
    fn reads_with_a_gap(at: f64) -> f64 {
        1000.0 * (at - (at - 4.0).clamp(0.0, 0.6))
    }

    #[test]
    fn a_wait_has_its_length_and_the_busiest_window_that_ends_with_it() {
        let found = waits(|at| (reads_with_a_gap(at), 1, 0.0));
        assert!(found.len() == 1 && (found[0].seconds - 0.6).abs() <= 0.03, "{found:?}");
        // The reads were even, so the longest window has the best rate.
        assert_eq!(found[0].lookbacks[0].finished.reads / 100, 14);
    }

    #[test]
    fn an_idle_device_and_a_paused_machine_do_not_wait() {
        assert!(waits(|at| (reads_with_a_gap(at), 0, 0.0)).is_empty());
        let paused = waits(|at| (reads_with_a_gap(at), 1, (at - 4.0).clamp(0.0, 0.6)));
        assert!(paused.iter().all(|wait| wait.seconds < 0.05), "{paused:?}");
    }

    #[test]
    fn a_device_that_never_answers_again_is_still_waiting() {
        assert!((waits(|at| (1000.0 * at.min(3.0), 8, 0.0))[0].seconds - 7.0).abs() < 0.05);
    }
}
