//! What `watch` saw. Its size does not grow with the time that was watched.

use super::latency::PackedHistogram;
use super::machine::FilesystemFacts;
use crate::units::MB;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Watch {
    /// The usual length of one reading.
    pub interval_seconds: f64,
    /// Whether the readings are sysstat's.
    pub from_history: bool,
    /// Whether its times are those of the history's own time zone, and not UTC.
    pub local_time: bool,
    pub reboots: u64,
    /// The checkup that says what the volume can do.
    pub against: Option<Baseline>,
    pub devices: Vec<WatchedDevice>,
    /// For each figure, of all the devices together: how long it had each value.
    pub figures: BTreeMap<Quantity, Levels>,
    /// The readings in order, with neighbours joined once there are many.
    pub periods: Vec<Period>,
    /// The longest times in which a device was in trouble.
    pub episodes: Vec<Episode>,
}

impl Watch {
    /// All that the devices did together.
    pub fn total(&self) -> Activity {
        Activity::in_turn(self.periods.iter().map(|period| &period.activity))
    }

    /// When the first reading began and the last one ended, in seconds since 1970.
    pub fn bounds(&self) -> Option<(f64, f64)> {
        Some((self.periods.first()?.start, self.periods.last()?.end))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Baseline {
    pub label: String,
    pub started: String,
    pub hostname: Option<String>,
    pub filesystems: Vec<FilesystemFacts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WatchedDevice {
    pub name: String,
    /// Null if no checkup measured it.
    pub ability: Option<Ability>,
    /// What it did while it was in each state.
    pub states: BTreeMap<State, Activity>,
}

impl WatchedDevice {
    pub fn during(&self, states: &[State]) -> Activity {
        Activity::in_turn(states.iter().filter_map(|state| self.states.get(state)))
    }

    pub fn total(&self) -> Activity {
        Activity::in_turn(self.states.values())
    }
}

/// What a checkup found that a device can do.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ability {
    pub iops: f64,
    pub mb_per_s: f64,
    pub write_iops: Option<f64>,
    pub write_mb_per_s: Option<f64>,
    /// The mean time of one random read by itself, and of one commit.
    pub read_seconds: f64,
    pub commit_seconds: Option<f64>,
}

/// How a device fared in one reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Nothing was wrong, or there is no checkup to go by.
    Usual,
    /// It did more than the checkup found that it could, with no queue.
    Beyond,
    /// Requests waited, and bursts shorter than a reading may be why.
    Queued,
    IopsCap,
    ThroughputCap,
    /// Requests waited, at a load that does not explain it.
    Slow,
    /// It had requests, and finished none.
    Stalled,
}

impl State {
    pub const AT_CAP: [Self; 2] = [Self::IopsCap, Self::ThroughputCap];

    /// Those whose episodes are kept.
    pub const TROUBLES: [Self; 5] = [Self::Queued, Self::IopsCap, Self::ThroughputCap, Self::Slow, Self::Stalled];
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Episode {
    /// An index into `devices`.
    pub device: usize,
    pub state: State,
    /// In seconds since 1970.
    pub start: f64,
    pub end: f64,
}

impl Episode {
    pub fn seconds(&self) -> f64 {
        self.end - self.start
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    /// In seconds since 1970.
    pub start: f64,
    pub end: f64,
    pub activity: Activity,
    /// Of its busiest readings.
    pub peak_iops: f64,
    pub peak_mb_per_s: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Levels {
    /// For each thousandth of the figure's unit, the milliseconds for which the figure had that value.
    pub histogram: PackedHistogram,
    pub max: f64,
}

impl Levels {
    pub const STEPS_PER_UNIT: f64 = 1000.0;
}

/// What some disks finished in some time. sysstat gives rates, so a count need not be whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Activity {
    pub seconds: f64,
    /// Reads and writes.
    pub requests: f64,
    pub read_bytes: f64,
    pub written_bytes: f64,
    /// The times of all the requests, added up.
    pub wait_seconds: f64,
    /// The time for which there was any request.
    pub busy_seconds: f64,
    /// The reads' part of `requests` and of `wait_seconds`. sysstat does not record these, nor flushes.
    pub reads: Option<f64>,
    pub read_wait_seconds: Option<f64>,
    pub flushes: Option<f64>,
}

impl Activity {
    /// This and what came after it.
    pub fn then(self, next: Self) -> Self {
        let both = |own: Option<f64>, theirs: Option<f64>| Some(own? + theirs?);
        Self {
            seconds: self.seconds + next.seconds,
            requests: self.requests + next.requests,
            read_bytes: self.read_bytes + next.read_bytes,
            written_bytes: self.written_bytes + next.written_bytes,
            wait_seconds: self.wait_seconds + next.wait_seconds,
            busy_seconds: self.busy_seconds + next.busy_seconds,
            reads: both(self.reads, next.reads),
            read_wait_seconds: both(self.read_wait_seconds, next.read_wait_seconds),
            flushes: both(self.flushes, next.flushes),
        }
    }

