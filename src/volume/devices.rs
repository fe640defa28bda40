//! The devices under the data, which are read side by side, and the requests that suit them.

use super::Volume;
use crate::dataset::{Dataset, Span};
use crate::engine::file_slots_per_thread;
use crate::host::storage::Filesystem;
use crate::plan::extents;
use crate::record::{self, DiskFacts};
use crate::settings::{ReadSettings, Tuned};
use crate::units::{KIB, MIB};
use std::collections::HashMap;

/// The most that an automatic depth keeps in flight on a device. The bytes fill 12 GB/s at 20 ms.
const MOST_IN_FLIGHT: u64 = 256 * MIB;
const MOST_AUTO_DEPTH: u32 = 1024;
/// Among small files a scan starts no deeper than this.
const MOST_DEPTH_FOR_SMALL_FILES: u64 = 128;
/// It starts deeper only as far as each request in flight has this many files to go through.
const FILES_FOR_EACH_REQUEST: u64 = 256;
/// The kernel's own readahead stands in where the device's cannot be read.
const USUAL_READAHEAD: u64 = 128 * KIB;

pub struct Device {
    pub name: String,
    /// Its part of the data, in order.
    pub spans: Vec<Span>,
}

/// `filesystems` gives each device number that files have. Those that share their disks, as partitions
/// and subvolumes do, are one device.
pub(super) fn group<'a>(dataset: &Dataset, filesystems: impl Iterator<Item = (u64, &'a Filesystem)>) -> Vec<Device> {
    let mut devices: Vec<Device> = Vec::new();
    let mut index_of = HashMap::new();
    for (number, filesystem) in filesystems {
        let name = filesystem.device_name();
        let known = devices.iter().position(|device| device.name == name);
        index_of.insert(number, known.unwrap_or(devices.len()));
        if known.is_none() {
            devices.push(Device { name, spans: Vec::new() });
        }
    }
    for span in &dataset.spans {
        devices[index_of[&dataset.files[span.file].id.0]].spans.push(*span);
    }
    devices.retain(|device| !device.spans.is_empty());
    devices
}

impl Volume {
    /// The part of the data that lies on one device.
    pub fn only(mut self, device: &str) -> Self {
        self.devices.retain(|own| own.name == device);
        self.dataset.spans = self.devices.iter().flat_map(|own| own.spans.clone()).collect();
        let all = self.specimens.into_iter().zip(self.filesystems);
        (self.specimens, self.filesystems) = all.filter(|(_, filesystem)| filesystem.device_name() == device).unzip();
        self
    }

    /// The start of each device's data.
    pub fn first_bytes(mut self, bytes: u64) -> Self {
        for device in &mut self.devices {
            device.spans = extents::prefix(&device.spans, bytes);
        }
        self.dataset.spans = self.devices.iter().flat_map(|own| own.spans.clone()).collect();
        self
    }

    fn disks(&self) -> Vec<DiskFacts> {
        self.filesystems.iter().flat_map(|filesystem| filesystem.facts().devices).collect()
    }

    pub fn tuned(&self) -> Tuned {
        let tuned = record::tuned(&self.disks());
        Tuned { depth: tuned.depth.max(self.depth_for_small_files(tuned)), ..tuned }
    }

    /// Where every file is shorter than a block, it takes more requests to have the same bytes in flight.
    fn depth_for_small_files(&self, tuned: Tuned) -> u32 {
        let longest = self.dataset.spans.iter().map(Span::bytes).fold(1, u64::max);
        let files = self.devices.iter().map(|device| device.spans.len() as u64).min().unwrap_or(0);
        let same_bytes = tuned.block_size * u64::from(tuned.depth) / longest;
        let mut depth = same_bytes.min(files / FILES_FOR_EACH_REQUEST).min(MOST_DEPTH_FOR_SMALL_FILES);
        if depth <= tuned.depth.into() {
            return 1;
        }
        for requests in self.disks().iter().filter_map(|disk| disk.queue_requests).filter(|&requests| requests > 0) {
            depth = depth.min(requests);
        }
        let open_files = file_slots_per_thread(&ReadSettings::ring(tuned), self.devices.len()).unwrap_or(0);
        1 << depth.min(open_files as u64 / 2).max(1).ilog2()
    }

    /// The largest request that reaches every disk whole.
    pub fn largest_request(&self) -> Option<u64> {
        self.disks().iter().filter_map(|disk| disk.max_request_bytes).min()
    }

    /// How far an automatic depth may go, within the memory that the process may use.
    pub fn most_depth(&self, read: &ReadSettings) -> u32 {
        let by_bytes = (MOST_IN_FLIGHT / read.block_size / u64::from(read.threads)) as u32;
        let mut depth = by_bytes.min(MOST_AUTO_DEPTH).min(read.engine.abilities().most_depth);
        while depth > 1 && self.check_room(&ReadSettings { depth, ..read.clone() }).is_err() {
            depth /= 2;
        }
        depth.max(1)
    }

    /// The most that one WILLNEED call fetches.
    pub fn prefetch_step(&self) -> u64 {
        // btrfs and NFS have no queue limit of their own, and go by the readahead alone.
        let plain = self.filesystems.iter().all(|filesystem| filesystem.kind != "btrfs");
        let largest = if plain { self.largest_request().unwrap_or(0) } else { 0 };
        self.readahead().unwrap_or(USUAL_READAHEAD).max(largest).clamp(4 * KIB, 2 * MIB)
    }
}
