//! What is asked of a volume, and what it costs to provide that.

use super::watch::Quantity;
use crate::units::Price;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each figure is of all the devices together, and null if it was not counted.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Demand {
    /// The time that was watched, without its gaps.
    pub seconds: f64,
    /// Reads and writes together.
    pub iops: Option<Spread>,
    pub read_iops: Option<Spread>,
    pub write_iops: Option<Spread>,
    pub mb_per_s: Option<Spread>,
    pub read_mb_per_s: Option<Spread>,
    pub write_mb_per_s: Option<Spread>,
    /// Of each reading's mean, not of single requests.
    pub latency_us: Option<Spread>,
    pub read_latency_us: Option<Spread>,
    pub write_latency_us: Option<Spread>,
    pub flushes_per_s: Option<Spread>,
    /// Null without `--against`, and if the volume was at its cap only for moments.
    pub at_cap: Option<AtCap>,
}

impl Demand {
    pub fn spread(&self, quantity: Quantity) -> Option<Spread> {
        match quantity {
            Quantity::Iops => self.iops,
            Quantity::ReadIops => self.read_iops,
            Quantity::WriteIops => self.write_iops,
            Quantity::MbPerS => self.mb_per_s,
            Quantity::ReadMbPerS => self.read_mb_per_s,
            Quantity::WriteMbPerS => self.write_mb_per_s,
            Quantity::LatencyUs => self.latency_us,
            Quantity::ReadLatencyUs => self.read_latency_us,
            Quantity::WriteLatencyUs => self.write_latency_us,
            Quantity::FlushesPerS => self.flushes_per_s,
        }
    }
}

/// A figure stayed within its p99 for 99% of the time.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Spread {
    pub mean: f64,
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct AtCap {
    pub kind: CapKind,
    /// Of the time.
    pub share: f64,
    pub device: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CapKind {
    Iops,
    Throughput,
}

/// What a volume has to carry: the p99 of a watch, before any headroom.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Need {
    pub seconds: f64,
    pub iops: f64,
    pub mb_per_s: f64,
    pub write_share_of_requests: f64,
    pub write_share_of_bytes: f64,
    /// Whether the watched volume held the demand back, so that the true one is higher.
    pub is_floor: bool,
    /// Whether a checkup showed that it never did.
    pub is_sure: bool,
}

impl Need {
    /// The whole IOPS and MB/s to have, with this share more.
    pub fn with_headroom(&self, headroom: f64) -> [f64; 2] {
        [self.iops, self.mb_per_s].map(|rate| (rate * (1.0 + headroom)).ceil())
    }
}

/// What a vendor charges. Every price in it is a rent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tariff {
    pub name: String,
    pub bytes: Option<u64>,
    pub per_gib: Option<Price>,
    pub iops: Allowance,
    pub mb_per_s: Allowance,
}

impl Tariff {
    pub fn currencies(&self) -> impl Iterator<Item = &str> {
        let prices = [&self.per_gib, &self.iops.per_unit, &self.mb_per_s.per_unit];
        prices.into_iter().filter_map(|price| price.as_ref()?.currency.as_deref())
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Allowance {
    pub included: Option<f64>,
    /// For each unit above those included.
    pub per_unit: Option<Price>,
    pub most: Option<f64>,
}

/// The cheapest that a tariff offers for a demand.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Provision {
    pub iops: f64,
    pub mb_per_s: f64,
    pub price_per_month: f64,
    /// Against `--price`; below 0 if it costs more. No saving is claimed for a disk that was in trouble.
    pub saving_per_month: Option<f64>,
}

/// The candidate to buy.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Purchase {
    pub label: String,
    pub price_per_month: Option<f64>,
    /// An index into `candidates`, since labels can be shared.
    pub candidate: usize,
}
