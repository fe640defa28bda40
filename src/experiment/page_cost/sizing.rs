//! Chooses a table that this disk can load and query within the budget.

use crate::exit::refuse;
use crate::experiment::lab::Lab;
use crate::experiment::scratch;
use crate::sample;
use crate::settings::{Bounds, ReadSettings};
use crate::units::{DataSize, GIB, MB, MIB, seconds_text, size_text};
use crate::volume::Volume;
use crate::workload::read::{Coverage, Scanner};
use anyhow::Result;
use std::path::Path;
use std::time::{Duration, Instant};

/// The default budget. Making the cluster and three rounds take about 190 s on a typical disk.
pub const BUDGET: Duration = Duration::from_secs(240);
/// The whole run takes over a hundred times as long as one scan of the table.
const SCAN_SECONDS: f64 = 1.2;
/// In a smaller table, the narrowest range would have only a row or two.
const SMALLEST_TABLE: u64 = 8 * MIB;
/// Without a budget there is time for a table of this size on any disk.
const SMALLEST_UNHURRIED_TABLE: u64 = 32 * MIB;
/// Loading a larger table keeps a processor busy for too much of the default budget.
const LARGEST_TABLE: u64 = GIB;
/// Even a very slow disk writes this much in a moment.
const FIRST_SAMPLE: u64 = 2 * MIB;
/// This is enough for readahead to reach its pace.
const LARGEST_SAMPLE: u64 = 64 * MIB;
/// The speed of a scan is needed only roughly.
const SAMPLE_SCAN: Duration = Duration::from_secs(1);
/// Writing the sample and loading the table get these shares of the budget, which leaves most of it for the plans.
const SAMPLE_SHARE: f64 = 0.03;
const LOAD_SHARE: f64 = 0.15;
/// The indexes, and sorting for them, write up to as much again as the table.
const WRITES_PER_BYTE: f64 = 2.0;
/// initdb writes about this much.
const EMPTY_CLUSTER: u64 = 40 * MIB;
/// Timing each plan once takes at least as long as this many scans, since the wide ranges touch every page.
const LEAST_SCANS: f64 = 20.0;

/// The disk's sequential speeds, in bytes a second.
#[derive(Clone, Copy)]
pub struct Speeds {
    pub write: f64,
    pub read: f64,
}

fn read_speed(sample: &Path, time: Duration) -> Result<f64> {
    let mut scanner = Scanner::new(Volume::new(&[sample.into()])?, Coverage::Whole, false)?;
    let trial =
        scanner.measure(&ReadSettings::default().into(), Bounds { time: Some(time), ..Bounds::default() }, 0)?;
    Ok(trial.mb_per_s().unwrap_or(0.0) * MB)
}

impl Speeds {
    /// A write cannot be cut short, so a tiny sample first shows how large a one fits in `patience`.
    fn measure(lab: &mut Lab, directory: &Path, patience: Duration) -> Result<Self> {
        let start = Instant::now();
        let first = scratch::sample(lab, directory, DataSize::Bytes(FIRST_SAMPLE), Some(patience))?;
        let affordable = FIRST_SAMPLE as f64 * patience.div_duration_f64(start.elapsed());
        let bytes = (affordable as u64).clamp(FIRST_SAMPLE, LARGEST_SAMPLE);

        let second = first.path().join("second");
        let start = Instant::now();
        sample::generate(&second, DataSize::Bytes(bytes), Some(patience), |_| ())?;
        let write = bytes as f64 / start.elapsed().as_secs_f64();
        Ok(Self { write, read: read_speed(&second, SAMPLE_SCAN)? })
    }

    pub fn suited_bytes(self, budget: Duration) -> u64 {
        let haste = budget.div_duration_f64(BUDGET).min(1.0);
        let scannable = (self.read * SCAN_SECONDS).min(LARGEST_TABLE as f64) * haste;
        let loadable = self.write * budget.as_secs_f64() * LOAD_SHARE / WRITES_PER_BYTE;
        (scannable.min(loadable) as u64).max(SMALLEST_TABLE).next_multiple_of(MIB)
    }

    /// The least time in which a table of this size can be loaded, and each plan timed once.
    fn least_seconds(self, bytes: u64) -> f64 {
        let bytes = bytes as f64;
        (EMPTY_CLUSTER as f64 + WRITES_PER_BYTE * bytes) / self.write + LEAST_SCANS * bytes / self.read
    }
}

/// The size of the table: what was `asked` for, or else what suits the disk. Refuses one that cannot fit the budget.
pub fn table_bytes(lab: &mut Lab, directory: &Path, asked: Option<u64>, budget: Option<Duration>) -> Result<u64> {
    let Some(budget) = budget else {
        return match asked {
            Some(bytes) => Ok(bytes),
            None => unhurried_bytes(lab, directory),
        };
    };
    let speeds = Speeds::measure(lab, directory, budget.mul_f64(SAMPLE_SHARE))?;
    let bytes = asked.unwrap_or(speeds.suited_bytes(budget));
    let least = speeds.least_seconds(bytes);
    if least > budget.as_secs_f64() {
        let smaller = if bytes > SMALLEST_TABLE { ", or lower --size" } else { "" };
        refuse!(
            "{} is not enough time: on this disk, loading a table of {} and timing each plan once takes at least {}; raise --budget to several times that{smaller}",
            seconds_text(budget.as_secs_f64()),
            size_text(bytes),
            seconds_text(least)
        );
    }
    Ok(bytes)
}

fn unhurried_bytes(lab: &mut Lab, directory: &Path) -> Result<u64> {
    let sample = scratch::sample(lab, directory, DataSize::Bytes(LARGEST_SAMPLE), None)?;
    let scannable = read_speed(sample.path(), SAMPLE_SCAN)? * SCAN_SECONDS;
    Ok((scannable as u64).clamp(SMALLEST_UNHURRIED_TABLE, LARGEST_TABLE).next_multiple_of(MIB))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_shrinks_with_the_budget_and_with_either_speed() {
        let mib = |write: u64, read: u64, budget| {
            Speeds { write: (write * MIB) as f64, read: (read * MIB) as f64 }.suited_bytes(budget) / MIB
        };
        assert_eq!(mib(2000, 2000, BUDGET), 1024);
        assert_eq!(mib(2000, 2000, BUDGET / 4), 256);
        assert_eq!(mib(2000, 100, BUDGET), 120);
        assert_eq!(mib(5, 2000, BUDGET), 90);
        assert_eq!(mib(5, 5, BUDGET), 8);
    }
}
