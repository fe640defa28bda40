//! The machine that a record was measured on.

use crate::settings::Tuned;
use crate::units::{KIB, MIB};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    pub hostname: Option<String>,
    pub kernel: Option<String>,
    pub cpu: Option<String>,
    /// Those that the process could run on.
    pub cpus: Option<u32>,
    /// In cores, if a cgroup sets one.
    pub cpu_quota: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// The hypervisor's name, `virtual machine`, or `none`.
    pub virtualisation: Option<String>,
    pub transparent_huge_pages: Option<String>,
    /// Those that hold the data.
    pub filesystems: Vec<FilesystemFacts>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FilesystemFacts {
    #[serde(rename = "type")]
    pub kind: String,
    pub mount_point: String,
    pub block_size: u64,
    /// As found, in bytes.
    pub readahead: Option<u64>,
    /// The sysfs file that governs it.
    pub readahead_file: Option<String>,
    pub devices: Vec<DiskFacts>,
    /// For `write`: the directories on it that were measured.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub directories: Vec<String>,
}

impl FilesystemFacts {
    /// The `kind` of a block device that is read as it is.
    pub const RAW: &str = "raw device";

    /// Filesystems that share their disks, as partitions and subvolumes do, have the same name.
    pub fn device_name(&self) -> String {
        let disks: Vec<&str> = self.devices.iter().map(|disk| disk.name.as_str()).collect();
        if disks.is_empty() { self.mount_point.clone() } else { disks.join("+") }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DiskFacts {
    pub name: String,
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The name of a device-mapper volume, which outlasts its `dm-N`.
    pub mapper_name: Option<String>,
    /// A file in its sysfs directory that tells it from other disks after a reboot, with the value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<(String, String)>,
    pub scheduler: Option<String>,
    pub rotational: Option<bool>,
    pub max_request_bytes: Option<u64>,
    pub queue_requests: Option<u64>,
    /// The stripe width of an array.
    pub optimal_request_bytes: Option<u64>,
    /// Whether sysfs shows it, or a disk under it, to be a virtual or a cloud disk.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_virtual: bool,
    /// What seqscan's cgroup was allowed on this disk, if it had any limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup_limits: Option<IoLimits>,
}

/// Each is the tightest of a cgroup and those above it, or null for no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IoLimits {
    pub read_bytes_per_s: Option<u64>,
    pub read_iops: Option<u64>,
    pub write_bytes_per_s: Option<u64>,
    pub write_iops: Option<u64>,
}

impl IoLimits {
    pub fn on_reads(self) -> bool {
        self.read_bytes_per_s.is_some() || self.read_iops.is_some()
    }

    pub fn on_writes(self) -> bool {
        self.write_bytes_per_s.is_some() || self.write_iops.is_some()
    }
}

/// Fills a device of 8 GB/s at 500 µs, or a network volume of 1 GB/s at 4 ms. With the spare
/// buffers of page work it still fits the 8 MiB of locked memory that an ordinary user has.
const IN_FLIGHT: u64 = 4 * MIB;
/// This bounds the buffers when a device reports an absurd stripe.
const MOST_IN_FLIGHT: u64 = 16 * IN_FLIGHT;
/// Larger requests gain nothing, and would leave too few in flight.
const LARGEST_BLOCK: u64 = 512 * KIB;
/// Every block device takes a request of this size.
const SMALLEST_BLOCK: u64 = 64 * KIB;

/// The request size and depth that suit these disks.
pub fn tuned(disks: &[DiskFacts]) -> Tuned {
    // The block layer would only split a request that is larger than the device takes.
    let largest = disks.iter().filter_map(|disk| disk.max_request_bytes).min().unwrap_or(LARGEST_BLOCK);
    let block_size = 1 << largest.clamp(SMALLEST_BLOCK, LARGEST_BLOCK).ilog2();
    // Two stripes in flight keep every member of an array busy.
    let stripe = disks.iter().filter_map(|disk| disk.optimal_request_bytes).max().unwrap_or(0);
    let queue = disks.iter().filter_map(|disk| disk.queue_requests).filter(|&requests| requests > 0).min();
    let mut depth = (2 * stripe).clamp(IN_FLIGHT, MOST_IN_FLIGHT).div_ceil(block_size);
    if let Some(queue) = queue {
        // A second request keeps even the shortest queue from running empty.
        depth = depth.min(queue.max(2));
    }
    Tuned { block_size, depth: depth as u32 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(max_kib: u64, queue: u64, stripe: Option<u64>) -> (u64, u32) {
        let (max_request_bytes, queue_requests) = (Some(max_kib * KIB), Some(queue));
        let tuned = tuned(&[DiskFacts {
            max_request_bytes,
            queue_requests,
            optimal_request_bytes: stripe,
            ..DiskFacts::default()
        }]);
        (tuned.block_size / KIB, tuned.depth)
    }

    #[test]
    fn the_defaults_follow_the_queue_limits() {
        assert_eq!(on(128, 1023, None), (128, 32), "NVMe with small transfers");
        assert_eq!(on(256, 63, None), (256, 16), "a network volume");
        assert_eq!(on(1280, 4, None), (512, 4), "a short queue");
        assert_eq!(on(512, 128, Some(6 * MIB)), (512, 24), "a wide array");
    }
}
