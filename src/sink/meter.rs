//! Counts finished requests in fixed memory, however long the trial.

use crate::record::{Latency, Series, Steady};
use hdrhistogram::Histogram;
use std::time::Duration;

const SERIES_LEN: usize = 64;
/// Intervals start at 2^24 ns, about 17 ms, and double whenever the series is full.
const FIRST_SHIFT: u32 = 24;
const DAY_NS: u64 = 86_400_000_000_000;

pub struct LatencyMeter {
    histogram: Histogram<u64>,
    total_ns: u64,
    max_ns: u64,
}

impl Default for LatencyMeter {
    fn default() -> Self {
        Self { histogram: Histogram::new_with_max(DAY_NS, 2).expect("the bounds are constant"), total_ns: 0, max_ns: 0 }
    }
}

impl LatencyMeter {
    #[inline]
    pub fn record(&mut self, ns: u64) {
        self.histogram.saturating_record(ns);
        self.total_ns += ns;
        self.max_ns = self.max_ns.max(ns);
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub fn total_seconds(&self) -> f64 {
        self.total_ns as f64 / 1e9
    }

    pub fn summary(&self) -> Option<Latency> {
        let at = |quantile| self.histogram.value_at_quantile(quantile).min(self.max_ns) as f64 / 1e3;
        (self.count() > 0).then(|| Latency {
            mean_us: self.total_ns as f64 / 1e3 / self.count() as f64,
            p50_us: at(0.5),
            p99_us: at(0.99),
            p999_us: at(0.999),
            max_us: self.max_ns as f64 / 1e3,
        })
    }
}

pub struct Meter {
    pub latency: LatencyMeter,
    series: [u64; SERIES_LEN],
    shift: u32,
}

impl Default for Meter {
    fn default() -> Self {
        Self { latency: LatencyMeter::default(), series: [0; SERIES_LEN], shift: FIRST_SHIFT }
    }
}

impl Meter {
    /// Times are nanoseconds since the trial began.
    #[inline]
    pub fn record(&mut self, bytes: usize, issued: u64, now: u64) {
        self.latency.record(now.saturating_sub(issued));
        while now >> self.shift >= SERIES_LEN as u64 {
            self.coarsen();
        }
        self.series[(now >> self.shift) as usize] += bytes as u64;
    }

    #[cold]
    fn coarsen(&mut self) {
        self.series = std::array::from_fn(|at| self.series.iter().skip(2 * at).take(2).sum());
        self.shift += 1;
    }

    pub fn bytes(&self) -> u64 {
        self.series.iter().sum()
    }

    pub fn merge(&mut self, mut other: Self) {
        while self.shift != other.shift {
            if self.shift < other.shift { self.coarsen() } else { other.coarsen() }
        }
        self.series.iter_mut().zip(other.series).for_each(|(sum, bytes)| *sum += bytes);
        self.latency.histogram += other.latency.histogram;
        self.latency.total_ns += other.latency.total_ns;
        self.latency.max_ns = self.latency.max_ns.max(other.latency.max_ns);
    }

    pub fn series(&self) -> Series {
        let used = self.series.iter().rposition(|&bytes| bytes > 0).map_or(0, |last| last + 1);
        Series { interval_seconds: (1u64 << self.shift) as f64 / 1e9, bytes: self.series[..used].to_vec() }
    }
}

/// Finds the steady part of a trial: its last two thirds, from one finished read to another.
pub struct SteadyPart {
    /// When each end is due.
    due: [u64; 2],
    /// The bytes read and the time at each end.
    ends: [Option<(u64, u64)>; 2],
}

impl SteadyPart {
    pub fn new(time_limit: Option<Duration>) -> Self {
        let due = time_limit.map_or([u64::MAX; 2], |limit| [limit / 3, limit].map(|time| time.as_nanos() as u64));
        Self { due, ends: [None; 2] }
    }

    #[inline]
    pub fn observe(&mut self, meter: &Meter, now: u64) {
        for (due, end) in self.due.iter().zip(&mut self.ends) {
            if now >= *due && end.is_none() {
                *end = Some((meter.bytes(), now));
            }
        }
    }

    /// `None` if the trial ended early, or its reads were too few to mark out half of that part.
    pub fn finish(&self) -> Option<Steady> {
        let ((from_bytes, from), (to_bytes, to)) = self.ends[0].zip(self.ends[1])?;
        (to - from > self.due[0]).then(|| Steady { bytes: to_bytes - from_bytes, seconds: (to - from) as f64 / 1e9 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steady_part_sees_through_a_throttles_bursts() {
        let (mut meter, mut part) = (Meter::default(), SteadyPart::new(Some(Duration::from_millis(300))));
        // Fifty reads at once, every 100 ms, from a slice that was about to end.
        for burst in [0, 10, 110, 210, 310] {
            for read in 0..50 {
                meter.record(1, 0, burst * 1_000_000 + read * 1000);
                part.observe(&meter, burst * 1_000_000 + read * 1000);
            }
        }
        let steady = part.finish().unwrap();
        assert_eq!((steady.bytes, steady.seconds), (100, 0.2));
    }

    #[test]
    fn an_hour_fits_the_series_and_loses_no_byte() {
        let (mut long, mut short) = (Meter::default(), Meter::default());
        for second in 1..=3600 {
            long.record(10, second * 1_000_000_000 - second * 1000, second * 1_000_000_000);
        }
        short.record(5, 0, 1000);
        short.merge(long);
        let series = short.series();
        assert_eq!((short.bytes(), series.bytes.iter().sum::<u64>()), (36_005, 36_005));
        assert!((3600.0..3700.0).contains(&(series.bytes.len() as f64 * series.interval_seconds)));
        let latency = short.latency.summary().unwrap();
        assert!((latency.p50_us - 1800.0).abs() < 20.0 && latency.max_us == 3600.0, "{latency:?}");
    }
}
