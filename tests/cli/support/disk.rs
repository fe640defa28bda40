//! A loop device and a cgroup of the test's own, so that no test changes the machine's disk.

use super::{Dir, Run, available, root, seqscan, sh, under};
use std::fs;
use std::path::{Path, PathBuf};

/// A loop device keeps these after it is detached.
const KEPT: [&str; 4] = ["bdi/max_ratio", "bdi/strict_limit", "queue/stable_writes", "queue/read_ahead_kb"];

/// Shows as its mount point.
pub struct Disk {
    pub dir: Dir,
    pub device: String,
    saved: Vec<(&'static str, String)>,
    cgroup: Option<PathBuf>,
}

impl Disk {
    pub fn new(megabytes: u64) -> Option<Self> {
        Self::made_by(
            megabytes,
            "mkfs.ext4 -q -b 4096 -m0 -E lazy_itable_init=0,lazy_journal_init=0 $DEVICE; mount $DEVICE $MOUNT",
        )
    }

    pub fn with_table(megabytes: u64) -> Option<Self> {
        let disk = Self::new(megabytes + megabytes / 8 + 64)?;
        seqscan(&format!("generate {disk}/t --size {megabytes}M")).succeeds();
        Some(disk)
    }

    /// `script` formats `$DEVICE` and mounts it at `$MOUNT`.
    pub fn made_by(megabytes: u64, script: &str) -> Option<Self> {
        root()?;
        available(Path::new("/dev/loop-control").exists().then_some(()), "there are no loop devices")?;
        let dir = Dir::new();
        let device = sh(&format!(
            "truncate -s {megabytes}M {dir}/image; mkdir {dir}/mnt; losetup -fP --show --direct-io=on {dir}/image"
        ));
        let mut disk = Self { dir, device, saved: Vec::new(), cgroup: None };
        disk.saved =
            KEPT.into_iter().filter_map(|name| Some((name, fs::read_to_string(disk.sysfs(name)).ok()?))).collect();
        sh(&format!("DEVICE={}; MOUNT={disk}; {script}", disk.device));
        disk.set("queue/read_ahead_kb", 128);
        Some(disk)
    }

    pub fn sysfs(&self, name: &str) -> PathBuf {
        Path::new(&self.device.replace("/dev", "/sys/block")).join(name)
    }

    pub fn set(&self, name: &str, value: u64) {
        fs::write(self.sysfs(name), value.to_string()).unwrap();
    }

    pub fn readahead_kib(&self) -> u64 {
        fs::read_to_string(self.sysfs("queue/read_ahead_kb")).unwrap().trim().parse().unwrap()
    }

    /// Caps the reads of what `run` starts, in requests and in bytes a second.
    pub fn capped(mut self, requests: u64, bytes: u64) -> Option<Self> {
        let version_2 = fs::read_to_string("/sys/fs/cgroup/cgroup.subtree_control")
            .is_ok_and(|enabled| enabled.split_whitespace().any(|name| name == "io"));
        let parent = Some(Path::new(if version_2 { "/sys/fs/cgroup" } else { "/sys/fs/cgroup/blkio" }))
            .filter(|parent| parent.exists());
        let cgroup = available(parent, "there is no I/O cgroup controller")?.join(self.dir.file_name().unwrap());
        fs::create_dir_all(&cgroup).unwrap();
        self.cgroup = Some(cgroup.clone());
        let numbers = fs::read_to_string(self.sysfs("dev")).unwrap();
        let write =
            |name: &str, caps: String| fs::write(cgroup.join(name), format!("{} {caps}", numbers.trim())).unwrap();
        if version_2 {
            write("io.max", format!("riops={requests} rbps={bytes}"));
        } else {
            write("blkio.throttle.read_iops_device", requests.to_string());
            write("blkio.throttle.read_bps_device", bytes.to_string());
        }
        Some(self)
    }

    /// What to put before a command so that it runs under the caps.
    pub fn wrapper(&self) -> String {
        self.cgroup
            .iter()
            .map(|cgroup| format!(r#"sh -c 'echo $$ > {}/cgroup.procs; exec "$@"' sh"#, cgroup.display()))
            .collect()
    }

    pub fn run(&self, arguments: &str) -> Run {
        under(&self.wrapper(), arguments).env("SEQSCAN_STATE_DIR", self.dir.join("state"))
    }
}

impl std::fmt::Display for Disk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/mnt", self.dir)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Reads that a test left queued behind a cap keep the cgroup and the mount busy for a while.
        let retry = |step: String| format!("for _ in $(seq 300); do {step} 2>/dev/null && break; sleep 0.1; done");
        if let Some(cgroup) = &self.cgroup {
            sh(&retry(format!("rmdir {}", cgroup.display())));
        }
        sh(&retry(format!("{{ ! mountpoint -q {self} || umount -R {self}; }}")));
        for (name, value) in &self.saved {
            fs::write(self.sysfs(name), value).ok();
        }
        sh(&format!("losetup -d {}", self.device));
    }
}
