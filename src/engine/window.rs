//! How many reads a thread keeps in flight, and how that grows in a trial that had no warm-up.
//!
//! The depth search decides which depth to try. This file only takes its readings: it sets the depth, lets the queue
//! turn over once, and times the turnovers after that.

use crate::search::{Found, Replay, Search, WORTH_DOUBLING};

/// A reading lasts at least this long, and at least two turnovers.
const READING_NS: u64 = 30_000_000;
/// Readings this short are rough, and every doubling takes memory, so only a large gain is worth another.
const WORTH_ANOTHER: f64 = 1.25;
/// The readings are part of the trial, so the search must end soon.
const MOST_READINGS: usize = 2;

pub struct Window {
    pub depth: u32,
    pub most: u32,
    /// `None` for a depth that may not grow. Otherwise it tells whether more in flight was tried and gave little.
    pub filled: Option<bool>,
    search: Search,
    replay: Replay,
    searching: bool,
    /// The reads that have yet to finish before the present reading is timed.
    untimed: u32,
    /// The reads that have finished since its timing began, and when that was.
    reads: u32,
    since: u64,
}

impl Window {
    pub fn new(depth: u32, most: u32) -> Self {
        let searching = most > depth;
        Self {
            depth,
            most: most.max(depth),
            filled: if searching { Some(false) } else { None },
            search: Search {
                worth: WORTH_ANOTHER,
                plain_gain: WORTH_ANOTHER,
                most_readings: MOST_READINGS,
                ..Search::between(depth, most)
            },
            replay: Replay::default(),
            searching,
            untimed: depth,
            reads: 0,
            since: 0,
        }
    }

    /// Called as each read finishes.
    #[inline]
    pub fn observe(&mut self, now: u64) {
        if !self.searching {
            return;
        }
        if self.untimed > 0 {
            self.untimed -= 1;
            self.since = now;
            return;
        }
        self.reads += 1;
        let whole_turnovers = self.reads >= 2 * self.depth && self.reads.is_multiple_of(self.depth);
        if whole_turnovers && now - self.since >= READING_NS {
            self.end_reading(now);
        }
    }

    #[cold]
    fn end_reading(&mut self, now: u64) {
        let seconds = (now - self.since) as f64 / 1e9;
        self.replay.answer(Some(f64::from(self.reads) / seconds));
        self.reads = 0;
        let (found, wanted) = self.replay.run(|measure| self.search.enough(measure));
        let next = wanted.unwrap_or(depth_to_keep(found));
        // The first turnover holds reads that were issued at the depth before it.
        self.untimed = self.depth.max(next);
        self.depth = next;
        self.searching = wanted.is_some();
        self.filled = Some(found.last_doubling.is_some());
    }

    /// The depth for the next trial. It leaves out a doubling that the end of this one cut short.
    pub fn earned_depth(&self) -> u32 {
        depth_to_keep(self.replay.run(|measure| self.search.enough(measure)).0)
    }
}

/// A last doubling that was too small a gain to go on from is still kept, if it was a gain at all.
fn depth_to_keep(found: Found) -> u32 {
    match found.last_doubling {
        Some((deeper, gain)) if gain >= WORTH_DOUBLING => deeper,
        _ => found.depth,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A device that takes 20 ms over a read, and works on `channels` at once.
    fn settle(channels: u32, mut window: Window) -> (u32, Option<bool>) {
        let mut now = 0;
        for _ in 0..5000 {
            now += 20_000_000 / u64::from(window.depth.min(channels));
            window.observe(now);
        }
        (window.depth, window.filled)
    }

    #[test]
    fn a_doubling_that_was_not_judged_is_not_kept() {
        let mut window = Window::new(8, 256);
        for read in 1..=30 {
            window.observe(read * 10_000_000);
        }
        assert_eq!((window.depth, window.earned_depth()), (16, 8));
    }

    #[test]
    fn it_widens_until_the_device_is_full_and_no_further() {
        assert_eq!(settle(2, Window::new(8, 256)), (8, Some(true)));
        assert_eq!(settle(18, Window::new(8, 256)), (32, Some(true)));
        assert_eq!(settle(64, Window::new(8, 256)), (64, Some(true)));
        assert_eq!(settle(1000, Window::new(8, 48)), (48, Some(false)));
        assert_eq!(settle(1000, Window::new(8, 8)), (8, None));
    }
}
