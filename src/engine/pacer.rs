//! Spaces the reads of all a trial's threads evenly in time.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

/// Time lost to a late wake-up is made good, up to this many nanoseconds. More would be a burst.
const CATCH_UP: u64 = 20_000_000;

pub struct Pacer {
    bytes_per_s: u64,
    /// Where the last share of time ended, in nanoseconds since the trial began.
    taken: AtomicU64,
}

impl Pacer {
    pub fn new(bytes_per_s: u64) -> Self {
        Self { bytes_per_s, taken: AtomicU64::new(0) }
    }

    /// The share of time for a read of `bytes`, which is due when that ends.
    pub fn reserve(&self, bytes: usize, now: u64) -> Range<u64> {
        let length = (bytes as u64 * 1_000_000_000).div_ceil(self.bytes_per_s);
        let start = |taken: u64| taken.max(now.saturating_sub(CATCH_UP + length));
        let taken = self.taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |taken| Some(start(taken) + length));
        let start = start(taken.unwrap_or_default());
        start..start + length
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
        assert_eq!(
            std::iter::repeat_with(|| pacer.reserve(1000, second)).take_while(|share| share.end <= second).count(),
            21
        );
    }
}
