//! What a soak was asked to do, and what it found for each load.

use crate::settings::SoakLoad;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SoakPlan {
    /// The most for each load.
    pub seconds: f64,
    /// What was left of `--write-limit` for the load of writes.
    pub write_bytes: u64,
    /// How long the sample took to write, just before the first load.
    pub sample_seconds: Option<f64>,
}

/// Rates are IOPS for `random`, and MB/s otherwise.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SoakResult {
    pub load: SoakLoad,
    pub device: Option<String>,
    pub first: f64,
    /// With no fall, the rate that held.
    pub lasting: f64,
    pub fell: bool,
    /// When the rate first fell. Null with no fall.
    pub burst_seconds: Option<f64>,
    /// How long the load was held.
    pub seconds: f64,
    /// For how long, up to the end, the rate was the lasting one.
    pub lasting_seconds: f64,
    /// The earlier loads of this run that may have spent its credit.
    pub credit_spent_by: Vec<SoakLoad>,
}
