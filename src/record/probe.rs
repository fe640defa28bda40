//! What was tried on a case before its trials.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A change that was tried on a case, in discarded trials.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Probe {
    pub tried: Change,
    /// The rate with the change over the rate without it.
    pub gain: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    MoreInFlight,
    MoreThreads,
    LargerBlocks,
}