    /// This and what another disk did at the same time.
    pub fn beside(self, other: Self) -> Self {
        Self { seconds: self.seconds, busy_seconds: self.busy_seconds.max(other.busy_seconds), ..self.then(other) }
    }

    pub fn in_turn<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        all.copied().reduce(Self::then).unwrap_or_default()
    }

    pub fn bytes(&self) -> f64 {
        self.read_bytes + self.written_bytes
    }

    pub fn iops(&self) -> f64 {
        Quantity::Iops.of(self).unwrap_or(0.0)
    }

    pub fn mb_per_s(&self) -> f64 {
        Quantity::MbPerS.of(self).unwrap_or(0.0)
    }

    pub fn write_share_of_bytes(&self) -> f64 {
        if self.bytes() > 0.0 { self.written_bytes / self.bytes() } else { 0.0 }
    }

    /// Where reads and writes were not counted apart, they are taken to be of one size.
    pub fn write_share_of_requests(&self) -> f64 {
        match self.reads {
            Some(reads) if self.requests > 0.0 => 1.0 - reads / self.requests,
            _ => self.write_share_of_bytes(),
        }
    }
}

/// A figure of the demand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quantity {
    Iops,
    ReadIops,
    WriteIops,
    MbPerS,
    ReadMbPerS,
    WriteMbPerS,
    LatencyUs,
    ReadLatencyUs,
    WriteLatencyUs,
    FlushesPerS,
}

impl Quantity {
    pub const ALL: [Self; 10] = [
        Self::Iops,
        Self::ReadIops,
        Self::WriteIops,
        Self::MbPerS,
        Self::ReadMbPerS,
        Self::WriteMbPerS,
        Self::LatencyUs,
        Self::ReadLatencyUs,
        Self::WriteLatencyUs,
        Self::FlushesPerS,
    ];

    /// `None` if it was not counted. A time without requests has no latency.
    pub fn of(self, activity: &Activity) -> Option<f64> {
        let Activity { seconds, requests, wait_seconds, reads, read_wait_seconds, .. } = *activity;
        let (amount, over) = match self {
            Self::Iops => (requests, seconds),
            Self::ReadIops => (reads?, seconds),
            Self::WriteIops => (requests - reads?, seconds),
            Self::MbPerS => (activity.bytes() / MB, seconds),
            Self::ReadMbPerS => (activity.read_bytes / MB, seconds),
            Self::WriteMbPerS => (activity.written_bytes / MB, seconds),
            Self::LatencyUs => (wait_seconds * 1e6, requests),
            Self::ReadLatencyUs => (read_wait_seconds? * 1e6, reads?),
            Self::WriteLatencyUs => ((wait_seconds - read_wait_seconds?) * 1e6, requests - reads?),
            Self::FlushesPerS => (activity.flushes?, seconds),
        };
        if over > 0.0 { Some((amount / over).max(0.0)) } else { None }
    }
}

/// What one device did between two looks at its counters.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub activity: Activity,
    /// The requests that it had at the second look. sysstat does not record that.
    pub in_flight: Option<u64>,
    /// Whether it had requests at both looks, and finished nothing of any kind between them.
    pub stood_still: bool,
}
