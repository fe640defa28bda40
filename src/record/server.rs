//! A PostgreSQL server, and what it did in a trial.

use crate::settings::{KeyRange, QueryPlan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The server that was measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerFacts {
    pub version: String,
    pub table: String,
    /// Whether it was a throwaway cluster.
    pub scratch: bool,
    /// Its I/O settings and those that the cases chose, before any was changed.
    pub settings: BTreeMap<String, String>,
    /// What both the server and the raw scans read.
    pub relations: Vec<Relation>,
    /// For `page-cost`: what the planner would do with each query.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<PlannerChoice>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Relation {
    pub name: String,
    pub kind: RelationKind,
    /// Its first segment, within the data directory.
    pub path: Option<String>,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RelationKind {
    Heap,
    Toast,
    ToastIndex,
    Index,
}

impl RelationKind {
    pub fn words(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Toast => "TOAST data",
            Self::ToastIndex => "TOAST index",
            Self::Index => "index",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PlannerChoice {
    pub rows: KeyRange,
    /// Each value of `random_page_cost`, in rising order, with the plan that it leads to.
    pub plans: Vec<(f64, QueryPlan)>,
}

/// What a PostgreSQL server did besides reading.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ServerTrial {
    /// Bytes of the table that it found in shared_buffers.
    pub buffer_hit_bytes: Option<u64>,
    /// What its processes wrote, or left dirty in shared_buffers.
    pub dirtied_bytes: Option<u64>,
    /// WAL written by the whole server.
    pub wal_bytes: Option<u64>,
    /// The case's settings, as the server reported them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub in_effect: BTreeMap<String, String>,
    /// Whether the query was cancelled for taking too long, so that its time is a lower bound.
    pub timed_out: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updates: Option<UpdateTrial>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UpdateTrial {
    pub buffers_written: BuffersWritten,
    /// The start and end of each checkpoint, in seconds since the trial began.
    pub checkpoints: Vec<(f64, f64)>,
    /// For each interval, when it began and the longest latency, in µs, of the transactions scheduled in it.
    pub slowest: Vec<(f64, f64)>,
}

/// The shared buffers that each kind of process wrote out.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct BuffersWritten {
    pub backend: u64,
    pub bgwriter: u64,
    pub checkpointer: u64,
}

impl BuffersWritten {
    pub fn combine(self, other: Self, how: fn(u64, u64) -> u64) -> Self {
        Self {
            backend: how(self.backend, other.backend),
            bgwriter: how(self.bgwriter, other.bgwriter),
            checkpointer: how(self.checkpointer, other.checkpointer),
        }
    }
}
