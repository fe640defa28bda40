//! The parts of a record that are worked out from its trials, and again whenever it is loaded.

use super::Record;
use super::checkup::{AssuredRates, RequirementResult};
use super::foreground::{StreamSummary, Streams};
use super::latency::Latency;
use super::probe::Change;
use super::server::BuffersWritten;
use crate::stats::{Comparison, Estimate};
use crate::units::Price;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt;

/// Skips a saved value that will be worked out again, so that nothing a later release puts there can
/// keep the record from opening.
pub(super) fn rederived<'de, D: Deserializer<'de>, T: Default>(saved: D) -> Result<T, D::Error> {
    IgnoredAny::deserialize(saved).map(|_| T::default())
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(default)]
pub struct Summary {
    /// The figure that the case is judged by: `synced_mb_per_s` for writes, commits a second for commits, the p99 in µs for
    /// updates, seconds for a forced plan, else `mb_per_s`.
    pub headline: Option<Estimate>,
    pub mb_per_s: Option<Estimate>,
    /// MB per CPU second: the most that one core could deliver this way.
    pub cpu_ceiling_mb_per_s: Option<f64>,
    #[serde(rename = "limit")]
    pub bottleneck: Bottleneck,
    /// What caps it, where that was shown.
    pub cap: Option<Cap>,
    /// Whether it kept to `max_rate`, which is then all that holds it back.
    pub paced: bool,
    /// What would have to be tried before the storage could be called the bottleneck.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub untried: Vec<Change>,
    /// Each device's own rate, where there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<DeviceRate>,
    /// The price over the headline figure.
    pub price_per_mb_per_s: Option<f64>,
    pub requests_per_s: Option<f64>,
    /// Of all the case's requests together. A record without histograms gives its worst trial's percentiles.
    pub latency: Option<Latency>,
    /// For `write`: the same for the flush calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flush_latency: Option<Latency>,
    pub achieved_depth: Option<f64>,
    /// The mean size of the requests that reached the device.
    pub device_request_bytes: Option<f64>,
    /// For a server: its rate over the best raw rate.
    pub efficiency: Option<f64>,
    /// For a server: against the server's first case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub versus_first_server: Option<Comparison>,
    /// For `write`: the rate with the final fsync counted.
    pub synced_mb_per_s: Option<Estimate>,
    /// For updates: in all the trials together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffers_written: Option<BuffersWritten>,
    /// For `impact`: the requests that ran beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foreground: Option<Streams<StreamSummary>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(tag = "kind", content = "value", rename_all = "kebab-case")]
pub enum Cap {
    /// In MB/s.
    Throughput(f64),
    Iops(f64),
    /// In cores.
    CpuQuota(f64),
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct DeviceRate {
    pub name: String,
    pub mb_per_s: Estimate,
    pub depth: u32,
}

/// What holds a case back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Bottleneck {
    Cpu,
    Storage,
    /// Too little in flight to fill the device.
    Latency,
    #[default]
    Unknown,
}

impl fmt::Display for Bottleneck {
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    NotCold,
    CacheShare,
    SparseData,
    MaybeUnwritten,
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
    HypervisorFaults,
    FlushIgnored,
    /// A cache answers the flushes, or may: they are safe only if it has a battery.
    FlushCached,
    NoCheckpoint,
    Overloaded,
    ShortSample,
    DirtyData,
    /// The checkup that a watch goes by seems to be of another volume.
    OtherVolume,
    /// From a later release. Such a warning is kept as it was saved.
    #[serde(untagged)]
    Later(String),
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One of the report's opening sentences.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub code: &'static str,
    pub text: String,
    /// What it rests on.
    #[serde(flatten)]
    pub figures: BTreeMap<&'static str, Value>,
}

impl Finding {
    pub fn new(code: &'static str, text: impl Into<String>) -> Self {
        Self { code, text: text.into(), figures: BTreeMap::new() }
    }

    pub fn with(mut self, name: &'static str, figure: impl Serialize) -> Self {
        self.figures.insert(name, serde_json::to_value(figure).unwrap_or_default());
        self
    }
}

/// What the run has to say about one setting.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Advice {
    /// `readahead`, `block-size`, `depth`, `first-reads`, or a PostgreSQL setting's own name.
    pub setting: String,
    /// Null if it is not known.
    pub present: Option<String>,
    /// The value to have; null if nothing is known.
    pub value: Option<String>,
    /// True only if `value` beat the present one in this run.
    pub change: bool,
    /// Whether both were measured on the work that the setting governs.
    pub tried: bool,
    /// What `value` measured over what the present one did, with every other setting held still.
    pub effect: Option<Comparison>,
    /// The work that `effect` was measured on, where a setting governs several kinds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work: Option<&'static str>,
    /// Lines to paste.
    pub apply: Vec<String>,
    pub undo: Vec<String>,
    /// What else to know before pasting.
    pub note: Option<String>,
}

