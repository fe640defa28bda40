//! The one figure that each kind of case is judged by.

use super::trial::Trial;
use crate::settings::{QuerySettings, Settings, Task};

#[derive(Clone, Copy, PartialEq)]
pub enum Better {
    Higher,
    Lower,
}

#[derive(Clone, Copy)]
pub struct Figure {
    pub of: fn(&Trial) -> Option<f64>,
    pub better: Better,
    pub unit: &'static str,
}

impl Figure {
    pub const MB_PER_S: Self = Self { of: Trial::mb_per_s, better: Better::Higher, unit: "MB/s" };
    /// Until the final fsync, a buffered write has reached only memory.
    pub const SYNCED_MB_PER_S: Self = Self { of: Trial::synced_mb_per_s, better: Better::Higher, unit: "MB/s" };
    pub const LONGEST_WAIT: Self = Self { of: |trial| Some(trial.waits()?.max_us), better: Better::Lower, unit: "µs" };
    pub const P99: Self = Self { of: |trial| Some(trial.latency?.p99_us), better: Better::Lower, unit: "p99, µs" };
    pub const SECONDS: Self = Self { of: |trial| Some(trial.seconds), better: Better::Lower, unit: "seconds" };
    pub const COMMITS_PER_S: Self = Self { of: Trial::requests_per_s, better: Better::Higher, unit: "commits/s" };

    /// `best`, ratios, prices and `compare` go by this alone.
    pub fn headline(settings: &Settings) -> Self {
        match settings {
            Settings::Query(QuerySettings { task: Task::Updates { .. }, .. }) => Self::P99,
            Settings::Query(QuerySettings { task: Task::Range { .. }, .. }) => Self::SECONDS,
            Settings::Commit(_) => Self::COMMITS_PER_S,
            Settings::Read(_) | Settings::Query(_) | Settings::Idle => Self::MB_PER_S,
            Settings::Write(_) => Self::SYNCED_MB_PER_S,
        }
    }

    pub fn is_throughput(self) -> bool {
        self.unit == Self::MB_PER_S.unit
    }

    /// The value turned so that more is better.
    pub fn score(self, value: f64) -> f64 {
        if self.better == Better::Higher { value } else { 1.0 / value }
    }
}
