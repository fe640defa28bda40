//! What the process, the machine and the disks did between two moments.

use super::activity::Look;
use super::cgroup::CpuQuota;
use super::storage::Filesystem;
use crate::record::{DeviceActivity, Trial};
use crate::units::SECTOR;
use procfs::process::Process;
use procfs::{CpuTime, CurrentSI, KernelStats};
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
    machine_cpu: Option<MachineCpu>,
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
            machine_cpu: MachineCpu::read(),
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
        let machine = change(start.machine_cpu, MachineCpu::read(), |then, now| now.since(then));
        Trial {
            cpu_seconds: Some(user + system),
            user_seconds: Some(user),
            system_seconds: Some(system),
            device_bytes: change(start.fetched, self.fetched(), |then, now| now.saturating_sub(then)),
            device: change(start.device, self.device(), |then, now| now.since(then)),
            throttled_seconds: change(start.throttled, self.throttled(), |then, now| now - then),
            machine_cpu_seconds: machine.map(|machine| machine.busy),
            others_cpu_share: machine.and_then(|machine| machine.others_share(user + system)),
            stolen_seconds: machine.map(|machine| machine.stolen).filter(|&stolen| stolen > 0.0),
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
        let look = Look::at(disk)?;
        total.reads += look.reads;
        total.read_bytes += look.read_sectors * SECTOR;
        total.writes += look.writes;
        total.written_bytes += look.written_sectors * SECTOR;
        all_in_flight += look.in_flight;
    }
    if disks.is_empty() { None } else { Some((total, all_in_flight)) }
}

/// A counter's change is known only if it could be read both times.
fn change<T>(then: Option<T>, now: Option<T>, difference: fn(T, T) -> T) -> Option<T> {
    Some(difference(then?, now?))
}

/// The seconds of the machine's CPUs since boot.
#[derive(Clone, Copy, Default)]
struct MachineCpu {
    busy: f64,
    stolen: f64,
    /// Of only the CPUs that the process may run on: their busy time, and all of their time.
    allowed_busy: f64,
    allowed: f64,
}

impl MachineCpu {
    fn read() -> Option<Self> {
        let seconds = |ticks: u64| ticks as f64 / procfs::ticks_per_second() as f64;
        let busy = |cpu: &CpuTime| {
            seconds(
                cpu.user + cpu.nice + cpu.system + [cpu.irq, cpu.softirq, cpu.steal].into_iter().flatten().sum::<u64>(),
            )
        };
        let stats = KernelStats::current().ok()?;
        let mut times =
            Self { busy: busy(&stats.total), stolen: seconds(stats.total.steal.unwrap_or(0)), ..Self::default() };
        let mask = rustix::thread::sched_getaffinity(None).ok();
        for (number, cpu) in stats.cpu_time.iter().enumerate() {
            if mask.is_none_or(|mask| mask.is_set(number)) {
                times.allowed_busy += busy(cpu);
                times.allowed += busy(cpu) + seconds(cpu.idle + cpu.iowait.unwrap_or(0));
            }
        }
        Some(times)
    }

    fn since(self, then: Self) -> Self {
        Self {
            busy: (self.busy - then.busy).max(0.0),
            stolen: self.stolen - then.stolen,
            allowed_busy: self.allowed_busy - then.allowed_busy,
            allowed: self.allowed - then.allowed,
        }
    }

    /// The share of the allowed CPUs that went to others, when the process itself took `own_seconds`.
    fn others_share(self, own_seconds: f64) -> Option<f64> {
        if self.allowed <= 0.0 {
            return None;
        }
        Some(((self.allowed_busy - own_seconds) / self.allowed).clamp(0.0, 1.0))
    }
}

/// Asking also brings the kernel's total for the process up to date with this thread.
pub fn thread_cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
