//! Request sizes that suit the devices under the data, from their queue limits.

use super::Volume;
use crate::record::DiskFacts;
use crate::settings::Tuned;
use crate::units::{KIB, MIB};

/// Fills a device of 8 GB/s at 500 µs, or a network volume of 1 GB/s at 4 ms. With the spare
/// buffers of page work it still fits the 8 MiB of locked memory that an ordinary user has.
const IN_FLIGHT: u64 = 4 * MIB;
const LARGEST_BLOCK: u64 = 512 * KIB;
/// Every block device takes a request of this size.
const SMALLEST_BLOCK: u64 = 64 * KIB;

fn tuned(disks: &[DiskFacts]) -> Tuned {
    // The block layer would only split a request that is larger than the device takes.
    let largest = disks.iter().filter_map(|disk| disk.max_request_bytes).min().unwrap_or(LARGEST_BLOCK);
    let block_size = 1 << largest.clamp(SMALLEST_BLOCK, LARGEST_BLOCK).ilog2();
    // Two stripes in flight keep every member of an array busy.
    let stripe = disks.iter().filter_map(|disk| disk.optimal_request_bytes).max().unwrap_or(0);
    let queue = disks.iter().filter_map(|disk| disk.queue_requests).filter(|&requests| requests > 0).min();
    let depth =
        (2 * stripe).clamp(IN_FLIGHT, 16 * IN_FLIGHT).div_ceil(block_size).min(queue.unwrap_or(u64::MAX).max(2));
    Tuned { block_size, depth: depth as u32 }
}

impl Volume {
    fn disks(&self) -> Vec<DiskFacts> {
        self.filesystems.iter().flat_map(|filesystem| filesystem.facts().devices).collect()
    }

    pub fn tuned(&self) -> Tuned {
        tuned(&self.disks())
    }

    /// The most that one WILLNEED call fetches.
    pub fn prefetch_step(&self) -> u64 {
        let largest = self.disks().iter().filter_map(|disk| disk.max_request_bytes).min().unwrap_or(0);
        // btrfs and NFS have no queue limit of their own, and go by the readahead alone.
        let plain = self.filesystems.iter().all(|filesystem| filesystem.kind != "btrfs");
        self.readahead().unwrap_or(128 * KIB).max(if plain { largest } else { 0 }).clamp(4 * KIB, 2 * MIB)
    }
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
