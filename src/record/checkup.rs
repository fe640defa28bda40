//! The figures that sum a volume up.

use super::foreground::KnownLatency;
use super::server_scan::ServerForecast;
use crate::stats::Estimate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A part that could not be measured is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Checkup {
    /// Whether every rule holds. Null for "cannot tell": none fails, but not all have an answer.
    pub fit: Option<bool>,
    /// Of the fastest scan.
    pub mb_per_s: Option<Estimate>,
    /// Of buffered read(2) at the present readahead.
    pub present_mb_per_s: Option<Estimate>,
    pub iops: Option<Estimate>,
    /// Of large direct overwrites, in order.
    pub write_mb_per_s: Option<Estimate>,
    /// Of direct overwrites of random pages.
    pub write_iops: Option<Estimate>,
    /// Of writing a new file, with its syncs.
    pub grow_mb_per_s: Option<Estimate>,
    /// Of one random read at a time.
    pub read_latency: Option<KnownLatency>,
    /// From one writer.
    pub commits_per_s: Option<Estimate>,
    pub commit_latency: Option<KnownLatency>,
    /// Of commits that arrive evenly, timed from their arrival.
    pub paced_commit_latency: Option<KnownLatency>,
    /// The longest time for which the volume finished nothing, other than by the test's own overload.
    pub worst_stall_seconds: Option<f64>,
    /// The least time that loading or restoring `run.table_bytes` takes.
    pub load_seconds: Option<f64>,
    /// Beside the scan that slows random reads most.
    pub read_latency_during_scan: Option<KnownLatency>,
    pub scan_seconds: Option<ScanSeconds>,
    /// A table scan as PostgreSQL itself makes it.
    pub postgres: Option<ServerForecast>,
    /// The price over the lifetime, for each MB/s of the fastest scan.
    pub price_per_mb_per_s: Option<f64>,
    pub price_per_1000_iops: Option<f64>,
    pub requirements: Vec<RequirementResult>,
    /// Each rule, on each device that it applies to.
    pub rules: Vec<RuleResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RuleResult {
    pub name: String,
    /// Null for "cannot tell".
    pub met: Option<bool>,
    /// A time is in seconds.
    pub measured: Option<f64>,
    pub device: Option<String>,
}

/// How long reading a table would take.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScanSeconds {
    /// By buffered read(2) at the present readahead.
    pub present: Option<f64>,
    pub best: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RequirementResult {
    pub text: String,
    /// False too if its figure could not be measured.
    pub met: bool,
    /// A time is in seconds.
    pub measured: Option<f64>,
    /// What the figure is known to be at least, where there was too little to measure it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<f64>,
    /// Whether it is not met only because the run cannot be sure that it is.
    pub unsure: bool,
}

/// What a checkup's parts gave. It stands in for them, since nothing can be worked out again once they are gone.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Abridged {
    pub checkup: Checkup,
    /// The rate that each of its cases was judged by, in MB/s.
    pub rates: Vec<Option<Estimate>>,
}

/// The least that a volume can be relied on to do. Each is null if that is not known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AssuredRates {
    pub iops: Option<f64>,
    pub write_iops: Option<f64>,
    pub mb_per_s: Option<f64>,
    pub write_mb_per_s: Option<f64>,
}
