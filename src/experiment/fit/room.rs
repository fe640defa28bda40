//! What a search needs to know of the machine.

use crate::limits;
use crate::settings::ReadSettings;
use crate::volume::Volume;

/// A volume gives these answers in a real run, and a simulated disk in tests.
pub trait Room {
    /// The names of the devices that hold the data.
    fn devices(&self) -> Vec<String>;
    fn most_depth(&self, read: &ReadSettings) -> u32;
    /// Whether there is the memory for these settings, and no limit forbids them.
    fn allows(&self, read: &ReadSettings) -> bool;
    /// Whether the buffers for these settings can be registered, within the limit on locked memory.
    fn can_register(&self, read: &ReadSettings) -> bool;
    /// The largest request that reaches every disk whole.
    fn largest_request(&self) -> Option<u64>;
}

impl Room for Volume {
    fn devices(&self) -> Vec<String> {
        self.devices.iter().map(|device| device.name.clone()).collect()
    }

    fn most_depth(&self, read: &ReadSettings) -> u32 {
        self.most_depth(read)
    }

    fn allows(&self, read: &ReadSettings) -> bool {
        read.threads <= limits::THREADS
            && read.block_size <= limits::BLOCK_SIZE
            && (!read.auto.depth || read.depth <= self.most_depth(read))
            && read.validate().is_ok()
            && self.check_room(read).is_ok()
    }

    fn can_register(&self, read: &ReadSettings) -> bool {
        crate::sys::may_lock(read.buffer_bytes() * self.devices.len() as u64)
    }

    fn largest_request(&self) -> Option<u64> {
        self.largest_request()
    }
}
