//! What the process, the machine and the disks did between two moments.

use super::cgroup::CpuQuota;
use super::read_value;
use super::storage::Filesystem;
use crate::record::{DeviceActivity, Trial};
use crate::units::SECTOR;
use procfs::process::Process;
use procfs::{CurrentSI, KernelStats};
use rustix::time::{ClockId, clock_gettime};
use std::path::PathBuf;

/// The counters that can be read for some filesystems.
#[derive(Clone)]
pub struct Counters {
    disks: Vec<PathBuf>,
    quota: Option<CpuQuota>,
    /// The kernel's count of bytes fetched is dependable only for disks, and for memory.
    pub sees_storage: bool,
}

pub struct Snapshot {
    machine_cpu: Option<(f64, f64)>,
    device: Option<DeviceActivity>,
    fetched: Option<u64>,
    throttled: Option<f64>,
    process_cpu: (f64, f64),
}

impl Counters {
    pub fn new(filesystems: &[Filesystem]) -> Self {
        let mut disks: Vec<PathBuf> = filesystems.iter().flat_map(|filesystem| filesystem.disks.clone()).collect();
        disks.sort();
        disks.dedup();
        Self {
            disks,
            quota: CpuQuota::find(),
            sees_storage: filesystems.iter().all(|filesystem| filesystem.is_memory() || !filesystem.disks.is_empty()),
        }
    }

    /// Reads the process's CPU time last, so that the other readings are not charged to the trial.
    pub fn start(&self) -> Snapshot {
        Snapshot {
            machine_cpu: machine_cpu(),
            device: self.device(),
            fetched: self.fetched(),
            throttled: self.throttled(),
            process_cpu: crate::sys::process_cpu(),
        }
    }

    /// A trial with the counters filled in.
    pub fn since(&self, start: &Snapshot) -> Trial {
        let (user, system) = crate::sys::process_cpu();
        let (user, system) = (user - start.process_cpu.0, system - start.process_cpu.1);
        let machine = change(start.machine_cpu, machine_cpu(), |then, now| (now.0 - then.0, now.1 - then.1));
        Trial {
            cpu_seconds: Some(user + system),
            user_seconds: Some(user),
            system_seconds: Some(system),
            device_bytes: change(start.fetched, self.fetched(), |then, now| now.saturating_sub(then)),
            device: change(start.device, self.device(), |then, now| now.since(then)),
            throttled_seconds: change(start.throttled, self.throttled(), |then, now| now - then),
            machine_cpu_seconds: machine.map(|(busy, _)| busy.max(0.0)),
            stolen_seconds: machine.map(|(_, stolen)| stolen).filter(|&stolen| stolen > 0.0),
            ..Trial::default()
        }
    }

    fn throttled(&self) -> Option<f64> {
        self.quota.as_ref()?.throttled_seconds()
    }

    fn fetched(&self) -> Option<u64> {
        if !self.sees_storage {
            return None;
        }
        Some(Process::myself().ok()?.io().ok()?.read_bytes)
    }

    /// Totals since boot.
    pub fn device(&self) -> Option<DeviceActivity> {
        disk_state(&self.disks).map(|(finished, _)| finished)
    }
}

/// What some disks have finished since boot, and how many requests they have now. `None` if they keep no counters.
pub fn disk_state(disks: &[PathBuf]) -> Option<(DeviceActivity, u64)> {
    let mut total = DeviceActivity::default();
    let mut all_in_flight = 0;
    for disk in disks {
        let line: String = read_value(disk.join("stat"))?;
        let fields: Vec<u64> = line.split_whitespace().map_while(|field| field.parse().ok()).collect();
        let [reads, _, read_sectors, _, writes, _, written_sectors, _, in_flight] = *fields.first_chunk()?;
        total.reads += reads;
        total.read_bytes += read_sectors * SECTOR;
        total.writes += writes;
        total.written_bytes += written_sectors * SECTOR;
        all_in_flight += in_flight;
    }
    if disks.is_empty() { None } else { Some((total, all_in_flight)) }
}

/// A counter's change is known only if it could be read both times.
fn change<T>(then: Option<T>, now: Option<T>, difference: fn(T, T) -> T) -> Option<T> {
    Some(difference(then?, now?))
}

/// The seconds that the machine's CPUs have been busy, and those of them that a hypervisor took.
fn machine_cpu() -> Option<(f64, f64)> {
    let cpu = KernelStats::current().ok()?.total;
    let ticks = cpu.user + cpu.nice + cpu.system + [cpu.irq, cpu.softirq, cpu.steal].into_iter().flatten().sum::<u64>();
    let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
    Some((seconds(ticks), seconds(cpu.steal.unwrap_or(0))))
}

/// Asking also brings the kernel's total for the process up to date with this thread.
pub fn thread_cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
