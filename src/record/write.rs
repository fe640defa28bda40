//! What a write trial adds: its timeline, and the kernel's state beside it.

use super::derived::rederived;
use super::latency::{Latency, PackedHistogram};
use crate::settings::Flush;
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync_histogram: Option<PackedHistogram>,
    #[serde(skip)]
    pub flush: Option<Flush>,
    /// All of them, also those beyond the ones that `stalls` lists.
    pub stall_count: u64,
    pub stalled_seconds: f64,
    pub interval_blocks: u64,
    /// How many intervals each entry of `interval_seconds` is the slowest of.
    pub intervals_per_entry: u64,
    /// The time that each `interval_blocks` writes took.
    pub interval_seconds: Vec<f64>,
    #[serde(rename = "samples")]
    pub states: Vec<KernelState>,
    #[serde(rename = "limits")]
    pub rules: WritebackRules,
    /// For the growth of a file: whether it ended at the most that the file may take.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ran_out_of_room: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Stall {
    pub at_seconds: f64,
    pub seconds: f64,
    /// How much of that was spent in the flush that followed the write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flush_seconds: Option<f64>,
    #[serde(default, deserialize_with = "rederived")]
    pub cause: Cause,
    /// The reason for that cause, in words.
    #[serde(default)]
    pub evidence: String,
    /// The kernel's state during the stall, or as near to it as was seen.
    #[serde(rename = "sample")]
    pub state: Option<KernelState>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    DirtyThrottling,
    StablePages,
    Journal,
    Reclaim,
    SlowFlush,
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
pub struct KernelState {
    pub at_seconds: f64,
    /// Of the whole machine.
    pub dirty_bytes: u64,
    pub writeback_bytes: u64,
    pub background_threshold_bytes: u64,
    pub threshold_bytes: u64,
    /// Of the file being written.
    pub file_dirty_bytes: Option<u64>,
    pub file_writeback_bytes: Option<u64>,
    /// Since the trial began.
    pub device_written_bytes: Option<u64>,
    /// The share of time since the previous state in which some task waited for I/O.
    pub io_pressure: Option<f64>,
    /// Allocations since the previous state that had to reclaim memory.
    pub reclaim_stalls: u64,
    /// The kernel function in which a blocked writer was asleep; or `(running)`, or `(paused)`.
    pub waiting_in: Option<String>,
}

impl KernelState {
    /// Stands in `waiting_in` for a writer that was runnable, not asleep.
    pub const RUNNING: &str = "(running)";
    /// Stands in `waiting_in` when the watching thread did not get to run either.
    pub const PAUSED: &str = "(paused)";

    /// The kernel starts to slow writers midway between its two thresholds.
    pub fn throttle_bytes(&self) -> u64 {
        self.background_threshold_bytes.midpoint(self.threshold_bytes)
    }

    pub fn unwritten_bytes(&self) -> u64 {
        self.dirty_bytes.saturating_add(self.writeback_bytes)
    }
}

/// The settings that govern write-back for the file being written.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WritebackRules {
    pub expiry_seconds: Option<f64>,
    /// The device's own dirty limit, if it is enforced below the machine's.
    pub strict_device_bytes: Option<u64>,
    /// Whether a page under write-back must not change.
    pub stable_writes: Option<bool>,
    pub journal_commit_seconds: Option<f64>,
}