impl Advice {
    /// The `setting` of the advice to read a volume that is still loading, which sets nothing.
    pub const FIRST_READS: &str = "first-reads";
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(default)]
pub struct Recommendation {
    /// The smallest that is within 5% of the best, for buffered read(2) or the scans of `--postgres`.
    pub readahead: Option<u64>,
    /// False only if that readahead beat the present one.
    pub keep_readahead: Option<bool>,
    /// For io_uring.
    pub block_size: Option<u64>,
    pub depth: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[serde(default)]
pub struct PageCost {
    /// The time of a cold random page over that of a cold sequential one, both by buffered read(2).
    pub ratio: Option<f64>,
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// For `random_page_cost`: what did best on a planner if it was tried on one, and otherwise the estimate.
    pub suggested: Option<f64>,
    /// What the formula gives.
    pub estimate: Option<f64>,
    /// What each value did on a planner.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tried: Vec<TriedCost>,
    /// Why nothing is suggested.
    pub withheld: Option<String>,
    /// The time of a cached random page over that of a cold sequential one.
    pub cached_ratio: Option<f64>,
    /// The same for a cached sequential page.
    pub cached_sequential_ratio: Option<f64>,
    pub effective_io_concurrency: Option<u32>,
    /// The ratio by each way of reading.
    pub methods: Vec<PageCostMethod>,
    /// Shares of reads that hit a cache, each with the `random_page_cost` that it gives.
    pub by_cached_share: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct TriedCost {
    pub random_page_cost: f64,
    /// The time of the plan that the planner chose over that of the fastest plan, for the query where that is most.
    pub worst_slowdown: f64,
    /// Whether that plan was cancelled, so that the true figure is higher.
    pub at_least: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct PageCostMethod {
    pub name: &'static str,
    pub random_us: f64,
    pub sequential_us: f64,
    pub ratio: Comparison,
}

/// One machine in a comparison.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Candidate {
    pub label: String,
    /// The total over the lifetime.
    pub price: Option<f64>,
    pub price_per_month: Option<f64>,
    /// Its checkup's verdict. Null for "cannot tell", and without a checkup.
    pub fit: Option<bool>,
    /// Each `--require` of the comparison.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<RequirementResult>,
    /// What `--demand` is held against.
    pub assured: AssuredRates,
    /// What it lacks for `--require` and `--demand`, as clauses.
    #[serde(deserialize_with = "rederived")]
    pub shortfalls: Vec<String>,
    /// The same for what it was not shown to have.
    #[serde(deserialize_with = "rederived")]
    pub unknowns: Vec<String>,
    /// The headline figure of its best case.
    #[serde(deserialize_with = "rederived")]
    pub mb_per_s: Option<Estimate>,
    pub price_per_mb_per_s: Option<f64>,
    /// Against the first candidate.
    #[serde(deserialize_with = "rederived")]
    pub versus_baseline: Option<Comparison>,
    /// Of plain read(2).
    #[serde(deserialize_with = "rederived")]
    pub read_mb_per_s: Option<Estimate>,
    pub read_price_per_mb_per_s: Option<f64>,
    pub seconds_per_terabyte: Option<f64>,
    /// Its cases that the first candidate has too.
    #[serde(deserialize_with = "rederived")]
    pub matches: Vec<Match>,
    /// Where it stands among the candidates.
    #[serde(deserialize_with = "rederived")]
    pub ranks: Ranks,
    /// Whether it is slower than `--fail-slower` allows, or now stalls or ends in I/O errors.
    pub regressed: bool,
    pub stated_price: Option<Price>,
    /// A vendor's claim; null if measured.
    pub quoted_mb_per_s: Option<f64>,
    pub quoted_iops: Option<f64>,
    /// What was measured; null if quoted.
    pub record: Option<Box<Record>>,
}

impl Candidate {
    /// Whether it could be bought.
    pub fn suits(&self) -> bool {
        self.fit == Some(true) && self.shortfalls.is_empty() && self.unknowns.is_empty()
    }
}

/// From 0, the best; null without the figure.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Ranks {
    pub speed: Option<usize>,
    pub price: Option<usize>,
    pub read_speed: Option<usize>,
    pub read_price: Option<usize>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Match {
    /// An index into this candidate's cases.
    pub case: usize,
    /// An index into the first candidate's cases.
    pub baseline_case: usize,
    pub versus_baseline: Comparison,
}
