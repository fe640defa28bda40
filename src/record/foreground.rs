//! The paced reads and commits that `impact` runs beside a scan.

use super::latency::{Latency, PackedHistogram};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The foreground's two kinds of request.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Streams_of_{T}")]
pub struct Streams<T> {
    pub reads: T,
    pub commits: Option<T>,
}

impl<T> Streams<T> {
    pub fn all(&self) -> impl Iterator<Item = &T> {
        [&self.reads].into_iter().chain(&self.commits)
    }
}

/// One kind of request during one trial. Latency runs from the time that a request was scheduled for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StreamTrial {
    pub requests: u64,
    pub seconds: f64,
    pub latency: Option<Latency>,
    pub histogram: Option<PackedHistogram>,
}

/// One kind of request during all of a case's trials.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct StreamSummary {
    pub per_second: Option<f64>,
    pub requests: u64,
    pub latency: Option<KnownLatency>,
}

/// A latency without the percentiles for which there were too few requests.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KnownLatency {
    pub mean_us: f64,
    pub p50_us: f64,
    pub p99_us: Option<f64>,
    pub p999_us: Option<f64>,
    pub max_us: f64,
}

impl KnownLatency {
    /// Among this many, 19 times out of 20 at least one is slower than the true p99.
    pub const ENOUGH_FOR_P99: u64 = 300;

    pub fn of(Latency { mean_us, p50_us, p99_us, p999_us, max_us }: Latency, requests: u64) -> Self {
        let p99_us = (requests >= Self::ENOUGH_FOR_P99).then_some(p99_us);
        let p999_us = (requests >= 10 * Self::ENOUGH_FOR_P99).then_some(p999_us);
        Self { mean_us, p50_us, p99_us, p999_us, max_us }
    }
}

impl StreamSummary {
    pub fn p99_us(&self) -> Option<f64> {
        self.latency?.p99_us
    }
}

/// What `impact` was asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ForegroundPlan {
    /// The scheduled rates.
    pub per_second: Streams<u64>,
    pub max_p99_seconds: Option<f64>,
    /// What was scanned, as it was typed.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Impact {
    /// The index of the fastest case that kept the foreground within its limits.
    pub gentle: Option<usize>,
    /// Those limits.
    pub max_p99_us: Option<Streams<f64>>,
    /// The command that scans as the gentle case does.
    pub command: Option<String>,
}
