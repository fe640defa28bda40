//! Counts finished requests in fixed memory, however long the trial.

mod demand;
mod gauge;
mod long_series;
mod slices;
mod steady;
mod waits;

pub use demand::DemandMeter;
pub use gauge::Gauge;
pub use long_series::LongSeries;
pub use slices::add_slices;
pub use steady::SteadyPart;
pub use waits::{LOOK_EVERY, Look, WaitFinder};

use crate::record::{Latency, PackedHistogram, Series, Steady, new_histogram};
use hdrhistogram::Histogram;
use slices::Slicer;

/// The series of bytes over time has this many intervals, which is enough to see the rate change within a trial.
const SERIES_LEN: usize = 64;
/// Intervals start at 2^24 ns, about 17 ms, and double whenever the series is full.
const FIRST_SHIFT: u32 = 24;

pub struct LatencyMeter {
    histogram: Histogram<u64>,
    total_ns: u64,
    max_ns: u64,
}

impl Default for LatencyMeter {
    fn default() -> Self {
        Self { histogram: new_histogram(), total_ns: 0, max_ns: 0 }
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

    /// The mean number of requests in flight during `seconds`, by Little's law.
    pub fn mean_in_flight(&self, seconds: f64) -> Option<f64> {
        (self.count() > 0).then(|| self.total_ns as f64 / 1e9 / seconds)
    }

    pub fn summary(&self) -> Option<Latency> {
        if self.count() == 0 {
            return None;
        }
        let mean_us = self.total_ns as f64 / 1e3 / self.count() as f64;
        Some(Latency::of(&self.histogram, mean_us, self.max_ns as f64 / 1e3))
    }

    pub fn packed(&self) -> Option<PackedHistogram> {
        (self.count() > 0).then(|| PackedHistogram::pack(&self.histogram))
    }
}

pub struct Meter {
    pub latency: LatencyMeter,
    /// The bytes that finished in each interval.
    series: [u64; SERIES_LEN],
    /// An interval lasts 2^shift nanoseconds, so that finding one needs no division.
    shift: u32,
    slicer: Slicer,
}

impl Default for Meter {
    fn default() -> Self {
        Self {
            latency: LatencyMeter::default(),
            series: [0; SERIES_LEN],
            shift: FIRST_SHIFT,
            slicer: Slicer::default(),
        }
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
        self.slicer.observe(bytes as u64, now);
    }

    /// The slices of what this meter has counted itself. Those of a meter that was merged into it are not kept.
    pub fn slices(&self) -> Vec<Steady> {
        self.slicer.slices()
    }

    /// Doubles the length of an interval, by adding up each two neighbours.
    #[cold]
    fn coarsen(&mut self) {
        self.series = std::array::from_fn(|at| self.series.iter().skip(2 * at).take(2).sum());
        self.shift += 1;
    }

    pub fn bytes(&self) -> u64 {
        self.series.iter().sum()
    }

    pub fn merge(&mut self, mut other: Self) {
        while self.shift < other.shift {
            self.coarsen();
        }
        while other.shift < self.shift {
            other.coarsen();
        }
        for (sum, bytes) in self.series.iter_mut().zip(other.series) {
            *sum += bytes;
        }
        self.latency.histogram += other.latency.histogram;
        self.latency.total_ns += other.latency.total_ns;
        self.latency.max_ns = self.latency.max_ns.max(other.latency.max_ns);
    }

    pub fn series(&self) -> Series {
        let used = self.series.iter().rposition(|&bytes| bytes > 0).map_or(0, |last| last + 1);
        Series { interval_seconds: (1u64 << self.shift) as f64 / 1e9, bytes: self.series[..used].to_vec() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
