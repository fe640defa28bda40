//! The figures that sum a volume up.

use super::foreground::KnownLatency;
use crate::stats::Estimate;
use schemars::JsonSchema;
use serde::Serialize;

/// A part that could not be measured is null.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Checkup {
    /// Whether every rule holds. Null if none fails, but not all could be checked.
    pub fit: Option<bool>,
    /// Of the fastest scan.
    pub mb_per_s: Option<Estimate>,
    /// Of buffered read(2) at the present readahead.
    pub present_mb_per_s: Option<Estimate>,
    pub iops: Option<Estimate>,
    /// Of one random read at a time.
    pub read_latency: Option<KnownLatency>,
    /// From one writer.
    pub commits_per_s: Option<Estimate>,
    pub commit_latency: Option<KnownLatency>,
    /// Beside the scan that slows random reads most.
    pub read_latency_during_scan: Option<KnownLatency>,
    pub scan_seconds: Option<ScanSeconds>,
    /// The price over the lifetime, for each MB/s of the fastest scan.
    pub price_per_mb_per_s: Option<f64>,
    pub price_per_1000_iops: Option<f64>,
    pub requirements: Vec<RequirementResult>,
}

/// How long reading a table would take.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct ScanSeconds {
    /// By buffered read(2) at the present readahead.
    pub present: Option<f64>,
    pub best: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RequirementResult {
    pub text: String,
    /// False too if its figure could not be measured.
    pub met: bool,
    /// A time is in seconds.
    pub measured: Option<f64>,
}
