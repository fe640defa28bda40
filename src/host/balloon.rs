//! Keeps a virtual machine's memory balloon out of buffered figures.
//!
//! With free page reporting, a guest hands its free memory back to the host every two seconds. Filling
//! the page cache then costs a fault in the host for every page, which can slow buffered reads
//! fivefold. A database server, whose memory is always full of cache, never pays that.
//!
//! So the memory that a trial will fill is touched beforehand, and held. Freeing it all at the start
//! would leave it to the next report; it is freed just ahead of the reader instead.

use super::counters::thread_cpu_seconds;
use super::leftovers::SAMPLE;
use super::storage::Filesystem;
use super::{cgroup, paths_in, read_value};
use crate::interrupt;
use crate::plan::extents::FOLIO;
use crate::record::Trial;
use crate::units::MIB;
use anyhow::Result;
use rustix::fs::{Advice, fadvise};
use std::fs::File;
use std::io::{self, Read, copy};
use std::num::NonZeroU64;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// The place of VIRTIO_BALLOON_F_REPORTING among a device's features.
const REPORTING_BIT: usize = 5;
/// The reserve grows by this much between checks of the clock and for an interrupt.
const STEP: u64 = 16 * MIB;
/// A host that is short of memory may take very long, so filling stops after this.
const PATIENCE: Duration = Duration::from_secs(10);
/// Free memory is looked at this often while a trial runs.
const POLL: Duration = Duration::from_millis(4);
/// The reserve is freed this far ahead, which is more than the fastest buffered reader fills between two looks.
const AHEAD: u64 = 32 * MIB;

fn reports_free_pages() -> bool {
    let devices = paths_in("/sys/bus/virtio/drivers/virtio_balloon");
    let mut features = devices.iter().filter_map(|device| read_value::<String>(device.join("features")));
    features.any(|bits| bits.as_bytes().get(REPORTING_BIT) == Some(&b'1'))
}

fn free_bytes() -> u64 {
    let memory = rustix::system::sysinfo();
    (memory.freeram as u64).saturating_mul(memory.mem_unit.into())
}

/// A file whose holes take memory when they are read, which those on tmpfs do not. It is never put among a user's files.
fn nameless_file(data: &Path) -> Option<File> {
    let mut places = vec![Path::new("/var/tmp"), Path::new("/tmp"), Path::new("/var/lib")];
    let is_sample =
        |directory: &&Path| directory.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SAMPLE));
    places.extend(data.parent().filter(is_sample));
    for place in places {
        if Filesystem::of(place).is_ok_and(|filesystem| !filesystem.is_memory())
            && let Ok(file) = tempfile::tempfile_in(place)
        {
            return Some(file);
        }
    }
    None
}

/// Memory that the host backs: the cached holes of a nameless file. Reading those takes no I/O and,
/// unlike an allocation, can never run a cgroup out of memory.
#[derive(Default)]
pub struct Reserve {
    holes: Option<File>,
    /// `None` where there is no need.
    pub bytes: Option<u64>,
    pub free_before: Option<u64>,
}

impl Reserve {
    /// Holds up to `wanted` bytes, as far as memory and time allow. `data` is one of the files to be read.
    pub fn take(wanted: u64, data: &Path) -> Self {
        // A cgroup that is too small for the data recycles its own pages, as a full cache does.
        if wanted == 0 || !reports_free_pages() || cgroup::memory_room().is_some_and(|room| room < wanted) {
            return Self::default();
        }
        let mut reserve = Self { holes: None, bytes: Some(0), free_before: Some(free_bytes()) };
        // A failure shows as a small reserve, which the trial records and the analysis warns of.
        if let Some(holes) = nameless_file(data) {
            reserve.fill(holes, wanted).ok();
        }
        reserve
    }

    fn fill(&mut self, holes: File, wanted: u64) -> io::Result<()> {
        let free = free_bytes();
        let room = cgroup::memory_room().unwrap_or(u64::MAX);
        // Some memory stays free, or the kernel would reclaim the reserve or other programs' cache.
        let wanted = wanted.saturating_add(AHEAD).min(free / 4 * 3).min(room / 2);
        let start = Instant::now();
        let holes = &*self.holes.insert(holes);
        let mut nowhere = File::options().write(true).open("/dev/null")?;
        let held = self.bytes.insert(0);
        holes.set_len(wanted)?;
        // A wider readahead makes larger folios, which are quicker to free.
        fadvise(holes, 0, None, Advice::Sequential)?;
        while *held < wanted && start.elapsed() < PATIENCE && interrupt::received().is_none() {
            let bytes = copy(&mut holes.take(STEP), &mut nowhere)?;
            if bytes == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            *held += bytes;
        }
        Ok(())
    }

    /// Runs `work`, and meanwhile frees the reserve as fast as memory is taken. Also gives the CPU
    /// seconds that this took.
    pub fn spend_on<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
        let (Some(holes), Some(bytes)) = (&self.holes, self.bytes) else { return Ok((work()?, 0.0)) };
        let wanted = free_bytes() + AHEAD;
        let mut freed = 0;
        // This frees enough to have `wanted` bytes free again, and tells whether any of the reserve is left.
        let mut top_up = move || {
            let short = wanted.saturating_sub(free_bytes()).next_multiple_of(FOLIO).min(bytes - freed);
            if short > 0 && fadvise(holes, freed, NonZeroU64::new(short), Advice::DontNeed).is_ok() {
                freed += short;
            }
            freed < bytes
        };
        top_up();
        std::thread::scope(|scope| {
            let (running, stopped) = mpsc::channel::<()>();
            let keep_freeing = move || {
                while stopped.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) && top_up() {}
                thread_cpu_seconds()
            };
            let helper = interrupt::spawn(scope, keep_freeing)?;
            let outcome = work();
            drop(running);
            Ok((outcome?, helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
        })
    }
}

/// Takes the reserve's upkeep out of the CPU time of a trial that this process read.
pub fn discount(trial: &mut Trial, seconds: f64) {
    // The helper also runs a little before and after the timed part, so take no more than the busiest reader left.
    let others = match (trial.cpu_seconds, trial.busiest_thread_seconds) {
        (Some(all), Some(busiest)) => all - busiest,
        _ => 0.0,
    };
    let seconds = seconds.min(others).min(trial.system_seconds.unwrap_or(0.0)).max(0.0);
    trial.cpu_seconds = trial.cpu_seconds.map(|time| time - seconds);
    trial.system_seconds = trial.system_seconds.map(|time| time - seconds);
}
