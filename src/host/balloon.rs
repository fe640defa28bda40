//! Keeps a virtual machine's memory balloon out of buffered figures.
//!
//! With free page reporting, a guest hands its free memory back to the host within seconds. Filling
//! the page cache then costs a fault in the host for every page, which can slow buffered reads
//! fivefold. A database server, whose memory is always full of cache, never pays that.

use super::{machine, read_value};
use crate::interrupt;
use crate::units::MIB;
use std::io::{Read, copy};
use std::path::Path;
use std::time::{Duration, Instant};

/// VIRTIO_BALLOON_F_REPORTING.
const REPORTING_BIT: usize = 5;
const STEP: u64 = 32 * MIB;

fn reports_free_pages() -> bool {
    let devices = Path::new("/sys/bus/virtio/drivers/virtio_balloon").read_dir().into_iter().flatten().flatten();
    let mut features = devices.filter_map(|device| read_value::<String>(device.path().join("features")));
    features.any(|bits| bits.as_bytes().get(REPORTING_BIT) == Some(&b'1'))
}

/// Has the host back up to `bytes` of free memory, and returns how much it reached; `None` where
/// there is no need or no way.
///
/// Reading the holes of a nameless file touches pages without any I/O, and closing it frees them
/// again. Unlike an allocation, that can never run a cgroup out of memory.
pub fn take_back(bytes: u64, patience: Duration) -> Option<u64> {
    if !reports_free_pages() {
        return None;
    }
    let (bytes, start) = (bytes.min(machine::memory().ok()?.mem_free / 2), Instant::now());
    let (holes, mut nowhere) =
        (tempfile::tempfile_in("/var/tmp").ok()?, std::fs::File::options().write(true).open("/dev/null").ok()?);
    holes.set_len(bytes).ok()?;
    let mut touched = 0;
    while touched < bytes && start.elapsed() < patience && interrupt::received().is_none() {
        touched += copy(&mut (&holes).take(STEP), &mut nowhere).ok().filter(|&copied| copied > 0)?;
    }
    Some(touched)
}
