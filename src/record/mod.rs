//! The versioned result of a run. Trials hold raw counts; `analysis` derives the rest from them.
//!
//! A saved record must open in every later release: add fields with a default, and never rename,
//! retype or remove one.

mod derived;
mod file;
mod machine;
mod trial;
mod write;

pub use derived::{Candidate, Code, Limit, Match, PageCost, Recommendation, Summary, Warning};
pub use file::{load, read_text};
pub use machine::{DiskFacts, FilesystemFacts, Machine};
pub use trial::{BadPage, DeviceActivity, Latency, PageCounts, Series, ServerTrial, Steady, Trial};
pub use write::{Cause, DirtyLimits, Sample, Stall, WriteTrial};

use crate::settings::Settings;
use crate::stats::Comparison;
use crate::units::Price;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

pub const FORMAT: u32 = 1;

/// The result of one seqscan run. A figure that could not be measured is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub format: u32,
    pub command: Command,
    pub label: String,
    /// False after an interrupt or a failure.
    pub complete: bool,
    /// Why the run is not complete.
    pub error: Option<String>,
    #[serde(default)]
    pub run: Run,
    pub price: Option<Price>,
    pub machine: Machine,
    pub dataset: DatasetFacts,
    /// What the run had to leave out, with the cause and the remedy.
    #[serde(default)]
    pub unavailable: BTreeMap<String, String>,
    /// The index of the fastest case that read from storage; for `write`, of the fastest with its sync.
    pub best: Option<usize>,
    #[serde(default)]
    pub cases: Vec<Case>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recommendation: Option<Recommendation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page_cost: Option<PageCost>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerFacts>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Candidate>,
    /// For `compare`: why the candidates may not be comparable. Other warnings are on their cases.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    Bench,
    #[default]
    Scan,
    Tune,
    PageCost,
    Write,
    Pg,
    Compare,
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How the run was asked for.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Run {
    /// The version of seqscan.
    pub version: String,
    /// RFC 3339, UTC.
    pub started: String,
    /// The command line, less any password.
    pub arguments: Vec<String>,
    pub seed: Option<u64>,
    pub lifetime_seconds: f64,
    /// Flags that were given but mattered to no case.
    pub ignored: Vec<String>,
    /// For `page-cost`: the share of random reads assumed to hit a cache.
    pub cached: Option<f64>,
    /// For `write`: the shortest write that counts as a stall.
    pub stall_seconds: Option<f64>,
    /// For `compare`: the slowdown that counts as a regression.
    pub fail_slower: Option<f64>,
}

impl Default for Run {
    fn default() -> Self {
        Self {
            version: String::new(),
            started: String::new(),
            arguments: Vec::new(),
            seed: None,
            lifetime_seconds: 3.0 * 365.25 * 86_400.0,
            ignored: Vec::new(),
            cached: None,
            stall_seconds: None,
            fail_slower: None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DatasetFacts {
    pub files: u64,
    pub bytes: u64,
    /// Known only when pages were worked on.
    pub page_size: Option<u64>,
}

/// The server that `pg` measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerFacts {
    pub version: String,
    pub table: String,
    /// Whether it was a throwaway cluster.
    pub scratch: bool,
    /// Its own I/O settings, before a case changed any.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Case {
    /// The part that the case plays in its command, the same on every machine; or its group in a
    /// config file.
    pub name: Option<String>,
    pub settings: Settings,
    pub trials: Vec<Trial>,
    #[serde(default)]
    pub summary: Summary,
    /// Against case 0.
    pub versus_baseline: Option<Comparison>,
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

impl Case {
    pub fn new(name: impl Into<String>, settings: Settings) -> Self {
        Self { name: Some(name.into()), settings, ..Self::default() }
    }

    pub fn is(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    /// One figure from each trial that has it.
    pub fn values(&self, figure: impl Fn(&Trial) -> Option<f64>) -> Vec<f64> {
        self.trials.iter().filter_map(figure).filter(|value| value.is_finite()).collect()
    }

    /// MB/s of each trial that moved any data.
    pub fn rates(&self) -> Vec<f64> {
        self.values(Trial::mb_per_s)
    }

    pub fn rate(&self) -> Option<f64> {
        self.summary.mb_per_s.map(|estimate| estimate.mean)
    }

    /// One total over another, across the trials that have both.
    pub fn ratio(&self, pair: impl Fn(&Trial) -> Option<(f64, f64)>) -> Option<f64> {
        let (above, below) = self.trials.iter().filter_map(pair).fold((0.0, 0.0), |sum, (a, b)| (sum.0 + a, sum.1 + b));
        Some(above / below).filter(|ratio| ratio.is_finite())
    }

    pub fn warns(&self, code: Code) -> bool {
        self.warnings.iter().any(|warning| warning.code == code)
    }
}

impl Record {
    pub fn case(&self, name: &str) -> Option<&Case> {
        self.cases.iter().find(|case| case.is(name))
    }

    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.cases.iter().flat_map(|case| &case.trials)
    }

    pub fn best_case(&self) -> Option<&Case> {
        self.cases.get(self.best?)
    }
}
