//! What PostgreSQL's own table scan would get on a volume.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ServerForecast {
    pub version: u32,
    /// The workers beside the leader.
    pub parallel_workers: u32,
    /// The most that all those processes can scan on this machine's cores. Null if the server's programs could not be
    /// run, and the other figures are then for the reading alone.
    pub cpu_mb_per_s: Option<f64>,
    /// The same for one process.
    pub process_mb_per_s: Option<f64>,
    /// What the server's reads get at the present readahead, with no work on the rows.
    pub reading_mb_per_s: f64,
    pub mb_per_s: ByReadahead,
    /// Null without the size of a table.
    pub scan_seconds: Option<ByReadahead>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ByReadahead {
    pub present: f64,
    /// Null if no other readahead was tried. It equals `present` if none is advised.
    pub advised: Option<f64>,
}
