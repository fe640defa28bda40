//! A thread that looks at the disks' counters throughout a run, whatever the run is doing.
//!
//! It sees every time that a disk stands still, also during a warm-up, a probe or the writing of a sample. When the
//! thread itself wakes late, the whole machine was paused, and that time does not count against the disk.

use super::counters::disk_state;
use super::storage::Filesystem;
use crate::meter::{LOOK_EVERY, Look, WaitFinder};
use crate::record::DeviceWaits;
use anyhow::Result;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

/// A busy scheduler wakes a thread a few milliseconds late. Only a pause makes it later than this many seconds.
const LATE: f64 = 0.03;

/// The bytes of the test's own that are being synced at present.
static SYNCING_BYTES: AtomicU64 = AtomicU64::new(0);

/// Syncs a file to which the test has written so many bytes. A disk with a large cache may finish nothing while it
/// empties that, which is the test's own doing and no stall.
pub fn sync_bulk(file: &File, bytes: u64) -> io::Result<()> {
    SYNCING_BYTES.fetch_add(bytes, Ordering::Relaxed);
    let synced = file.sync_all();
    SYNCING_BYTES.fetch_sub(bytes, Ordering::Relaxed);
    synced
}

struct Watched {
    name: String,
    disks: Vec<PathBuf>,
    finder: WaitFinder,
}

struct Seen {
    devices: Vec<Watched>,
    last_look: f64,
    paused: f64,
}

/// Dropping it ends the thread.
pub struct Sentry {
    pub start: Instant,
    seen: Arc<Mutex<Seen>>,
}

fn locked(seen: &Mutex<Seen>) -> MutexGuard<'_, Seen> {
    seen.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Seen {
    /// How long the thread has been overdue at `now`, if that is long enough to be a pause.
    fn overdue(&self, now: f64) -> f64 {
        let late = now - self.last_look - LOOK_EVERY;
        if late >= LATE { late } else { 0.0 }
    }

    fn look(&mut self, now: f64) {
        self.paused += self.overdue(now);
        self.last_look = now;
        let syncing_bytes = SYNCING_BYTES.load(Ordering::Relaxed);
        for device in &mut self.devices {
            if let Some((finished, in_flight)) = disk_state(&device.disks) {
                device.finder.observe(Look { at: now, finished, in_flight, paused: self.paused, syncing_bytes });
            }
        }
    }
}

fn keep_watch(start: Instant, seen: Weak<Mutex<Seen>>) {
    while let Some(seen) = seen.upgrade() {
        locked(&seen).look(start.elapsed().as_secs_f64());
        std::thread::sleep(Duration::from_secs_f64(LOOK_EVERY));
    }
}

impl Sentry {
    /// `start` is when the run began. A filesystem whose disks have no counters is left out.
    pub fn new(start: Instant, filesystems: &[Filesystem]) -> Result<Self> {
        let mut devices: Vec<Watched> = Vec::new();
        for filesystem in filesystems {
            let name = filesystem.device_name();
            if disk_state(&filesystem.disks).is_some() && devices.iter().all(|device| device.name != name) {
                devices.push(Watched { name, disks: filesystem.disks.clone(), finder: WaitFinder::default() });
            }
        }
        let seen = Arc::new(Mutex::new(Seen { devices, last_look: start.elapsed().as_secs_f64(), paused: 0.0 }));
        let shared = Arc::downgrade(&seen);
        std::thread::Builder::new().spawn(move || keep_watch(start, shared)).map_err(crate::exit::of_spawning)?;
        Ok(Self { start, seen })
    }

    /// How long the whole machine has been paused, in all.
    pub fn paused(&self) -> Duration {
        // After a pause, the caller may well run before the thread does.
        let seen = locked(&self.seen);
        Duration::from_secs_f64(seen.paused + seen.overdue(self.start.elapsed().as_secs_f64()))
    }

    pub fn waits(&self) -> Vec<DeviceWaits> {
        let seen = locked(&self.seen);
        seen.devices
            .iter()
            .map(|device| DeviceWaits { name: device.name.clone(), waits: device.finder.waits() })
            .collect()
    }
}
