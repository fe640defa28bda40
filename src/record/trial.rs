//! The raw counts of one timed run of one case.

use super::damage::PageCounts;
use super::foreground::{StreamTrial, Streams};
use super::latency::{Latency, PackedHistogram};
use super::server::{ServerTrial, UpdateTrial};
use super::write::{Stall, WriteTrial};

use crate::settings::Flush;
use crate::sys::Features;
use crate::units::MB;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub bytes: u64,
    /// Null for a server, whose requests cannot be seen.
    pub requests: Option<u64>,
    pub seconds: f64,
    /// When it began to prepare, in seconds since the run began. The parts of a checkup share one clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_seconds: Option<f64>,
    /// Only in a run that went on until its answer was known. Trials of one round are compared in pairs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub round: Option<u32>,
    /// User and system time of every thread during the timed part.
    pub cpu_seconds: Option<f64>,
    pub user_seconds: Option<f64>,
    pub system_seconds: Option<f64>,
    /// Of the busiest thread that issued requests.
    pub busiest_thread_seconds: Option<f64>,
    /// Of everything on the machine, time stolen by a hypervisor included.
    pub machine_cpu_seconds: Option<f64>,
    /// How long a CPU quota held the process's cgroup still.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttled_seconds: Option<f64>,
    /// The share of the CPUs that the process may run on which other work, or a hypervisor, took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub others_cpu_share: Option<f64>,
    /// How long a hypervisor kept the machine's CPUs from running, in all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stolen_seconds: Option<f64>,
    /// How long the whole machine was seen to stand still, in a run that watches for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_seconds: Option<f64>,
    /// What the process fetched from storage.
    pub device_bytes: Option<u64>,
    /// What the disks did, for every process.
    pub device: Option<DeviceActivity>,
    pub latency: Option<Latency>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub histogram: Option<PackedHistogram>,
    /// The mean number of requests in flight per thread.
    pub achieved_depth: Option<f64>,
    pub series: Option<Series>,
    /// For a soak: the bytes that the disks read and wrote for every process, in the intervals of `series`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_series: Option<Series>,
    /// The part that the rate is taken from, if not the whole.
    pub steady: Option<Steady>,
    /// For a stretch of a checkup: its parts of about a second, each with a whole number of a limiter's bursts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slices: Vec<Steady>,
    /// For `impact`: the requests that ran beside it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub foreground: Option<Streams<StreamTrial>>,
    #[serde(default)]
    pub features: Features,
    #[serde(skip)]
    pub counts: Counts,
}

/// What only one kind of trial has.
#[derive(Clone, Debug)]
pub enum Counts {
    Read { data: DataState, pages: PageCounts, devices: Vec<DeviceShare> },
    Write { write: WriteTrial, stalls: Vec<Stall> },
    Query { data: DataState, tuples: Option<u64>, server: ServerTrial },
    Commit(CommitTrial),
}

impl Default for Counts {
    fn default() -> Self {
        Self::Read { data: DataState::default(), pages: PageCounts::default(), devices: Vec::new() }
    }
}

/// One device's part of a trial. They are all read at once.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DeviceShare {
    pub name: String,
    pub bytes: u64,
    /// Until its own readers had finished.
    pub seconds: f64,
    pub steady: Option<Steady>,
    /// Of each of its readers, at the end.
    pub depth: u32,
    /// If the depth could grow during the trial: whether it stopped because more gave nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filled: Option<bool>,
}

impl DeviceShare {
    /// It stands for a device in a trial that has not ended, whose shares are not known yet.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), bytes: 0, seconds: 0.0, steady: None, depth: 0, filled: None }
    }

    pub fn mb_per_s(&self) -> Option<f64> {
        rate(self.steady, self.bytes, self.seconds)
    }
}

fn rate(steady: Option<Steady>, bytes: u64, seconds: f64) -> Option<f64> {
    let Steady { bytes, seconds } = steady.unwrap_or(Steady { bytes, seconds });
    Some(bytes as f64 / MB / seconds).filter(|rate| rate.is_normal())
}

/// The files around a trial that read them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct DataState {
    /// The size of the extents that the trial could read from.
    pub extent_bytes: Option<u64>,
    /// How much of them was in the page cache at the start.
    pub resident_bytes: Option<u64>,
    /// The same at the end of a direct trial, which should not have added any.
    pub resident_bytes_after: Option<u64>,
    /// How much of them was holes or unwritten extents; on a raw device, zeros.
    pub sparse_bytes: Option<u64>,
    /// How much of them a server had left dirty, for a direct scan to write back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dirty_bytes: Option<u64>,
    /// Free memory that was taken back from a hypervisor first, for the page cache to grow into.
    pub primed_bytes: Option<u64>,
    /// The memory that was free before that. Beyond it, the page cache recycles its own pages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub free_bytes: Option<u64>,
    /// Files that grew, shrank or vanished.
    #[serde(default)]
    pub changed_files: u64,
    /// The device's readahead when the files were opened.
    pub readahead: Option<u64>,
}

