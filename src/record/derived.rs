//! The parts of a record that are worked out from its trials, and again whenever it is loaded.

use super::{Latency, Record};
use crate::stats::{Comparison, Estimate};
use crate::units::Price;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    pub mb_per_s: Option<Estimate>,
    /// MB per CPU second: the most that one core could deliver this way.
    pub cpu_ceiling_mb_per_s: Option<f64>,
    pub limit: Limit,
    pub price_per_mb_per_s: Option<f64>,
    pub requests_per_s: Option<f64>,
    /// Each percentile's mean over the trials, and the highest maximum.
    pub latency: Option<Latency>,
    pub achieved_depth: Option<f64>,
    /// The mean size of the requests that reached the device.
    pub device_request_bytes: Option<f64>,
    /// For a server: its rate over the best raw rate.
    pub efficiency: Option<f64>,
    /// For `write`: the rate with the final fsync counted.
    pub synced_mb_per_s: Option<Estimate>,
}

/// What holds a case back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Cpu,
    Storage,
    /// Too little in flight to fill the device.
    Latency,
    #[default]
    Unknown,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    pub code: Code,
    /// The cause and the remedy.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    NotCold,
    CacheShare,
    SparseData,
    SmallDataset,
    DepthIgnored,
    SettingIgnored,
    FeatureUnavailable,
    DataChanged,
    UnverifiedPages,
    ReadaheadNoEffect,
    ReadaheadMasked,
    ReadaheadChanged,
    Noisy,
    Unsteady,
    BusyMachine,
    DirtiedPages,
    NotComparable,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Recommendation {
    /// The smallest that is within 5% of the best, for buffered read(2).
    pub readahead: Option<u64>,
    /// Whether the present readahead is as good, or not significantly worse, so that nothing needs to change.
    pub keep_readahead: Option<bool>,
    /// For io_uring.
    pub block_size: Option<u64>,
    pub depth: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageCost {
    /// The time of a cold random page over that of a cold sequential one, both by buffered read(2).
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// For `random_page_cost`.
    pub suggested: Option<f64>,
    /// Why nothing is suggested.
    pub withheld: Option<String>,
    /// The time of a cached page over that of a cold sequential one.
    pub cached_ratio: Option<f64>,
    pub effective_io_concurrency: Option<u32>,
}

/// One machine in a comparison.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Candidate {
    pub label: String,
    /// The total over the lifetime.
    pub price: Option<f64>,
    /// Of its best way of reading.
    pub mb_per_s: Option<Estimate>,
    pub price_per_mb_per_s: Option<f64>,
    /// Against the first candidate.
    pub versus_baseline: Option<Comparison>,
    /// Of plain read(2).
    pub read_mb_per_s: Option<Estimate>,
    pub read_price_per_mb_per_s: Option<f64>,
    pub seconds_per_terabyte: Option<f64>,
    /// Its cases that the first candidate has too.
    pub matches: Vec<Match>,
    /// Whether it is slower than `--fail-slower` allows.
    pub regressed: bool,
    pub stated_price: Option<Price>,
    /// A vendor's claim; null if measured.
    pub quoted_mb_per_s: Option<f64>,
    /// What was measured; null if quoted.
    pub record: Option<Box<Record>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Match {
    /// An index into this candidate's cases.
    pub case: usize,
    /// An index into the first candidate's cases.
    pub baseline_case: usize,
    pub versus_baseline: Comparison,
}
