//! What a write trial adds: its timeline, and the kernel's state beside it.

use super::Latency;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WriteTrial {
    /// Not part of the trial's `seconds`.
    pub final_sync_seconds: f64,
    /// Of the flush strategy's calls.
    pub sync_latency: Option<Latency>,
    /// All of them, also those beyond the ones that `stalls` lists.
    pub stall_count: u64,
    pub stalled_seconds: f64,
    pub interval_blocks: u64,
    /// How many intervals each entry of `interval_seconds` is the slowest of.
    pub intervals_per_entry: u64,
    /// The time that each `interval_blocks` writes took.
    pub interval_seconds: Vec<f64>,
    pub samples: Vec<Sample>,
    pub limits: DirtyLimits,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Stall {
    pub at_seconds: f64,
    pub seconds: f64,
    pub cause: Cause,
    /// The reason for that cause, in words.
    #[serde(default)]
    pub evidence: String,
    /// The kernel's state during the stall, or as near to it as was sampled.
    pub sample: Option<Sample>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    DirtyThrottling,
    StablePages,
    Journal,
    Reclaim,
    #[default]
    Unknown,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The kernel's write-back state at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sample {
    pub at_seconds: f64,
    /// Of the whole machine.
    pub dirty_bytes: u64,
    pub writeback_bytes: u64,
    pub background_threshold_bytes: u64,
    pub threshold_bytes: u64,
    /// Of the scratch file.
    pub file_dirty_bytes: Option<u64>,
    pub file_writeback_bytes: Option<u64>,
    /// Since the trial began.
    pub device_written_bytes: Option<u64>,
    /// The share of time since the previous sample in which some task waited for I/O.
    pub io_pressure: Option<f64>,
    /// Allocations since the previous sample that had to reclaim memory.
    pub reclaim_stalls: u64,
    /// The kernel function in which a blocked writer was asleep; or `(running)`, or `(paused)`.
    pub waiting_in: Option<String>,
}

impl Sample {
    /// Stands in `waiting_in` for a writer that was runnable, not asleep.
    pub const RUNNING: &str = "(running)";
    /// Stands there when the sampling thread did not get to run either.
    pub const PAUSED: &str = "(paused)";

    /// The kernel starts to slow writers midway between its two thresholds.
    pub fn throttle_bytes(&self) -> u64 {
        self.background_threshold_bytes.midpoint(self.threshold_bytes)
    }

    pub fn unwritten_bytes(&self) -> u64 {
        self.dirty_bytes.saturating_add(self.writeback_bytes)
    }
}

/// The settings that govern write-back for the scratch file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DirtyLimits {
    pub expiry_seconds: Option<f64>,
    /// The device's own dirty limit, if it is enforced below the machine's.
    pub strict_device_bytes: Option<u64>,
    /// Whether a page under write-back must not change.
    pub stable_writes: Option<bool>,
    pub journal_commit_seconds: Option<f64>,
}