impl Trial {
    pub fn data(&self) -> Option<&DataState> {
        match &self.counts {
            Counts::Read { data, .. } | Counts::Query { data, .. } => Some(data),
            Counts::Write { .. } | Counts::Commit(_) => None,
        }
    }

    pub fn pages(&self) -> Option<&PageCounts> {
        if let Counts::Read { pages, .. } = &self.counts { Some(pages) } else { None }
    }

    pub fn tuples(&self) -> Option<u64> {
        if let Counts::Query { tuples, .. } = self.counts { tuples } else { self.pages()?.tuples }
    }

    pub fn write(&self) -> Option<&WriteTrial> {
        if let Counts::Write { write, .. } = &self.counts { Some(write) } else { None }
    }

    pub fn commit(&self) -> Option<&CommitTrial> {
        if let Counts::Commit(commit) = &self.counts { Some(commit) } else { None }
    }

    pub fn stalls(&self) -> &[Stall] {
        if let Counts::Write { stalls, .. } = &self.counts { stalls } else { &[] }
    }

    pub fn server(&self) -> Option<&ServerTrial> {
        if let Counts::Query { server, .. } = &self.counts { Some(server) } else { None }
    }

    pub fn updates(&self) -> Option<&UpdateTrial> {
        self.server()?.updates.as_ref()
    }

    /// What its requests waited. A record without histograms timed a write apart from the flush that the
    /// writer then waited for, so each figure is the least that the two together can have taken.
    pub fn waits(&self) -> Option<Latency> {
        let own = self.latency?;
        let Some(write) = self.write() else { return Some(own) };
        if self.histogram.is_some() {
            return Some(own);
        }
        Some(match (write.flush, write.sync_latency) {
            (Some(Flush::Each), Some(flush)) => Latency {
                mean_us: own.mean_us + flush.mean_us,
                p50_us: own.p50_us.max(flush.p50_us),
                p99_us: own.p99_us.max(flush.p99_us),
                p999_us: own.p999_us.max(flush.p999_us),
                max_us: own.max_us.max(flush.max_us),
            },
            (Some(Flush::After(_)), Some(flush)) => Latency { max_us: own.max_us.max(flush.max_us), ..own },
            _ => own,
        })
    }

    pub fn mb_per_s(&self) -> Option<f64> {
        rate(self.steady, self.bytes, self.seconds)
    }

    /// From the same part of the trial as its MB/s.
    pub fn requests_per_s(&self) -> Option<f64> {
        match self.updates() {
            Some(_) => Some(self.requests? as f64 / self.seconds),
            None => Some(self.mb_per_s()? * MB * self.requests? as f64 / self.bytes as f64),
        }
    }

    pub fn devices(&self) -> &[DeviceShare] {
        if let Counts::Read { devices, .. } = &self.counts { devices } else { &[] }
    }

    /// For `write`: the rate with the final fsync counted.
    pub fn synced_mb_per_s(&self) -> Option<f64> {
        Some(self.mb_per_s()? * self.seconds / (self.seconds + self.write()?.final_sync_seconds))
    }
}

/// A trial less its lead-in and its tail. That leaves out the burst that a throttle
/// allows at first, the ramp of readahead, and the draining of the queue, any of which would
/// dominate a short trial.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Steady {
    pub bytes: u64,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeviceActivity {
    pub reads: u64,
    pub read_bytes: u64,
    pub writes: u64,
    pub written_bytes: u64,
}

impl DeviceActivity {
    /// What has been done since an earlier reading of the same counters.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            reads: self.reads.saturating_sub(earlier.reads),
            read_bytes: self.read_bytes.saturating_sub(earlier.read_bytes),
            writes: self.writes.saturating_sub(earlier.writes),
            written_bytes: self.written_bytes.saturating_sub(earlier.written_bytes),
        }
    }
}

/// Bytes finished in each interval. The last interval is partial.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub interval_seconds: f64,
    pub bytes: Vec<u64>,
}

impl Series {
    /// The bytes of each interval but the last.
    pub fn whole_intervals(&self) -> &[u64] {
        &self.bytes[..self.bytes.len().saturating_sub(1)]
    }

    /// Leaves so many whole intervals. Whatever came after them goes into the partial one.
    pub fn end_after(&mut self, intervals: usize) {
        if intervals < self.bytes.len() {
            let rest = self.bytes.drain(intervals..).sum();
            self.bytes.push(rest);
        }
    }
}

/// The evidence of whether a trial's flushes reached the medium.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CommitTrial {
    /// How many commits arrived each second, if they were paced and timed from their arrival.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_second: Option<f64>,
    /// The mount option, or the kind of filesystem, that discards flushes.
    pub flushes_dropped_by: Option<String>,
    /// The flushes that reached the disks. Null unless they have a write-back cache, and count them.
    pub device_flushes: Option<u64>,
    /// Whether the disks can write through their cache, which takes no flush.
    pub fua: bool,
    /// Whether every disk says that it has no cache to flush. Null if one does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_through: Option<bool>,
    /// The median of a few direct random reads of the log, which shows whether the medium has to seek.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub random_read_us: Option<f64>,
}
