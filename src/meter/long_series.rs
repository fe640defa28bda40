//! The bytes of a trial over time, from looks at its running total. It takes the same memory however long that is.

use crate::limits;
use crate::record::Series;

pub struct LongSeries {
    /// It starts at a second, and doubles whenever the series is full.
    interval_seconds: f64,
    /// The running total at the end of each interval.
    totals: Vec<u64>,
    /// The time of the latest look, and the total that it saw.
    seconds: f64,
    bytes: u64,
}

impl Default for LongSeries {
    fn default() -> Self {
        Self { interval_seconds: 1.0, totals: Vec::new(), seconds: 0.0, bytes: 0 }
    }
}

impl LongSeries {
    /// Takes in that `bytes` had finished after `seconds`. The rate since the last look is taken to have been even.
    pub fn observe(&mut self, seconds: f64, bytes: u64) {
        loop {
            let end = (self.totals.len() + 1) as f64 * self.interval_seconds;
            if end > seconds {
                break;
            }
            let share = (end - self.seconds) / (seconds - self.seconds);
            self.totals.push(self.bytes + (share * (bytes - self.bytes) as f64) as u64);
            if self.totals.len() == limits::INTERVALS {
                self.totals = self.totals.iter().copied().skip(1).step_by(2).collect();
                self.interval_seconds *= 2.0;
            }
        }
        self.seconds = seconds;
        self.bytes = bytes;
    }

    /// The time at which the last whole interval ended.
    pub fn whole_seconds(&self) -> f64 {
        self.totals.len() as f64 * self.interval_seconds
    }

    pub fn series(&self) -> Series {
        let mut bytes = Vec::new();
        let mut before = 0;
        for &total in self.totals.iter().chain([&self.bytes]) {
            bytes.push(total - before);
            before = total;
        }
        Series { interval_seconds: self.interval_seconds, bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_late_look_is_spread_over_the_time_that_it_covers() {
        let mut series = LongSeries::default();
        series.observe(1.0, 100);
        series.observe(3.5, 600);
        assert_eq!(series.series().bytes, [100, 200, 200, 100]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_byte_is_lost_and_the_length_is_bounded(looks in prop::collection::vec((0.0..300.0, 0u64..1 << 40), 1..300)) {
            let mut series = LongSeries::default();
            let (mut seconds, mut bytes) = (0.0, 0);
            for (later, more) in looks {
                seconds += later;
                bytes += more;
                series.observe(seconds, bytes);
            }
            let series = series.series();
            prop_assert_eq!(series.bytes.iter().sum::<u64>(), bytes);
            prop_assert_eq!(series.bytes.len(), (seconds / series.interval_seconds) as usize + 1);
            prop_assert!(series.bytes.len() <= limits::INTERVALS);
        }
    }
}
