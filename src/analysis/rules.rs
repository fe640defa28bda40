//! The few rules behind words such as "suits" and "fit". The manual gives their sources.

use crate::record::{Case, Code};

/// etcd's rule for a disk that holds a log.
pub const WAL_P99_US: f64 = 10_000.0;

/// What the smallest general-purpose cloud volumes include. A tenth less will do, since a cap is seldom met exactly.
pub const BASELINE_MB_PER_S: f64 = 125.0;
pub const BASELINE_IOPS: f64 = 3000.0;

pub fn reaches(value: f64, baseline: f64) -> bool {
    value >= 0.9 * baseline
}

#[derive(Clone, Copy, PartialEq)]
pub enum ForWal {
    Suits,
    TooSlow,
    /// Its flushes do not reach the medium.
    Unsafe,
    TooFewCommits,
}

pub fn for_wal(case: &Case) -> ForWal {
    match case.known_latency() {
        _ if case.warns(Code::FlushIgnored) => ForWal::Unsafe,
        // If half of them are too slow, no p99 is needed.
        Some(latency) if latency.p99_us.unwrap_or(latency.p50_us) >= WAL_P99_US => ForWal::TooSlow,
        Some(latency) if latency.p99_us.is_some() => ForWal::Suits,
        _ => ForWal::TooFewCommits,
    }
}
