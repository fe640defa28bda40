//! `checkup`, and comparing checkups.

mod figures;
mod interrupts;
mod older_records;
mod places;
mod verdicts;

use crate::support::finding;
use crate::support::model::Model;
use serde_json::Value;

/// A run with these flags goes through every part, but is too short to call a volume fit.
const QUICK: &str = "--size 16M --time 100ms --repeat 1 --warmup 0s";
const CLOUD: Model = Model { channels: 8, flush_ms: 3.0, ..Model::NEAR };

fn verdict(record: &Value) -> &str {
    finding(record, "verdict")["text"].as_str().unwrap()
}
