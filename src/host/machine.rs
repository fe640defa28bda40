//! Describes this machine for the record.

use super::cgroup::{self, CpuQuota};
use super::storage::Filesystem;
use super::{read_selected, read_value};
use crate::record::Machine;
use anyhow::Result;
use procfs::{CpuInfo, Current, Meminfo};

pub fn memory() -> Result<Meminfo> {
    Ok(Meminfo::current()?)
}

/// What this process could take without swapping or being killed.
pub fn available_memory() -> Result<u64> {
    let memory = memory()?;
    Ok(memory.mem_available.unwrap_or(memory.mem_free).min(cgroup::memory_room().unwrap_or(u64::MAX)))
}

pub fn describe(filesystems: &[Filesystem]) -> Machine {
    let system = rustix::system::uname();
    let cpu = CpuInfo::current().ok();
    let model = match cpu.as_ref().and_then(|cpu| cpu.model_name(0)) {
        Some(model) => model.into(),
        None => system.machine().to_string_lossy().into(),
    };
    Machine {
        hostname: Some(system.nodename().to_string_lossy().into()),
        kernel: Some(system.release().to_string_lossy().into()),
        cpu: Some(model),
        cpus: std::thread::available_parallelism().ok().map(|cpus| cpus.get() as u32),
        cpu_quota: CpuQuota::find().map(|quota| quota.cores),
        memory_bytes: memory().ok().map(|memory| memory.mem_total),
        virtualisation: cpu.as_ref().and_then(virtualisation),
        transparent_huge_pages: read_selected("/sys/kernel/mm/transparent_hugepage/enabled"),
        filesystems: filesystems.iter().map(Filesystem::facts).collect(),
    }
}

/// Only x86 has a CPU flag for it; elsewhere this is unknown.
fn virtualisation(cpu: &CpuInfo) -> Option<String> {
    if !cpu.flags(0)?.contains(&"hypervisor") {
        return Some("none".into());
    }
    let name = read_value("/sys/hypervisor/type").or_else(|| read_value("/sys/class/dmi/id/sys_vendor"));
    Some(name.unwrap_or_else(|| "virtual machine".into()))
}
