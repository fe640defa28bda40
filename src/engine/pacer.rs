//! Spaces the reads of all a trial's threads evenly in time.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// Time that a stall lost is made good, but only up to this many nanoseconds.
const CATCH_UP: u64 = 50_000_000;
/// While it catches up, a scan runs at this percentage of its pace, so that no burst follows a stall.
const CATCH_UP_PERCENT: u64 = 110;
/// A thread may wake this late, and then issue at once what fell due meanwhile.
const JITTER: u64 = 2_000_000;

/// Times are nanoseconds since the trial began.
pub struct Pacer {
    bytes_per_s: u64,
    last: Mutex<LastRead>,
}

#[derive(Default)]
struct LastRead {
    /// When it would have been due at exactly the pace.
    on_pace: u64,
    /// When it was due. This is later than `on_pace` while the scan catches up.
    due: u64,
}

impl Pacer {
    pub fn new(bytes_per_s: u64) -> Self {
        Self { bytes_per_s, last: Mutex::default() }
    }

    /// The time that a read of `bytes` takes up. It is due when that ends.
    pub fn reserve(&self, bytes: usize, now: u64) -> Range<u64> {
        let length = (bytes as u64 * 1_000_000_000).div_ceil(self.bytes_per_s);
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        let start = last.due;
        let soonest = start + length * 100 / CATCH_UP_PERCENT;
        last.on_pace = (last.on_pace + length).max(now.saturating_sub(CATCH_UP));
        last.due = soonest.max(last.on_pace).max(now.saturating_sub(JITTER));
        start..last.due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_are_evenly_spaced_and_a_stall_is_not_made_good_in_a_burst() {
        let pacer = Pacer::new(1_000_000);
        assert_eq!([0, 0, 1_500_000].map(|now| pacer.reserve(1000, now).end), [1_000_000, 2_000_000, 3_000_000]);
        let second = 1_000_000_000;
        let due: Vec<u64> = (0..1000).map(|_| pacer.reserve(1000, second).end).collect();
        assert!(due[3] > second && due.windows(2).all(|pair| pair[1] - pair[0] > 900_000));
        assert_eq!(due[999], 2 * second - CATCH_UP - 1_000_000);
    }
}
