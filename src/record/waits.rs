//! The times in which a disk had requests and finished none, as its counters showed them.

use super::trial::DeviceActivity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DeviceWaits {
    pub name: String,
    /// The longest ones, in order of time.
    pub waits: Vec<Wait>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Wait {
    /// When it began, in seconds since the run did.
    pub at_seconds: f64,
    /// Its length, less any pause of the whole machine.
    pub seconds: f64,
    /// The bytes of its own that the test was syncing meanwhile.
    pub syncing_bytes: u64,
    /// Of the spans that end with it, the one with the most requests a second and the one with the most bytes.
    pub lookbacks: Vec<Lookback>,
}

/// What a disk finished in a span of time that ends with a wait.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lookback {
    pub seconds: f64,
    pub finished: DeviceActivity,
}
